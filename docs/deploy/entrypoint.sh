#!/bin/sh
# The panel ran as root, and its scripts expect to write beside themselves and in its log folder.
set -eu

# For pods that are not root: volume-job.yaml gives them the whole folder, once.
if [ "${1-}" = hand-over ]; then
    mkdir -p /ql/data/scripts /ql/data/log
    exec find /ql/data -xdev -execdir chown --no-dereference "$2" {} +
fi

if [ "${1-}" = serve ] || [ "${1-} ${2-}" = "task run" ]; then
    for folder in /ql/data/scripts /ql/data/log; do
        if [ "$(id -u)" != 0 ]; then
            # Only another user's folders count, or a script could keep the node from starting.
            if [ -d "$folder" ] && [ -n "$(find "$folder" -xdev -type d ! -uid "$(id -u)" \
                ! -writable -print -quit)" ]; then
                echo "error: user $(id -u) cannot write all of $folder, so pulls and tasks would fail." \
                    "As root, run this image with: hand-over $(id -u):$(id -g) (see volume-job.yaml)." >&2
                exit 1
            fi
        elif [ -n "$CRONLEDGER_RUN_AS" ] && [ -d "$folder" ] && [ -w "$folder" ]; then
            # The ids from 20000 to 59999 are the sandboxes', which keep their folders.
            find "$folder" -xdev -uid +19999 -uid -60000 -prune -o ! -user "$CRONLEDGER_RUN_AS" \
                -execdir chown --no-dereference "$CRONLEDGER_RUN_AS" {} + \
                || echo "warning: tasks may be unable to write in $folder" >&2
        fi
    done
fi
exec cronledger "$@"
