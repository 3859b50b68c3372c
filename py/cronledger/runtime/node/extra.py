"""extra.sh, which sets up a machine: each `serve` runs it once, at its start.

It is no run: it belongs to no task, and holds no slot.
"""

from collections.abc import Callable
from dataclasses import replace

from cronledger.keys.home import Home
from cronledger.model.hooks import EXTRA
from cronledger.runtime.launch.job import Ending
from cronledger.runtime.launch.logs import open_log
from cronledger.runtime.launch.process import spec_of_shell_text
from cronledger.runtime.node.runner import Runner
from cronledger.runtime.node.start_failures import start_failure_of
from cronledger.runtime.node.threads import Node
from cronledger.store.base import Row, Store


def start_extra(
    project: Row, store: Store, home: Home, node: Node, runner: Runner, say: Callable[[str], None]
) -> None:
    whose = f"extra.sh of Project {project['project_id']}"
    path = home.path / "logs" / project["project_id"] / "extra.log"

    def ended(ending: Ending) -> None:
        runner.forget_extra(project["project_id"])
        line = f"{whose}: {ending.state} (exit code {ending.exit_code}). Its log is {path}."
        node.logs.afterwards(lambda: say(line))

    try:
        run_env = runner.run_env(store, project["project_id"], project["secret_ref"])
        if script := run_env.hooks.get(EXTRA):
            variables = run_env.variables | runner.variables_of_extra(project["project_id"])
            run_env = replace(run_env.with_config_only(), variables=variables)
            path.unlink(missing_ok=True)
            masker = runner.masker(store, project["secret_ref"], run_env, None)
            spec = spec_of_shell_text(script)
            watched, _ = runner.launch(spec, run_env, open_log(path), masker, ended)
            node.supervisor.add(watched)
    except Exception as error:  # the tasks run all the same
        say(f"{whose} did not start: {start_failure_of(error).sentence}")
