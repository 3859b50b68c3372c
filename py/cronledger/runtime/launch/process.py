"""Turns a task and its Project's RunEnvironment into the one process that carries it out.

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
from cronledger.model.line_ends import with_line_feeds
from cronledger.model.scripts import with_data_folder, with_panels_folders, work_folder
from cronledger.model.shell.task_line import (
    drops_words,
    is_task_line,
    parse_command,
)
from cronledger.model.specs import Invocation, TaskSpec
from cronledger.runtime.launch.commands import (
    CannotStart,
    ProgramCall,
    account_ranges,
    base_folder,
    command_of,
    has_any_account,
)
from cronledger.runtime.launch.line_limits import CALLS_TASK, limit_of_line

LAUNCHER = Path(__file__).with_name("launcher")
NODE_PRELOAD = f"--require {json.dumps(str(LAUNCHER / 'preload.js'), ensure_ascii=False)}"
AFTER_MARK = "TASK_AFTER_MARK"
RUN_ENVIRONMENT_FILE = "TASK_ENVIRONMENT"
FIRST_COMMAND = "TASK_IS_FIRST"

DROPPED_WORDS = "as in the panel, the words after `now`, or after a late `--`, are left out."
_TOO_LONG = "is over 128 KiB. A Node, Python or shell script can read it, but no other program can."

# Each holds for one launch, and must not reach the next through the environment.
_OF_ONE_LAUNCH = """
    TASK_ACCOUNTS TASK_AFTER_MARK TASK_CONFIG TASK_GLOBAL_AFTER TASK_GLOBAL_BEFORE TASK_IS_FIRST
    TASK_IS_SCRIPT TASK_LANGUAGE_HOOK TASK_OWN_AFTER TASK_OWN_BEFORE TASK_ENDED_WITH
    TASK_SCRIPT
""".split()
_SHELL_HOOKS = {
    "TASK_CONFIG": CONFIG,
    "TASK_GLOBAL_BEFORE": "task_before.sh",
    "TASK_GLOBAL_AFTER": "task_after.sh",
}
_FUTILE_CD = re.compile(r"""task[ \t]+cd(?![\w.-])[ \t]*["']?([^\s;&|"']*)""")


@dataclass(frozen=True)
class RunEnvironment:
    """What a Project gives to a run. A `task` inside the run gets it too."""

    variables: dict[str, str] = field(repr=False)  # the whole environment, but for the Envs
    envs: dict[str, str] = field(repr=False)
    hooks: dict[str, str] = field(repr=False)  # config.sh and the global ones, by name
    scripts: str
    data: str
    time_limit_ms: int | None = None
    log_limit_bytes: int = 0
    is_adopted: bool = False
    is_as_adopted: bool = False  # its line and work folder are still the panel's
    # The task's own hooks and work folder, which the panel gives to a line's first command.
    first_command: dict[str, str | None] = field(default_factory=dict, repr=False)
    places: list[str] = field(default_factory=list)  # whose scripts start in a sandbox
    places_read_at: float = 0.0  # a file that is newer may be in a place that they lack

    @property
    def long_envs(self) -> dict[str, str]:
        """The Envs with which Linux would start no program."""
        return {name: text for name, text in self.envs.items() if is_too_long_for_exec(name, text)}

    def with_config_only(self) -> Self:
        """Returns a copy that has config.sh, but no other hook."""
        config = {name: text for name, text in self.hooks.items() if name == CONFIG}
        return replace(self, hooks=config)


@dataclass(frozen=True)
class Launch:
    words: list[str]
    folder: Path
    variables: dict[str, str] = field(repr=False)
    files: dict[str, str] = field(repr=False)  # each one's path goes into the variable of its name
    time_limit_ms: int | None = None
    outputs: dict[str, int] = field(default_factory=dict)  # likewise, but the caller has them open


def spec_of_shell_text(text: str, work_dir: str | None = None) -> TaskSpec:
    """Returns a spec for extra.sh or a subscription's hook, which belong to no task."""
    # The new line keeps a first word `task` from making it a task's line.
    return TaskSpec(Invocation("shell", f"\n{with_line_feeds(text)}"), "allow", work_dir=work_dir)


def launch_of(spec: TaskSpec, run_env: RunEnvironment) -> Launch:
    spec = parsed(spec, run_env)
    if spec.invocation.kind != "shell":
        return _command(spec, run_env)
    if is_task_line(spec.invocation.command):
        return _line_of_the_panel(spec, run_env)
    return _typed_line(spec, run_env)


def parsed(spec: TaskSpec, run_env: RunEnvironment) -> TaskSpec:
    """Parses a `task` line that is stored as shell, as it may be for its hooks' sake."""
    if spec.invocation.kind == "shell" and is_task_line(spec.invocation.command):
        return spec._replace(
            invocation=parse_command(spec.invocation.command, as_the_panel=run_env.is_as_adopted)
        )
    return spec


def notes_on(spec: TaskSpec, run_env: RunEnvironment) -> list[str]:
    """Returns notes for the log on where a run differs from what its task says.

    A missing work folder is refused, unless the task is still as it was adopted.
    """
    notes = [f"{name} {_TOO_LONG}" for name in run_env.long_envs]
    work_dir = work_dir_of(spec, run_env)
    if work_dir and not work_folder(Path(run_env.scripts), work_dir):
        if not run_env.is_as_adopted:
            raise CannotStart("work_dir_missing", f"there is no work folder {work_dir}")
        notes.append(f"there is no work folder {work_dir}. As in the panel, it starts elsewhere.")
    line = spec.invocation.command
    if (
        spec.invocation.kind == "shell"
        and run_env.is_as_adopted
        and is_task_line(line)
        and drops_words(line)
    ):
        notes.append(DROPPED_WORDS)
    return notes


def in_data_folder(invocation: Invocation, run_env: RunEnvironment) -> Invocation:
    return invocation._replace(
        command=with_data_folder(invocation.command, run_env.data),
        args=tuple(with_data_folder(word, run_env.data) for word in invocation.args),
    )


def _command(spec: TaskSpec, run_env: RunEnvironment) -> Launch:
    invocation = in_data_folder(spec.invocation, run_env)
    command = command_of(invocation, Path(run_env.scripts), work_dir_of(spec, run_env))
    hooks, variables = shell_hooks(spec, run_env), {}
    files = files_of(run_env, run_env)
    name, ranges = invocation.account_variable, account_ranges(invocation.account_list)
    if (
        name
        and not (hooks or run_env.hooks)
        and not has_any_account(ranges, (run_env.variables | run_env.envs).get(name, ""))
    ):
        raise CannotStart("account_missing", f"{name} has no such account")
    if command.form == "interpreted":
        variables["TASK_IS_SCRIPT"] = "yes"
        if name:
            variables["TASK_ACCOUNTS"] = " ".join([invocation.mode, name, *ranges])
        language = "py" if command.words[0] == "python3" else "js"
        if hook := run_env.hooks.get(f"task_before.{language}"):
            files["TASK_LANGUAGE_HOOK"] = with_data_folder(hook, run_env.data)
    # The panel's limit spared a .sh, so an adopted one may be a daemon or a long list of tasks.
    is_spared = command.form == "sourced" and run_env.is_as_adopted
    limit = invocation.timeout_ms or (None if is_spared else run_env.time_limit_ms)
    launch = Launch(command.words, command.folder, variables_of(run_env) | variables, files, limit)
    if hooks or command.form == "sourced" or invocation.mode == "conc":
        plan = {
            "given": words_for_hooks(invocation),
            "mode": invocation.mode,
            "variable": name or "",
            "ranges": ranges,
        }
        return through_launcher(launch, command, run_env, hooks, plan)
    return launch


def _line_of_the_panel(spec: TaskSpec, run_env: RunEnvironment) -> Launch:
    """Launches a `task` line in a plain shell, where each `task` acts as a task of its own."""
    line = with_panels_folders(spec.invocation.command, run_env.data)
    folder = base_folder(Path(run_env.scripts), work_dir_of(spec, run_env))
    # `task cd X; rm ./*` never enters X, since that cd is a child's. So that the rest of the line
    # cannot delete the scripts instead, it starts in a scratch folder.
    if (cd := _FUTILE_CD.match(line)) and (not cd[1] or work_folder(folder, cd[1]) != folder):
        folder = Path(run_env.variables["dir_tmp"])
    own = {name: getattr(spec, name) for name in ("before_hook", "after_hook", "work_dir")}
    files = files_of(run_env, replace(run_env, first_command=own))
    files["TASK_LINE"] = f"{FIRST_COMMAND}=1 {line}"
    words = ["bash", "--norc", "-c", '. "$TASK_LINE"']
    return Launch(words, folder, variables_of(run_env), files, _limit_around_tasks(line, run_env))


def _limit_around_tasks(line: str, run_env: RunEnvironment) -> int | None:
    """Returns the time limit of a whole line. As in the panel, an adopted line has none."""
    if run_env.is_as_adopted or not run_env.time_limit_ms:
        return None
    return limit_of_line(line, run_env.time_limit_ms)


def _typed_line(spec: TaskSpec, run_env: RunEnvironment) -> Launch:
    """Launches any other shell line. A `task` in it keeps the variables that the line has set."""
    line = with_panels_folders(spec.invocation.command, run_env.data)
    inner = replace(
        run_env,
        envs=run_env.long_envs,
        hooks={name: text for name, text in run_env.hooks.items() if name != CONFIG},
    )
    limit = run_env.time_limit_ms
    if CALLS_TASK.search(line):  # each brings the global hooks and a time limit
        run_env, limit = run_env.with_config_only(), _limit_around_tasks(line, run_env)
    command = ProgramCall(
        "line", [], base_folder(Path(run_env.scripts), work_dir_of(spec, run_env))
    )
    launch = Launch([], command.folder, variables_of(run_env), files_of(run_env, inner), limit)
    plan = {"given": line.split()[:1], "line": line}
    return through_launcher(launch, command, run_env, shell_hooks(spec, run_env), plan)


def through_launcher(
    launch: Launch,
    command: ProgramCall,
    run_env: RunEnvironment,
    hooks: dict[str, str],
    plan: Mapping[str, Sequence[str]],
) -> Launch:
    has_hooks_after = "TASK_GLOBAL_AFTER" in hooks or "TASK_OWN_AFTER" in hooks
    values = {
        **plan,
        "form": command.form,
        "words": command.words,
        "folder": str(command.folder),
        "long_names": list(run_env.long_envs),
        "has_hooks_after": "yes" if has_hooks_after else "",
        "node_preload": NODE_PRELOAD,
        "python_path": str(LAUNCHER / "python"),
        "log_so_far": str(LAUNCHER / "log_so_far.py"),
        "source_converted": str(LAUNCHER / "source_converted.bash"),
    }
    lines = [f"_task_{name}={_bash_value(value)}" for name, value in values.items()]
    lines.append(f". {shlex.quote(str(LAUNCHER / 'task.bash'))}")
    files = launch.files | hooks | {"TASK_PLAN": "\n".join(lines), "TASK_START_MARK": ""}
    if has_hooks_after:
        files[AFTER_MARK] = ""
    # A script that was written for the panel finds `task` in $0, and any other its own path.
    zero = command.words[0] if command.form == "sourced" and not run_env.is_adopted else "task"
    words = ["bash", "--norc", "-c", '. "$TASK_PLAN"', zero]
    return replace(launch, words=words, files=files)


def _bash_value(value: Sequence[str]) -> str:
    """Quotes a text for bash, or writes a list as an array."""
    return shlex.quote(value) if isinstance(value, str) else f"({shlex.join(value)})"


def work_dir_of(spec: TaskSpec, run_env: RunEnvironment) -> str | None:
    return with_data_folder(spec.work_dir, run_env.data) if spec.work_dir else None


def words_for_hooks(invocation: Invocation) -> list[str]:
    if invocation.mode == "plain":
        return [invocation.command, *invocation.args]
    accounts = [invocation.account_variable or "", *(invocation.account_list or "").split()]
    return [invocation.command, invocation.mode, *filter(None, accounts)]


def shell_hooks(spec: TaskSpec, run_env: RunEnvironment) -> dict[str, str]:
    hooks = {variable: run_env.hooks.get(name) for variable, name in _SHELL_HOOKS.items()}
    hooks |= {"TASK_OWN_BEFORE": spec.before_hook, "TASK_OWN_AFTER": spec.after_hook}
    return {
        name: with_panels_folders(with_line_feeds(text), run_env.data)
        for name, text in hooks.items()
        if text
    }


def variables_of(run_env: RunEnvironment) -> dict[str, str]:
    long = run_env.long_envs
    return {
        **{name: value for name, value in run_env.variables.items() if name not in _OF_ONE_LAUNCH},
        **{name: value for name, value in run_env.envs.items() if name not in long},
        "TASK_SCRIPTS": run_env.scripts,  # the preloads look no higher for a notifier
    }


def files_of(run_env: RunEnvironment, inner: RunEnvironment) -> dict[str, str]:
    """Returns the files that carry the Envs, and `inner` for any `task` that the run calls."""
    long = run_env.long_envs
    exports = (
        f"export {'-n ' if name in long else ''}{name}={shlex.quote(value)}\n"
        for name, value in run_env.envs.items()
    )
    files = {
        "file_env": "".join(exports),
        RUN_ENVIRONMENT_FILE: json.dumps(vars(inner) | {"variables": {}}),
    }
    if long:
        files["TASK_LONG_VARIABLES"] = "".join(f"{name}={value}\0" for name, value in long.items())
    return files
