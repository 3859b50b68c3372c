"""The syntax errors in a run's hooks. bash goes on after one, with half of the variables."""

import re
from collections.abc import Iterator

from cronledger.model.hooks import CONFIG
from cronledger.model.specs import TaskSpec
from cronledger.model.syntax import faulty_line
from cronledger.runtime.launch.process import RunEnvironment

_SCRIPTS_OF = {
    "task_before.js": re.compile(r"\.(m?js|ts)\b"),
    "task_before.py": re.compile(r"\.pyc?\b"),
}


def hook_faults(spec: TaskSpec, run_env: RunEnvironment) -> Iterator[str]:
    """Yields a sentence for the run's log about each hook that has a syntax error."""
    names = [CONFIG, "task_before.sh", "task_after.sh"]
    names += (
        name for name, script in _SCRIPTS_OF.items() if script.search(spec.invocation.command)
    )
    hooks = {name: run_env.hooks.get(name) for name in names}
    hooks |= {"its own hook before": spec.before_hook, "its own hook after": spec.after_hook}
    for name, text in hooks.items():
        if text and (line := faulty_line(name, text)):
            yield f"{name} has a syntax error at line {line}, so this run counts as failed."
