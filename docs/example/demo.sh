#!/bin/sh
# demo.sh FOLDER: adopt the example panel in a new folder, and show the result.
set -eu

example=$(cd "$(dirname "$0")" && pwd)
mkdir "$1"
cd "$1"
for variable in $(env | sed -n 's/^\(CRONLEDGER_[A-Z]*\)=.*/\1/p'); do unset "$variable"; done
export CRONLEDGER_HOME=home

cat "$example/tables.sql" "$example/rows.sql" | python3 -X utf8 -c \
    'import sqlite3, sys; sqlite3.connect("database.sqlite").executescript(sys.stdin.read())'

show() {
    echo "\$ $*"
    "$@"
    echo
}

show cronledger adopt database.sqlite --yes --accept-shell
show cronledger task list
show cronledger verify
