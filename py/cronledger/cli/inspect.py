"""cronledger inspect"""

import heapq
import sys
from datetime import UTC, datetime
from functools import lru_cache
from itertools import groupby, islice
from pathlib import Path
from zoneinfo import ZoneInfo

import click

from cronledger.cli.options import (
    map_subscriptions_option,
    parse_instant,
    source_argument,
    timezone_option,
)
from cronledger.cli.output import Columns, Record, print_list, say, utc_text
from cronledger.cli.settings import Command, Settings, json_option, pass_settings
from cronledger.cli.sources import locate
from cronledger.legacy.panel import open_panel
from cronledger.model.cron import parse_cron
from cronledger.review.dispositions import Finding, History, findings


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
@json_option
@pass_settings
def inspect(
    settings: Settings,
    source: Path,
    count: int,
    after: datetime | None,
    timezone: str | None,
    map_subscriptions: bool,
) -> None:
    """Show what each row of a panel would become.

    Gives its class, the reasons, any notices and its next runs. Needs no home and no store.
    """
    start = after or datetime.now(UTC)
    # The records wait here, so that a pager does not keep the panel fenced.
    with open_panel(locate(source)) as panel:
        zone, panel.maps_subscriptions = panel.timezone(timezone), map_subscriptions
        found = findings(panel, zone.key, History())
        records = [_record(finding, zone, start, count) for finding in found]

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
    say(f"Time zone {zone.key}", sys.stderr if settings.as_json else None)
    print_list(records, columns, as_json=settings.as_json)


def _record(finding: Finding, zone: ZoneInfo, after: datetime, count: int) -> Record:
    name, row_class, reasons, triggers, _ = finding.assessment
    each = (_next_runs(t.expression, zone, after, count) for t in triggers if t.expression)
    return {
        "id": finding.row.id,
        "name": name,
        "class": row_class,
        "enabled": finding.row.is_disabled != 1,
        "reasons": list(reasons),
        "details": {reason: detail for reason, detail in reasons.items() if detail},
        "notices": finding.notices,
        "timezone": zone.key,
        "next": [instant for instant, _ in islice(groupby(heapq.merge(*each)), count)],
    }


@lru_cache(maxsize=4096)
def _next_runs(expression: str, zone: ZoneInfo, after: datetime, count: int) -> list[str]:
    return list(map(utc_text, islice(parse_cron(expression).after(after, zone), count)))


def _remarks(record: Record) -> list[str]:
    details = record["details"]
    reasons = [
        f"{code} ({details[code]})" if code in details else code for code in record["reasons"]
    ]
    return [*reasons, *record["notices"]]
