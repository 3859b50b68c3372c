#!/bin/sh
# The panel ran as root, and its scripts expect to write beside themselves and in its log folder.
set -eu

if [ "${1-}" = serve ] || [ "${1-} ${2-}" = "task run" ]; then
    for folder in /ql/data/scripts /ql/data/log; do
        if [ -n "$CRONLEDGER_RUN_AS" ] && [ -d "$folder" ] && [ -w "$folder" ]; then
            # The ids from 20000 to 59999 are the sandboxes', which keep their folders.
            find "$folder" -xdev -uid +19999 -uid -60000 -prune -o ! -user "$CRONLEDGER_RUN_AS" \
                -execdir chown --no-dereference "$CRONLEDGER_RUN_AS" {} + \
                || echo "warning: tasks may be unable to write in $folder" >&2
        fi
    done
fi
exec cronledger "$@"
