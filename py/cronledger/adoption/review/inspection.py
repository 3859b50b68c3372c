"""What each row of a panel would become. It needs no store."""

import heapq
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from itertools import groupby, islice
from typing import NamedTuple, TypedDict
from zoneinfo import ZoneInfo

from cronledger.adoption.review.dispositions import Finding, History, findings
from cronledger.adoption.review.env_decision import by_name, fault_of
from cronledger.envs.read import DescribedRow, describe
from cronledger.model.cron import parse_cron
from cronledger.model.environment import EnvRow
from cronledger.panel.reader import open_panel
from cronledger.panel.source import PanelLocation

# Not a class statement, since `class` is a keyword.
InspectedTask = TypedDict(
    "InspectedTask",
    {
        "id": int,
        "name": str,
        "class": str,
        "enabled": bool,
        "reasons": list[str],
        "details": dict[str, str],
        "notices": list[str],
        "timezone": str,
        "next": list[str],
    },
)


class InspectedEnv(DescribedRow):
    fault: str | None


class Inspection(NamedTuple):
    zone: ZoneInfo
    tasks: list[InspectedTask]  # a list, so that a slow reader does not keep the panel fenced


def inspect_tasks(
    source: PanelLocation,
    *,
    timezone: str | None,
    map_subscriptions: bool,
    after: datetime,
    count: int,
) -> Inspection:
    with open_panel(source) as panel:
        zone = panel.timezone(timezone)
        panel.maps_subscriptions = map_subscriptions
        found = findings(panel, zone.key, History())
        return Inspection(zone, [_inspected(finding, zone, after, count) for finding in found])


def inspect_envs(rows: list[EnvRow]) -> Iterator[InspectedEnv]:
    faults = {name: fault_of(own) for name, own in by_name(rows).items()}
    for row in describe(rows):
        yield {**row, "fault": faults[str(row["name"])] if row["place"] else None}


def _inspected(finding: Finding, zone: ZoneInfo, after: datetime, count: int) -> InspectedTask:
    name, row_class, reasons, triggers, _ = finding.assessment
    each = (_next_runs(t.expression, zone, after, count) for t in triggers if t.expression)
    distinct = (instant for instant, _ in groupby(heapq.merge(*each)))
    return {
        "id": finding.row.id,
        "name": name,
        "class": row_class,
        "enabled": finding.row.is_disabled != 1,
        "reasons": list(reasons),
        "details": {reason: detail for reason, detail in reasons.items() if detail},
        "notices": list(finding.notices),
        "timezone": zone.key,
        "next": list(islice(distinct, count)),
    }


@lru_cache(maxsize=4096)
def _next_runs(expression: str, zone: ZoneInfo, after: datetime, count: int) -> list[str]:
    instants = islice(parse_cron(expression).after(after, zone), count)
    return [f"{instant.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" for instant in instants]
