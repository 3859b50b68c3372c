"""cronledger env lost"""

import click

from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.output import Columns, counted, print_list, print_result, time_column
from cronledger.envs.lost import dismiss_losses, lost_accounts
from cronledger.settings.values import project_zone
from cronledger.store.base import Role


@click.command(cls=Command)
@click.option("--dismiss", is_flag=True, help="Stop reporting them. No row is changed.")
@click.option("--row", "row_ids", type=int, multiple=True, metavar="ID", help="Only this one.")
@pass_options
def lost(options: GlobalOptions, dismiss: bool, row_ids: tuple[int, ...]) -> None:
    """List the accounts that a script or an app has disabled or removed, and that are not back."""
    with options.actor(Role.OPERATOR) as actor:
        if dismiss:
            dismissed = dismiss_losses(actor, row_ids)
            line = f"Dismissed {counted(len(dismissed), 'account')}."
            print_result({"dismissed": dismissed}, line, as_json=options.as_json)
            return
        zone = project_zone(actor)
        columns: Columns = {
            "ROW": "id",
            "VARIABLE": "name",
            "REMARK": "remark",
            "CHANGE": "change",
            "BY": lambda account: account["by_task_name"] or f"app {account['by_app']}",
            "TIME": time_column("occurred_at_ms", zone, seconds=False),
        }
        found = lost_accounts(actor, options.secret_store(actor.store), row_ids)
        shorten = ("VARIABLE", "REMARK", "BY")
        print_list(found, columns, as_json=options.as_json, shorten=shorten, zone=zone)


COMMANDS = [lost]
