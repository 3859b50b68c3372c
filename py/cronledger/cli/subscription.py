"""cronledger subscription"""

import click

from cronledger.cli.output import Columns, print_list
from cronledger.cli.settings import Group, Settings, json_option, pass_settings
from cronledger.operations import subscriptions
from cronledger.store.base import Role


@click.group(cls=Group)
def subscription() -> None:
    """Look at the subscriptions that tasks came from. They are never pulled."""


@subscription.command("list")
@json_option
@pass_settings
def list_subscriptions(settings: Settings) -> None:
    """List the subscriptions, with the number of tasks of each."""
    shown = ("id", "name", "tasks", "enabled", "schedule", "url")
    columns: Columns = {key.upper(): key for key in shown}
    with settings.actor(Role.OPERATOR) as actor:
        found = subscriptions.list_subscriptions(actor)
        print_list(found, columns, as_json=settings.as_json, shorten=("NAME", "SCHEDULE", "URL"))
