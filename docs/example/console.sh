#!/bin/sh
# console.sh FOLDER [HOST:PORT]: give the example panel a past, and serve the console on it.
set -eu

example=$(cd "$(dirname "$0")" && pwd)
[ -d "$1" ] || sh "$example/demo.sh" "$1"
cd "$1"
for variable in $(env | sed -n 's/^\(CRONLEDGER_[A-Z]*\)=.*/\1/p'); do unset "$variable"; done
export CRONLEDGER_HOME=home

commit() {
    git -C upstream add .
    git -C upstream -c user.name=example -c user.email=example@example.invalid commit -qm "$1"
}

if [ ! -d upstream ]; then
    # A repository on this machine: one commit is approved, and a second one waits.
    git init -q upstream
    cp "$example"/upstream/* upstream/
    commit "Add the scripts"
    cronledger subscription add "file://$PWD/upstream" --name 日常脚本 --review
    cronledger subscription pull 日常脚本
    cronledger subscription approve 日常脚本
    echo 'print("明天：多云")' >>upstream/weather.py
    commit "Add tomorrow"
    cronledger subscription pull 日常脚本

    cronledger task edit 2 --schedule '30 7 * * *'
    printf 'user=second;token=example-4' | cronledger env set ACCOUNTS --row 2 --remark 家人
    python3 "$example/past.py" home
fi >/dev/null

password=$(python3 -c 'import secrets; print(secrets.token_urlsafe(9))')
echo "$password" | cronledger user password owner >/dev/null
echo "Log in as owner, with the password $password. Ctrl-C ends it."
exec cronledger serve --listen "${2:-127.0.0.1:5700}"
