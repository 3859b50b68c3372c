"""cronledger script move, and remove"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from cronledger.cli.common.global_options import NAME, Command, GlobalOptions, pass_options
from cronledger.cli.common.node_context import plain_context, provided_scripts
from cronledger.cli.common.options import yes_option
from cronledger.cli.common.output import print_result, say
from cronledger.cli.common.prompt import is_at_a_terminal, require_agreement
from cronledger.model.errors.catalog import Listed
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Parts
from cronledger.model.notices import give_notice
from cronledger.scripts.files import Scripts, scripts_of
from cronledger.store.base import Role
from cronledger.tasks.script_users import tasks_using

_TASKS_NAMED = 20


@contextmanager
def opened_scripts(options: GlobalOptions) -> Iterator[Scripts]:
    with options.actor(Role.OPERATOR) as actor:
        provided_scripts(options, actor)
        yield scripts_of(actor, plain_context(options))


@click.command(cls=Command)
@click.argument("path", type=NAME)
@click.argument("target", type=NAME)
@yes_option
@pass_options
def move(options: GlobalOptions, path: str, target: str, yes: bool) -> None:
    """Rename or move a script or a folder. It first names the tasks that use it.

    It goes into TARGET if that is a folder, or ends with a slash. Nothing is ever replaced.
    """
    with opened_scripts(options) as scripts:
        parts = scripts.parts_of(path)
        tasks = _users_of(scripts, parts)
        pulled = [Refusal("script_is_pulled", path=path)] if scripts.pulled_place(parts) else []
        _ask([*pulled, *_warning_of(path, tasks)], yes=yes)
        new_path = "/".join(scripts.move(parts, target))
    status = "unchanged" if new_path == "/".join(parts) else "moved"
    record = {"status": status, "path": path, "new_path": new_path, "tasks": list(tasks)}
    lines = [f"{status}: {path} is at {new_path}.", *_lines_of(tasks if status == "moved" else {})]
    print_result(record, *lines, as_json=options.as_json)


@click.command(cls=Command)
@click.argument("path", type=NAME)
@yes_option
@pass_options
def remove(options: GlobalOptions, path: str, yes: bool) -> None:
    """Delete a script, or a folder with all that is in it. It first names the tasks that use it."""
    with opened_scripts(options) as scripts:
        parts = scripts.parts_of(path)
        tasks = _users_of(scripts, parts)
        _ask([*_warning_of(path, tasks)], yes=yes)
        scripts.remove(parts)
    lines = [f"removed: {path}. `cronledger script history` has its text.", *_lines_of(tasks)]
    record = {"status": "removed", "path": path, "tasks": list(tasks)}
    print_result(record, *lines, as_json=options.as_json)


def _users_of(scripts: Scripts, parts: Parts) -> dict[str, str]:
    """Maps the id of each task that uses the path to its number and name."""
    return {task.id: f"{task.number} {task.name}" for task in tasks_using(scripts, parts)}


def _warning_of(path: str, tasks: dict[str, str]) -> Iterator[Refusal]:
    if tasks:
        names = Listed([*tasks.values()][:_TASKS_NAMED], has_more=len(tasks) > _TASKS_NAMED)
        yield Refusal("script_is_in_use", path=path, count=len(tasks), tasks=names)


def _ask(warnings: list[Refusal], *, yes: bool) -> None:
    if yes or not warnings:
        return
    if not is_at_a_terminal():
        for other in warnings[1:]:
            give_notice(other.sentence)
        raise warnings[0]
    for warning in warnings:
        say(warning.sentence, sys.stderr)
    require_agreement("Go on?", yes=False)


def _lines_of(tasks: dict[str, str]) -> Iterator[str]:
    return (f"Task {each} still names the old path." for each in tasks.values())
