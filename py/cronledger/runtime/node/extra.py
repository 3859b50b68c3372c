"""extra.sh, which sets up a machine: each `serve` runs it once, at its start.

It is no run: it belongs to no task, and holds no slot.
"""

from collections.abc import Callable

from cronledger.keys.home import Home
from cronledger.runtime.launch.job import Ending
from cronledger.runtime.launch.start_failures import start_failure_of
from cronledger.runtime.node.starts import Starts
from cronledger.runtime.node.threads import Node
from cronledger.store.base import Row, Store


def start_extra(
    project: Row, store: Store, home: Home, node: Node, starts: Starts, say: Callable[[str], None]
) -> None:
    whose = f"extra.sh of Project {project['project_id']}"
    path = home.path / "logs" / project["project_id"] / "extra.log"

    def ended(ending: Ending) -> None:
        line = f"{whose}: {ending.state} (exit code {ending.exit_code}). Its log is {path}."
        node.logs.afterwards(lambda: say(line))

    try:
        if watched := starts.start_extra(store, project, path, ended):
            node.supervisor.add(watched)
    except Exception as error:  # the tasks run all the same
        say(f"{whose} did not start: {start_failure_of(error).sentence}")
