"""The scripts that named no schedule, and what pulls have given their tasks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

from cronledger.store.base import Row
from cronledger.store.policy import Actor


class GivenSchedules(TypedDict):
    default_scheduled: list[str]  # scripts
    manual: list[str]  # these got no schedule
    rescheduled: list[str]  # these have come to name one
    schedules: dict[str, str]  # of the first and the last kind, by script


_LINES = {
    "default_scheduled": "default schedule: {script} names none, and runs at {schedule}",
    "manual": "no schedule: {script} names none, and is started by hand",
    "rescheduled": "scheduled: {script} now names {schedule}",
}


def given_by_pulls(actor: Actor, key: Row) -> Mapping[int, GivenSchedules]:
    """Maps each pull's number to the schedules that it gave. Any other number has empty lists."""
    rows_of = defaultdict(list)
    for row in actor.store.rows("pull_schedule_history", **key):
        rows_of[row["pull_no"]].append(row)
    given = {pull_no: _grouped(rows) for pull_no, rows in rows_of.items()}
    return defaultdict(lambda: _grouped([]), given)


def stand_in_schedules(actor: Actor, key: Row) -> GivenSchedules:
    """Lists the scripts whose tasks still have the default schedule, or none, from a pull."""
    return _grouped(list(actor.store.rows("stand_in_schedules", **key)))


def schedule_lines(given: Mapping[str, Any]) -> Iterator[str]:
    for kind, line in _LINES.items():
        for script in given[kind]:
            yield line.format(script=script, schedule=given["schedules"].get(script))


def _grouped(rows: Sequence[Row]) -> GivenSchedules:
    def scripts(source: str) -> list[str]:
        return [row["script"] for row in rows if row["schedule_from"] == source]

    return GivenSchedules(
        default_scheduled=scripts("default"),
        manual=scripts("none"),
        rescheduled=scripts("header"),
        schedules={row["script"]: row["expression"] for row in rows if row["expression"]},
    )
