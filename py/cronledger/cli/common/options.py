"""Arguments and options that several commands share."""

import os
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

import click

from cronledger.model.units.duration import parse_duration_ms

_Command = Callable[..., None]

FILE = click.Path(path_type=Path, readable=False)

source_argument = click.argument("source", type=FILE)
timezone_option = click.option(
    "--timezone",
    metavar="ZONE",
    help="The zone of the schedules. Default: the Project's, else the panel's, else Asia/Shanghai.",
)
map_subscriptions_option = click.option(
    "--map-subscriptions", is_flag=True, help="Also take the subscriptions, and their rows."
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Go ahead without asking.")
skip_env_option = click.option(
    "--skip-env",
    "skipped_envs",
    multiple=True,
    metavar="NAME",
    help="Keep this variable encrypted, but give it to no task. May be repeated.",
)
profile_option = click.option(
    "--profile",
    type=click.Choice(["edge", "standalone", "cluster"]),
    help="A label for the ledger: standalone (the default) or edge; on PostgreSQL, cluster.",
)


def with_options(command: _Command, options: Sequence[Callable[[_Command], _Command]]) -> _Command:
    """Applies the options as if they stood above the command as decorators, in this order."""
    for option in reversed(options):
        command = option(command)
    return command


def output_option(metavar: str) -> Callable[[_Command], _Command]:
    return click.option(
        "-o", "--output", type=FILE, required=True, metavar=metavar, help="A new file."
    )


def older_than_option(since: str) -> Callable[[_Command], _Command]:
    text = f"Since {since}. A bare number is seconds. Default: 30d."
    return click.option("--older-than", "age", default="30d", metavar="DURATION", help=text)


def age_in_ms(text: str) -> int:
    try:
        return parse_duration_ms(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="'--older-than'") from None


def _lifetime_ms(text: str) -> int:
    if text[-1:].isdigit():
        raise ValueError("give a unit, as in 90s or 20m")
    return parse_duration_ms(text)


def signing_options(command: _Command) -> _Command:
    sheet = click.argument("sheet_path", metavar="SHEET", type=FILE)
    lifetime = click.option(
        "--expires-in",
        "lifetime_ms",
        type=_lifetime_ms,
        default="10m",
        metavar="DURATION",
        help="How long the decision may wait. Default: 10m. At most 30m.",
    )
    options = [sheet, source_argument, output_option("DECISION"), lifetime, profile_option]
    return with_options(command, options)


def whole_path(path: Path) -> Path:
    """Makes a path absolute, with no `~` or `..`. It follows no link."""
    return Path(os.path.abspath(path.expanduser()))


def parse_instant(text: str) -> datetime:
    """Parses an ISO 8601 instant, which is in UTC unless it names a zone."""
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("not an instant such as 2026-01-17T16:00:00Z") from None
    if not 1970 <= instant.year <= 9000:
        raise ValueError("the year is not between 1970 and 9000")
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
