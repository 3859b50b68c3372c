# Kills a node's process groups when the node cannot: all of them when it dies, and those that must
# not overlap when it has been silent for so long that another node may start their tasks.
#
# Each line from the node is watch|SECONDS|GROUPS THAT MUST NOT OVERLAP|ALL GROUPS. A node that is
# paused reaps nothing, and a death is acted on at once, so no id here can have been reused.

# Kills these groups, the sessions that they lead, and all that their processes have started.
kill_families() {
    local ids=" ${*//-/} " before= file stat
    while [ "$ids" != "$before" ]; do
        before=$ids
        for file in /proc/[0-9]*/stat; do
            stat=
            read -r -d '' stat <"$file"
            set -- "${stat%% *}" ${stat##*) }  # its id, state, parent, group and session
            case $ids in
                *" $1 "*) ;;
                *" $3 "* | *" $4 "* | *" $5 "*) ids="$ids$1 " ;;
            esac
        done
    done
    for stat in $ids; do kill -KILL -- "-$stat" "$stat"; done
}

trap '' HUP INT TERM
seconds=86400 exclusive= all=
while :; do
    IFS='|' read -r -t "$seconds" first_word next_seconds next_exclusive next_all
    case $? in
        0)
            # The deadline can fall in the middle of a line, whose end is then read by itself.
            [ "$first_word" = watch ] || continue
            seconds=$next_seconds exclusive=$next_exclusive all=$next_all
            # With nothing to kill, a deadline could only cost a line, and leave the list stale.
            [ "$exclusive" ] || seconds=86400
            ;;
        1) break ;;
        *) [ "$exclusive" ] && kill_families $exclusive; seconds=86400 exclusive= ;;
    esac
done
[ "$all" ] && kill_families $all
