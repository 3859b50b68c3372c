"""cronledger task: adding and editing"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from cronledger.cli.common.global_options import NAME, TEXT, Command, GlobalOptions, pass_options
from cronledger.cli.common.node_context import grant_by_mention, provided_scripts, warn
from cronledger.cli.common.options import with_options
from cronledger.cli.common.output import Record, print_result
from cronledger.cli.sandboxes import open_further, path_options, take_paths
from cronledger.model.scripts import lacks_its_script, work_folder
from cronledger.sandboxes.read import holder_of_task
from cronledger.store.base import Role
from cronledger.store.policy import Actor
from cronledger.tasks.edit import Changes, add_task, edit_task
from cronledger.tasks.labels import SANDBOX_LABEL
from cronledger.tasks.read import one_task, sandbox_of
from cronledger.tasks.records import show_task

task_argument = click.argument("task_id", metavar="TASK", type=NAME)

_TEXT_OPTIONS = {
    "--timezone": ("timezone", "ZONE", "Of its schedules. Default: the Project's."),
    "--follows": ("follows", "TASK", "Start it when that task succeeds. Empty for none."),
    "--retries": ("retries", "N", "After a failure, 10 at most. Empty for the Project's."),
    "--retry-delay": ("retry_delay", "DURATION", "Such as 30s or 5m. Empty for the Project's."),
    "--before": ("before_hook", "LINES", "Shell lines to run first. Empty for none."),
    "--after": ("after_hook", "LINES", "Shell lines to run afterwards. Empty for none."),
    "--work-dir": ("work_dir", "DIR", "Where it starts. Empty for the script's folder."),
    "--log-name": ("log_name", "NAME", "/dev/null keeps no log."),
    "--fail-on": (
        "fail_on",
        "REGEX",
        "A run fails if it prints a line that matches. Also: suggested, or off."
        " Empty for the Project's.",
    ),
}


def _definition_options(command: Callable[..., None]) -> Callable[..., None]:
    flags = [
        click.option(
            "--schedule",
            "schedules",
            type=TEXT,
            multiple=True,
            metavar="CRON",
            help="Five or six fields, @boot, or @once for none. Repeat it for more.",
        ),
        click.option(
            "--misfire",
            "misfire_policy",
            type=click.Choice(["skip", "fire_once", "default"]),
            help="For what fell due during downtime. Default: the Project's setting.",
        ),
        click.option(
            "--overlap",
            type=click.Choice(["allow", "replace", "skip"]),
            help="For when it is still running. Default: skip.",
        ),
        click.option(
            "--label",
            "labels",
            type=TEXT,
            multiple=True,
            metavar="KEY[=VALUE]",
            help="Repeat it for more. They replace its other labels; '' leaves none.",
        ),
        click.option("--pin/--unpin", "pinned", default=None, help="As in the panel."),
        click.option(
            "--notify/--no-notify",
            default=None,
            help="Whether its failures are told. Default: yes.",
        ),
        click.option(
            "--sandbox/--no-sandbox",
            default=None,
            help="Shut it in, or let it out. Default: only a pulled script is shut in.",
        ),
        *(
            click.option(flag, name, type=TEXT, metavar=metavar, help=text)
            for flag, (name, metavar, text) in _TEXT_OPTIONS.items()
        ),
    ]
    return with_options(command, flags)


def state_of(task: Record) -> str:
    if task["archived"]:
        return "archived"
    return "enabled" if task["enabled"] else "disabled"


def print_task(options: GlobalOptions, actor: Actor, task_id: str, *, changed: bool) -> None:
    task = show_task(actor, task_id)
    status = "created" if changed else "existing"
    state = state_of(task)
    lines = [f"{status}: {task['name']} ({task['id']}) is {state}, at revision {task['revision']}."]
    if task["enabled"] and task["timezone"]:
        lines.append(f"Its time zone is {task['timezone']}.")
    print_result({"status": status, **task}, *lines, as_json=options.as_json)
    if task["enabled"] and task["follows_an_archived_task"]:
        warn(f"it follows {task['follows']}, which starts nothing while it is archived.")


def _grant_by_mention(options: GlobalOptions, actor: Actor, task_id: str) -> None:
    task = one_task(actor, task_id)
    if SANDBOX_LABEL in task.labels and sandbox_of(actor, task) == (own := f"task/{task.number}"):
        grant_by_mention(options, actor, (own, task.spec))


def _warn_of_a_missing_script(options: GlobalOptions, actor: Actor, task_id: str) -> None:
    scripts = provided_scripts(options, actor)
    spec = one_task(actor, task_id).spec
    if spec.work_dir and not work_folder(scripts or Path(), spec.work_dir):
        warn("its work folder is not there, and it will not start until that is.")
    elif lacks_its_script(spec, scripts):
        where = f"not in {scripts}" if scripts else "in no known folder: name one with --scripts"
        warn(f"its script is {where}.")


@click.command(cls=Command)
@click.argument("name", type=NAME)
@click.option(
    "--command", type=TEXT, required=True, metavar="LINE", help="Such as 'task x.py now'."
)
@click.option("--id", "task_id", type=NAME, help="Default: made from the name.")
@_definition_options
@pass_options
def add(options: GlobalOptions, /, task_id: str | None, **changes: Any) -> None:
    """Add a task. With no schedule it runs by hand."""
    if task_id and task_id.isdigit():
        raise click.BadParameter("a bare number stands for a row of the panel", param_hint="--id")
    with options.actor(Role.OPERATOR) as actor:
        task_id = add_task(actor, task_id, Changes(**changes))
        print_task(options, actor, task_id, changed=True)
        _grant_by_mention(options, actor, task_id)
        _warn_of_a_missing_script(options, actor, task_id)


@click.command(cls=Command)
@task_argument
@click.option("--name", type=NAME, help="A new name.")
@click.option("--command", type=TEXT, metavar="LINE", help="A new command.")
@_definition_options
@path_options
@pass_options
def edit(options: GlobalOptions, /, task_id: str, **changes: Any) -> None:
    """Change what the options name, as a new revision. --schedule replaces all its schedules."""
    with options.actor(Role.OPERATOR) as actor:
        # By its id from here on, since the edit may take its name away.
        task_id = one_task(actor, task_id).id
        paths = take_paths(changes)
        changed = bool(edit_task(actor, task_id, Changes(**changes)))
        if paths:
            changed |= open_further(options, actor, holder_of_task(actor, task_id), paths)
        print_task(options, actor, task_id, changed=changed)
        if changes["sandbox"]:
            _grant_by_mention(options, actor, task_id)
        if changes["command"] or changes["work_dir"] is not None:
            _warn_of_a_missing_script(options, actor, task_id)


COMMANDS = [add, edit]
