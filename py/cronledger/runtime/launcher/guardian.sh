# Kills a node's process groups when the node cannot: all of them when it dies, and those that must
# not overlap when it has been silent for so long that another node may start their tasks.
#
# Each line from the node is SECONDS|GROUPS THAT MUST NOT OVERLAP|ALL GROUPS. A node that is
# paused reaps nothing, and a death is acted on at once, so no id here can have been reused.

trap '' HUP INT TERM
seconds=86400 exclusive= all=
while :; do
    IFS='|' read -r -t "$seconds" next_seconds next_exclusive next_all
    case $? in
        0) seconds=$next_seconds exclusive=$next_exclusive all=$next_all ;;
        1) break ;;
        *) [ "$exclusive" ] && kill -KILL -- $exclusive; seconds=86400 exclusive= ;;
    esac
done
[ "$all" ] && kill -KILL -- $all
