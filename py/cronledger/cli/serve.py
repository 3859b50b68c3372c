"""cronledger serve"""

import sys

import click

from cronledger.cli.output import write_unbuffered
from cronledger.cli.settings import Command, Settings, pass_settings
from cronledger.cli.site import missing_files, run_as_option, site_of
from cronledger.model.duration import parse_duration_ms
from cronledger.model.text import printable
from cronledger.runtime.serve import Limits, Server, default_concurrency
from cronledger.store.base import Role, Store
from cronledger.store.connect import connect
from cronledger.store.readiness import require_migrated


@click.command(cls=Command)
@click.option(
    "--concurrency",
    type=click.IntRange(1, 10_000),
    metavar="N",
    help="How many runs at once. Default: 64, or with little memory one for each 48 MiB.",
)
@click.option(
    "--keep",
    "keep_ms",
    type=parse_duration_ms,
    default="30d",
    metavar="DURATION",
    help="How long to keep finished runs and their logs. Default: 30d.",
)
@run_as_option
@click.option("--admit-only", is_flag=True, help="Queue what is due, and start nothing.")
@pass_settings
def serve(
    settings: Settings, concurrency: int | None, keep_ms: int, run_as: str | None, admit_only: bool
) -> None:
    """Schedule and run the tasks of every Project, until SIGTERM.

    It sees edits by itself. On PostgreSQL, any number of them share the work.
    """

    def open_store() -> Store:
        store = connect(settings.location, Role.RUNTIME)
        require_migrated(store)
        return store

    most = 0 if admit_only else concurrency or default_concurrency()
    site = site_of(settings, run_as)
    warnings = [] if admit_only else [f"warning: {each}" for each in missing_files(settings)]
    Server(open_store, site, Limits(most, keep_ms), _say).serve(warnings)


def _say(line: str) -> None:
    write_unbuffered(sys.stderr, f"{printable(line)}\n".encode())
