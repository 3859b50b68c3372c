"""config.sh and the hooks of a task, without its script, which runs in a sandbox in between.

They start among the scripts, and not in the script's folder, where a Python or a Node that they
call would load what the script has left there.
"""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from cronledger.model.scripts import with_data_folder
from cronledger.model.specs import TaskSpec
from cronledger.runtime.launch.commands import ProgramCall
from cronledger.runtime.launch.job import after_the_script
from cronledger.runtime.launch.process import (
    LAUNCHER,
    Launch,
    RunEnvironment,
    files_of,
    parsed,
    shell_hooks,
    through_launcher,
    variables_of,
    words_for_hooks,
)

_AFTER = ("TASK_GLOBAL_AFTER", "TASK_OWN_AFTER")
_LANGUAGES = {"py": (".py", ".pyc"), "js": (".js", ".mjs", ".ts")}
_PROGRAMS = {"py": "python3", "js": "node"}


def hooks_before(spec: TaskSpec, run_env: RunEnvironment, names: Collection[str]) -> Launch | None:
    """Returns the launch of the hooks before the script, which ends by writing out its variables.

    For a .sh script it also writes `names`, even if they are not exported.
    """
    hooks = {name: text for name, text in shell_hooks(spec, run_env).items() if name not in _AFTER}
    given = _given(spec, run_env)
    language = next((key for key, ends in _LANGUAGES.items() if given[0].endswith(ends)), None)
    words, variables = ["_task_gather", *(names if given[0].endswith(".sh") else ())], {}
    if language and (hook := run_env.hooks.get(f"task_before.{language}")):
        hooks["TASK_LANGUAGE_HOOK"] = with_data_folder(hook, run_env.data)
        words = [_PROGRAMS[language], str(LAUNCHER / f"gather.{language}")]
        variables["TASK_SCRIPT"] = str(Path(run_env.scripts, given[0]))
    if not hooks:
        return None
    launch = _launch(spec, run_env, "interpreted" if language else "program", words, hooks)
    limit = parsed(spec, run_env).invocation.timeout_ms or run_env.time_limit_ms
    return replace(launch, variables=launch.variables | variables, time_limit_ms=limit)


def hooks_after(spec: TaskSpec, run_env: RunEnvironment, status: int) -> Launch | None:
    hooks = shell_hooks(spec, run_env)
    if hooks.keys().isdisjoint(_AFTER):
        return None
    return after_the_script(_launch(spec, run_env, "program", [], hooks), status)


def _given(spec: TaskSpec, run_env: RunEnvironment) -> list[str]:
    invocation = parsed(spec, run_env).invocation
    if invocation.kind == "shell":
        return invocation.command.removeprefix("task ").split()[:1] or [""]
    return words_for_hooks(invocation)


def _launch(
    spec: TaskSpec, run_env: RunEnvironment, form: str, words: list[str], hooks: dict[str, str]
) -> Launch:
    command = ProgramCall(form, words, Path(run_env.scripts))
    launch = Launch([], command.folder, variables_of(run_env), files_of(run_env, run_env))
    return through_launcher(launch, command, run_env, hooks, {"given": _given(spec, run_env)})
