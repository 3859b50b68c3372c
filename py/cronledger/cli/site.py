"""What `serve` and `task run` give the runner."""

import click

from cronledger.cli.settings import Settings
from cronledger.model.refusal import Refusal
from cronledger.runtime.runner import Site, account_to_run_as
from cronledger.store.connect import exists

run_as_option = click.option(
    "--run-as",
    metavar="USER",
    help="Start tasks as this user, who cannot read the home. Needs root.",
)


def site_of(settings: Settings, run_as: str | None) -> Site:
    if not exists(settings.location):
        raise Refusal("not_initialised", what=f"The store {settings.location}")
    home = settings.home_folder
    home.create()
    account = account_to_run_as(run_as, home) if run_as else None
    return Site(home, settings.vault, settings.scripts_folder, account)
