"""cronledger task: the commands that act on many tasks at once"""

from collections.abc import Callable
from functools import partial, wraps

import click

from cronledger.cli.common.global_options import NAME, Command, GlobalOptions, pass_options
from cronledger.cli.common.node_context import warn
from cronledger.cli.common.output import counted, print_result
from cronledger.cli.tasks.edit import print_task
from cronledger.runs import queue
from cronledger.runtime.node.disk_reserve import with_room
from cronledger.store.base import Role
from cronledger.store.targets import named
from cronledger.tasks.selection import Selection
from cronledger.tasks.sequels import stranded_followers
from cronledger.tasks.states import change_states
from cronledger.upkeep.nodes import living_nodes

_Command = Callable[..., None]
_RUNS_NAMED = 20


def selection_options(command: _Command) -> _Command:
    """Adds the options that choose tasks, and passes them as one argument, `selection`."""

    @click.argument("names", metavar="[TASK]...", nargs=-1, type=NAME)
    @click.option("--subscription", type=NAME, metavar="ID", help="Those of this subscription.")
    @click.option(
        "--label",
        "labels",
        type=NAME,
        multiple=True,
        metavar="KEY[=VALUE]",
        help="Those with this label. Repeat it for those with all.",
    )
    @click.option(
        "--search",
        type=NAME,
        metavar="TEXT",
        help="Those with this in their name or line, or of this number.",
    )
    @click.option("--failed", is_flag=True, help="The enabled ones whose last run failed.")
    @wraps(command)
    def gathered(
        names: tuple[str, ...],
        subscription: str | None,
        labels: tuple[str, ...],
        search: str | None,
        failed: bool,
        **others: object,
    ) -> None:
        states = ("failing",) if failed else ()
        selection = Selection(
            names, subscription=subscription, labels=labels, states=states, search=search
        )
        command(selection=selection, **others)

    return gathered


def _require_a_choice(selection: Selection) -> None:
    if selection == Selection():
        raise click.UsageError("Give a TASK, or --subscription, --label, --search or --failed.")


def _state_command(change: str, help_text: str) -> click.Command:
    # Disabling must work on a full disk, since the task may be what fills it.
    stops_a_writer = change == "disable"

    @click.command(change, cls=Command, help=help_text)
    @selection_options
    @pass_options
    def command(options: GlobalOptions, selection: Selection) -> None:
        _require_a_choice(selection)
        with options.actor(Role.OPERATOR, on_a_full_disk=stops_a_writer) as actor:
            attempt = partial(change_states, actor, change, selection)
            result = with_room(options.home_folder, attempt) if stops_a_writer else attempt()
            changed = [task.id for task in result.changed]
            unchanged = [task.id for task in result.unchanged]
            if change == "archive" and changed and (stranded := stranded_followers(actor)):
                warn(f"an archived task no longer starts its followers: {named(stranded)}.")
            if selection.is_one_task:
                print_task(options, actor, (changed or unchanged)[0], changed=bool(changed))
                return
        status = "created" if changed else "existing"
        line = f"{status}: {change}d {counted(len(changed), 'task')}."
        if unchanged:
            line += f" {len(unchanged):,} needed no change."
        print_result(
            {"status": status, "changed": changed, "unchanged": unchanged},
            line,
            as_json=options.as_json,
        )

    return command


def _run_lines(live: list[queue.LiveRun], verb: str) -> list[str]:
    if len(live) > _RUNS_NAMED:
        return [f"{verb} {counted(len(live), 'run')}."]
    return [f"{verb} run {run['id']} of {run['task_name']}." for run in live]


@click.command(cls=Command)
@selection_options
@pass_options
def start(options: GlobalOptions, selection: Selection) -> None:
    """Queue a run of each task, for `serve` to start. A disabled one must be named."""
    _require_a_choice(selection)
    with options.actor(Role.OPERATOR) as actor:
        started = queue.start_tasks(actor, selection)
        is_served = bool(living_nodes(actor, options.home_folder))
    lines = _run_lines(started["runs"], "Queued")
    if started["left_out"]:
        lines.append(f"Left out {counted(len(started['left_out']), 'task')}: disabled or held.")
    print_result(started, *lines, as_json=options.as_json)
    if not is_served:
        warn("no `serve` is running, so nothing starts until one does.")


@click.command(cls=Command)
@selection_options
@pass_options
def stop(options: GlobalOptions, selection: Selection) -> None:
    """Cancel the tasks' queued runs, and have the running ones stopped."""
    _require_a_choice(selection)
    with options.actor(Role.OPERATOR, on_a_full_disk=True) as actor:
        live = with_room(options.home_folder, lambda: queue.stop_tasks(actor, selection))
    lines = _run_lines(live, "Stopping") or ["No run was queued or running."]
    print_result({"runs": live}, *lines, as_json=options.as_json)


COMMANDS = [
    _state_command("enable", "Let tasks run again."),
    _state_command(
        "disable", "Keep tasks from starting by themselves. A run that is under way goes on."
    ),
    _state_command("archive", "Disable tasks and take them off the list, until `restore`."),
    _state_command("restore", "Bring archived tasks back, enabled if they were before."),
    start,
    stop,
]
