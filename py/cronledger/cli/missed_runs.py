"""cronledger runs missed"""

import click

from cronledger.cli.common.global_options import NAME, Command, GlobalOptions, pass_options
from cronledger.cli.common.node_context import warn
from cronledger.cli.common.output import Columns, counted, print_list, print_result, time_column
from cronledger.runs.missed import dismiss_missed, missed_tasks, start_missed
from cronledger.settings.values import project_zone
from cronledger.store.base import Role
from cronledger.upkeep.nodes import living_nodes


@click.command(cls=Command)
@click.argument("names", metavar="[TASK]...", type=NAME, nargs=-1)
@click.option("--start", is_flag=True, help="Queue one run of each, for `serve` to start.")
@click.option("--dismiss", is_flag=True, help="Leave them until their next time.")
@pass_options
def missed(options: GlobalOptions, names: tuple[str, ...], start: bool, dismiss: bool) -> None:
    """List the tasks that missed a run while `serve` was down, and have not run since."""
    if start and dismiss:
        raise click.UsageError("Give either --start or --dismiss.")
    with options.actor(Role.OPERATOR) as actor:
        if start:
            runs = start_missed(actor, names)
            line = f"Queued {counted(len(runs), 'run')}."
            print_result({"runs": runs}, line, as_json=options.as_json)
            if runs and not living_nodes(actor, options.home_folder):
                warn("no `serve` is running, so nothing starts until one does.")
        elif dismiss:
            tasks = dismiss_missed(actor, names)
            line = f"Dismissed {counted(len(tasks), 'task')}."
            print_result(
                {"dismissed": [task["id"] for task in tasks]}, line, as_json=options.as_json
            )
        else:
            zone = project_zone(actor)
            due = time_column("due_at_ms", zone)
            columns: Columns = {"ID": "handle", "NAME": "name", "MISSED": due}
            tasks = missed_tasks(actor, names)
            print_list(tasks, columns, as_json=options.as_json, shorten=("NAME",), zone=zone)
