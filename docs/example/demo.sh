#!/bin/sh
# demo.sh FOLDER: adopt the example panel in a new folder, and run one of its tasks.
set -eu

example=$(cd "$(dirname "$0")" && pwd)
mkdir "$1"
cd "$1"
for variable in $(env | sed -n 's/^\(CRONLEDGER_[A-Z]*\)=.*/\1/p'); do unset "$variable"; done
export CRONLEDGER_HOME=home

mkdir -p data/db
cp -R "$example/scripts" data/
cat "$example/tables.sql" "$example/rows.sql" "$example/envs.sql" | python3 -X utf8 -c \
    'import sqlite3, sys; sqlite3.connect("data/db/database.sqlite").executescript(sys.stdin.read())'

show() {
    echo "\$ $*"
    "$@" 2>&1
    echo
}

show cronledger adopt data --yes --accept-shell
show cronledger task run 2
show cronledger runs log 1
show cronledger task list
show cronledger env list
show cronledger verify --source data
