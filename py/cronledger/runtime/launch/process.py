"""From a task and its Project's kit to the one process that carries it out.

Hooks, lines and Envs are handed over in files that exist only in memory, and never as arguments.
"""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from cronledger.model.environment import is_too_long_for_exec
from cronledger.model.hooks import CONFIG
from cronledger.model.scripts import with_data_folder, work_folder
from cronledger.model.shell.task_line import is_task_line, parse_command
from cronledger.model.specs import Invocation, TaskSpec
from cronledger.runtime.launch.commands import (
    CannotStart,
    Command,
    account_ranges,
    base_folder,
    command_of,
    has_any_account,
)

LAUNCHER = Path(__file__).with_name("launcher")
NODE_PRELOAD = f"--require {json.dumps(str(LAUNCHER / 'preload.js'), ensure_ascii=False)}"
AFTER_MARK, KIT_FILE, FIRST_COMMAND = "TASK_AFTER_MARK", "TASK_KIT", "TASK_IS_FIRST"

# Each holds for one launch, and must not reach the next through the environment.
_OF_ONE_LAUNCH = """
    TASK_ACCOUNTS TASK_AFTER_MARK TASK_CONFIG TASK_GLOBAL_AFTER TASK_GLOBAL_BEFORE TASK_IS_FIRST
    TASK_IS_SCRIPT TASK_LANGUAGE_HOOK TASK_OWN_AFTER TASK_OWN_BEFORE TASK_TIMED_OUT
""".split()
_SHELL_HOOKS = {
    "TASK_CONFIG": CONFIG,
    "TASK_GLOBAL_BEFORE": "task_before.sh",
    "TASK_GLOBAL_AFTER": "task_after.sh",
}
_CALLS_TASK = re.compile(r"(?:^|[\s;&|(`])task[ \t]")
_FUTILE_CD = re.compile(r"""task[ \t]+cd(?![\w.-])[ \t]*["']?([^\s;&|"']*)""")


@dataclass(frozen=True)
class Kit:
    """What a Project gives to a run. A `task` inside the run gets it too."""

    variables: dict[str, str] = field(repr=False)  # the whole environment, but for the Envs
    envs: dict[str, str] = field(repr=False)
    hooks: dict[str, str] = field(repr=False)  # config.sh and the global ones, by name
    scripts: str
    data: str
    time_limit_ms: int | None = None
    log_limit_bytes: int = 0
    is_adopted: bool = False
    # The task's own hooks and work folder, which the panel gives to a line's first command.
    first_command: dict[str, str | None] = field(default_factory=dict, repr=False)

    def with_config_only(self) -> Self:
        """With config.sh, but no other hook and no time limit."""
        config = {name: text for name, text in self.hooks.items() if name == CONFIG}
        return replace(self, hooks=config, time_limit_ms=None)


@dataclass(frozen=True)
class Launch:
    words: list[str]
    folder: Path
    variables: dict[str, str] = field(repr=False)
    files: dict[str, str] = field(repr=False)  # each one's path goes into the variable of its name
    time_limit_ms: int | None = None


def spec_of_shell_text(text: str, work_dir: str | None = None) -> TaskSpec:
    """For extra.sh and a subscription's hooks, which belong to no task."""
    # The new line keeps a first word `task` from making it a task's line.
    return TaskSpec(Invocation("shell", f"\n{text}"), "allow", work_dir=work_dir)


def launch_of(spec: TaskSpec, kit: Kit) -> Launch:
    if spec.invocation.kind == "shell" and is_task_line(spec.invocation.command):
        # It may need a shell for its hooks alone.
        spec = spec._replace(invocation=parse_command(spec.invocation.command))
        if spec.invocation.kind == "shell":
            return _line_of_the_panel(spec, kit)
    return _typed_line(spec, kit) if spec.invocation.kind == "shell" else _command(spec, kit)


def _command(spec: TaskSpec, kit: Kit) -> Launch:
    invocation = spec.invocation._replace(
        command=with_data_folder(spec.invocation.command, kit.data),
        args=tuple(with_data_folder(word, kit.data) for word in spec.invocation.args),
    )
    command = command_of(invocation, Path(kit.scripts), _work_dir(spec, kit))
    hooks, variables = _shell_hooks(spec, kit), {}
    files = _files(kit, kit)
    name, ranges = invocation.account_variable, account_ranges(invocation.account_list)
    if name and not (hooks or kit.hooks) and not has_any_account(ranges, kit.envs.get(name, "")):
        raise CannotStart("account_missing", f"{name} has no such account")
    if command.form == "interpreted":
        variables["TASK_IS_SCRIPT"] = "yes"
        if name:
            variables["TASK_ACCOUNTS"] = " ".join([invocation.mode, name, *ranges])
        language = "py" if command.words[0] == "python3" else "js"
        if hook := kit.hooks.get(f"task_before.{language}"):
            files["TASK_LANGUAGE_HOOK"] = with_data_folder(hook, kit.data)
    # As in the panel, the Project's limit spares a .sh, which is often a daemon or a list of tasks.
    limit = invocation.timeout_ms or (None if command.form == "sourced" else kit.time_limit_ms)
    launch = Launch(command.words, command.folder, _variables(kit) | variables, files, limit)
    if hooks or command.form == "sourced" or invocation.mode == "conc":
        plan = {
            "given": _words_for_hooks(invocation),
            "mode": invocation.mode,
            "variable": name or "",
            "ranges": ranges,
        }
        return _through_launcher(launch, command, kit, hooks, plan)
    return launch


def _line_of_the_panel(spec: TaskSpec, kit: Kit) -> Launch:
    """A plain shell, in which each `task` does all that a task of its own would."""
    line = with_data_folder(spec.invocation.command, kit.data)
    folder = base_folder(Path(kit.scripts), _work_dir(spec, kit))
    # `task cd X; rm ./*` never enters X, since that cd is a child's. So that the rest of the line
    # cannot delete the scripts instead, it starts in a scratch folder.
    if (cd := _FUTILE_CD.match(line)) and (not cd[1] or work_folder(folder, cd[1]) != folder):
        folder = Path(kit.variables["dir_tmp"])
    own = {name: getattr(spec, name) for name in ("before_hook", "after_hook", "work_dir")}
    files = _files(kit, replace(kit, first_command=own))
    files["TASK_LINE"] = f"{FIRST_COMMAND}=1 {line}"
    return Launch(["bash", "--norc", "-c", '. "$TASK_LINE"'], folder, _variables(kit), files)


def _typed_line(spec: TaskSpec, kit: Kit) -> Launch:
    """As a shell would run it: what the line sets, a `task` in it does not set back."""
    line = with_data_folder(spec.invocation.command, kit.data)
    inner = replace(
        kit,
        envs=_long(kit.envs),
        hooks={name: text for name, text in kit.hooks.items() if name != CONFIG},
    )
    if _CALLS_TASK.search(line):  # each brings the global hooks and the time limit
        kit = kit.with_config_only()
    command = Command("line", [], base_folder(Path(kit.scripts), _work_dir(spec, kit)))
    launch = Launch([], command.folder, _variables(kit), _files(kit, inner), kit.time_limit_ms)
    plan = {"given": line.split()[:1], "line": line}
    return _through_launcher(launch, command, kit, _shell_hooks(spec, kit), plan)


def _through_launcher(
    launch: Launch,
    command: Command,
    kit: Kit,
    hooks: dict[str, str],
    plan: Mapping[str, Sequence[str]],
) -> Launch:
    has_hooks_after = "TASK_GLOBAL_AFTER" in hooks or "TASK_OWN_AFTER" in hooks
    values = {
        **plan,
        "form": command.form,
        "words": command.words,
        "folder": str(command.folder),
        "long_names": list(_long(kit.envs)),
        "has_hooks_after": "yes" if has_hooks_after else "",
        "node_preload": NODE_PRELOAD,
        "python_path": str(LAUNCHER / "python"),
    }
    lines = [f"_task_{name}={_bash_value(value)}" for name, value in values.items()]
    lines.append(f". {shlex.quote(str(LAUNCHER / 'task.bash'))}")
    files = launch.files | hooks | {"TASK_PLAN": "\n".join(lines), "TASK_START_MARK": ""}
    if has_hooks_after:
        files[AFTER_MARK] = ""
    # A script that was written for the panel finds `task` in $0, and any other its own path.
    zero = command.words[0] if command.form == "sourced" and not kit.is_adopted else "task"
    words = ["bash", "--norc", "-c", '. "$TASK_PLAN"', zero]
    return replace(launch, words=words, files=files)


def _bash_value(value: Sequence[str]) -> str:
    """A text is quoted, and a list becomes an array."""
    return shlex.quote(value) if isinstance(value, str) else f"({shlex.join(value)})"


def _work_dir(spec: TaskSpec, kit: Kit) -> str | None:
    return with_data_folder(spec.work_dir, kit.data) if spec.work_dir else None


def _words_for_hooks(invocation: Invocation) -> list[str]:
    if invocation.mode == "plain":
        return [invocation.command, *invocation.args]
    accounts = [invocation.account_variable or "", *(invocation.account_list or "").split()]
    return [invocation.command, invocation.mode, *filter(None, accounts)]


def _shell_hooks(spec: TaskSpec, kit: Kit) -> dict[str, str]:
    hooks = {variable: kit.hooks.get(name) for variable, name in _SHELL_HOOKS.items()}
    hooks |= {"TASK_OWN_BEFORE": spec.before_hook, "TASK_OWN_AFTER": spec.after_hook}
    return {name: with_data_folder(text, kit.data) for name, text in hooks.items() if text}


def _long(envs: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in envs.items() if is_too_long_for_exec(name, value)}


def _variables(kit: Kit) -> dict[str, str]:
    long = _long(kit.envs)
    return {
        **{name: value for name, value in kit.variables.items() if name not in _OF_ONE_LAUNCH},
        **{name: value for name, value in kit.envs.items() if name not in long},
    }


def _files(kit: Kit, inner: Kit) -> dict[str, str]:
    """`inner` is for any `task` that the run calls."""
    long = _long(kit.envs)
    exports = (
        f"export {'-n ' if name in long else ''}{name}={shlex.quote(value)}\n"
        for name, value in kit.envs.items()
    )
    files = {"file_env": "".join(exports), KIT_FILE: json.dumps(vars(inner) | {"variables": {}})}
    if long:
        files["TASK_LONG_VARIABLES"] = "".join(f"{name}={value}\0" for name, value in long.items())
    return files
