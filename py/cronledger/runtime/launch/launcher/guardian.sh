# Kills a node's process groups when the node cannot: all of them when it dies, and those that must
# not overlap when it has been silent for so long that another node may start their tasks.
#
# The node sends watch|SECONDS|GROUPS THAT MUST NOT OVERLAP|ALL GROUPS. A node that is paused reaps
# nothing, and a death is acted on at once, so no id here can have been reused.
#
# A node may die before it can name a new group. So it sends begin|MARK before it starts a run, and
# end|MARK afterwards. The mark is an entry in the environment of each of the run's processes.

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

kill_marked() {
    local file entry found=
    for file in /proc/[0-9]*/environ; do
        while IFS= read -r -d '' entry; do
            [[ $entry == ?*=* && $marks == *"|$entry|"* ]] && found="$found ${file//[!0-9]/}"
        done <"$file"
    done
    [ "$found" ] && kill_families $found
}

trap '' HUP INT TERM
seconds=86400 exclusive= all= marks=
while :; do
    IFS='|' read -r -t "$seconds" first_word second_word next_exclusive next_all
    case $? in
        0)
            case $first_word in
                begin) marks="$marks|$second_word|" ;;
                end) marks=${marks/"|$second_word|"/} ;;
            esac
            # The deadline can fall in the middle of a line, whose end is then read by itself.
            [ "$first_word" = watch ] || continue
            seconds=$second_word exclusive=$next_exclusive all=$next_all
            # With nothing to kill, a deadline could only cost a line, and leave the list stale.
            [ "$exclusive" ] || seconds=86400
            ;;
        1) break ;;
        *) [ "$exclusive" ] && kill_families $exclusive; seconds=86400 exclusive= ;;
    esac
done
[ "$all" ] && kill_families $all
# A process shows its mark only once it has become its program.
[ "$marks" ] && { kill_marked; sleep 1; kill_marked; }
