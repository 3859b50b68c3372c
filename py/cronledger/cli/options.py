"""Arguments and options that several commands share."""

from datetime import UTC, datetime
from pathlib import Path

import click

FILE = click.Path(path_type=Path, readable=False)

source_argument = click.argument("source", type=FILE)
timezone_option = click.option(
    "--timezone",
    metavar="ZONE",
    help="The zone of the schedules. Default: the panel's setting, else Asia/Shanghai.",
)
accept_shell_option = click.option(
    "--accept-shell", is_flag=True, help="Also take the rows that need a shell."
)
profile_option = click.option(
    "--profile",
    type=click.Choice(["edge", "standalone", "cluster"]),
    help="The deployment that the decision is for. Default: the store's.",
)


def parse_instant(text: str) -> datetime:
    """ISO 8601; UTC unless it says otherwise."""
    try:
        instant = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError("not an instant such as 2026-01-17T16:00:00Z") from None
    if not 1970 <= instant.year <= 9000:
        raise ValueError("the year is not between 1970 and 9000")
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)
