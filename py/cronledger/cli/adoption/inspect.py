"""cronledger inspect"""

import sys
from datetime import UTC, datetime
from pathlib import Path

import click

from cronledger.adoption.review.inspection import inspect_tasks
from cronledger.cli.adoption.sources import locate
from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.options import (
    map_subscriptions_option,
    parse_instant,
    source_argument,
    timezone_option,
)
from cronledger.cli.common.output import Columns, Record, print_list, say


@click.command(cls=Command)
@source_argument
@click.option(
    "--next",
    "count",
    type=click.IntRange(0, 1000),
    default=1,
    metavar="N",
    help="How many next runs to show. Default: 1.",
)
@click.option("--after", type=parse_instant, metavar="INSTANT", help="Count from here, not now.")
@timezone_option
@map_subscriptions_option
@pass_options
def inspect(
    options: GlobalOptions,
    source: Path,
    count: int,
    after: datetime | None,
    timezone: str | None,
    map_subscriptions: bool,
) -> None:
    """Show what each row of a panel would become.

    Gives its class, the reasons, any notices and its next runs. Needs no home and no store.
    """
    zone, records = inspect_tasks(
        locate(source),
        timezone=timezone,
        map_subscriptions=map_subscriptions,
        after=after or datetime.now(UTC),
        count=count,
    )

    def local_times(record: Record) -> list[str]:
        instants = map(datetime.fromisoformat, record["next"])
        return [instant.astimezone(zone).strftime("%Y-%m-%d %H:%M:%S") for instant in instants]

    columns: Columns = {
        "ID": "id",
        "NAME": "name",
        "CLASS": "class",
        "NEXT": lambda record: local_times(record) if record["enabled"] else "disabled",
        "REASONS AND NOTICES": _remarks,
    }
    say(f"Time zone {zone.key}", sys.stderr if options.as_json else None)
    print_list(records, columns, as_json=options.as_json)


def _remarks(record: Record) -> list[str]:
    details = record["details"]
    reasons = [
        f"{code} ({details[code]})" if code in details else code for code in record["reasons"]
    ]
    return [*reasons, *record["notices"]]
