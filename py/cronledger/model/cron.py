"""Cron expressions, with the meaning that node-schedule 2.1 (cron-parser 4.9) gives them.

Each field is expanded here, by that library's rules, into a plain list that cronsim cannot read
in another way. What cannot be expressed so is refused.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from cronledger.model.errors.catalog import Phrase, PhrasedError

MAX_LENGTH = 1024

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_DAYS_IN_MONTH = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_ALL_WEEKDAYS = 8  # 0 to 7
_TERM = re.compile(r"([0-9]+)(?:-([0-9]+))?(?:/([0-9]+))?")
_LONGEST_CLOCK_CHANGE = timedelta(hours=2)


class CronError(PhrasedError):
    """We cannot fire this expression as the panel would."""


class _Field(NamedTuple):
    label: Phrase
    low: int
    high: int
    names: str = ""


_SECOND = _Field(Phrase("cron_second"), 0, 59)
_MINUTE = _Field(Phrase("cron_minute"), 0, 59)
_HOUR = _Field(Phrase("cron_hour"), 0, 23)
_DAY = _Field(Phrase("cron_day"), 1, 31)
_MONTH = _Field(Phrase("cron_month"), 1, 12, "jan feb mar apr may jun jul aug sep oct nov dec")
_WEEKDAY = _Field(Phrase("cron_weekday"), 0, 7, "sun mon tue wed thu fri sat")


class Cron(NamedTuple):
    expression: str  # as written, with single spaces
    expanded: str  # for cronsim
    every_hour: bool
    every_second: bool

    def after(self, instant: datetime, zone: ZoneInfo) -> Iterator[datetime]:
        """The later occurrences, in UTC."""
        while True:
            instant = self._next(instant.astimezone(UTC), zone)
            yield instant

    def _next(self, instant: datetime, zone: ZoneInfo) -> datetime:
        if self.every_hour:
            # These follow real time through a change of the clocks.
            return next(CronSim(self.expanded, instant.astimezone(zone))).astimezone(UTC)
        # Others follow the wall clock: once in a repeated hour, and a skipped time runs as much
        # later as the clocks jumped. That can put it after a time that follows it on the wall.
        earlier = (instant - _LONGEST_CLOCK_CHANGE).astimezone(zone).replace(tzinfo=None)
        start = min(instant.astimezone(zone).replace(tzinfo=None), earlier + _LONGEST_CLOCK_CHANGE)
        found = []
        for wall in CronSim(self.expanded, start):
            occurrence = wall.replace(tzinfo=zone, fold=0).astimezone(UTC)
            if occurrence > instant:
                found.append(occurrence)
                if occurrence.astimezone(zone).replace(tzinfo=None) == wall:
                    break
        return min(found)


@lru_cache(maxsize=4096)
def parse_cron(text: str) -> Cron:
    if len(text) > MAX_LENGTH:
        raise CronError("cron_too_long", most=MAX_LENGTH)
    fields = re.findall(r"[^ \t\r\n\f\v\xa0\u3000]+", _MACROS.get(text, text))
    if len(fields) not in (5, 6):
        raise CronError("cron_field_count")
    second = fields[0] if len(fields) == 6 else "0"
    minute, hour, day, month, weekday = fields[-5:]
    seconds, hours = _expand(_SECOND, second), _expand(_HOUR, hour)
    dates = _dates(day, month, weekday)
    expanded = f"{_list(seconds)} {_list(_expand(_MINUTE, minute))} {_list(hours)} {dates}"
    expression = text if text in _MACROS else " ".join(fields)
    return Cron(expression, expanded, len(set(hours)) == 24, len(set(seconds)) == 60)


@lru_cache(maxsize=256)
def _dates(day: str, month: str, weekday: str) -> str:
    """The last three fields, which take most of the work, and of which a panel has few kinds."""
    months = _expand(_MONTH, month)
    days, weekdays = _day_fields(day, weekday, months)
    dates = f"{days} {_list(months)} {weekdays}"
    try:
        next(CronSim(f"0 0 {dates}", datetime(2000, 1, 1, tzinfo=UTC)))
    except (CronSimError, StopIteration):
        raise CronError("cron_never_recurs") from None
    return dates


def _list(values: list[int], *marked: str) -> str:
    return ",".join([*map(str, sorted(set(values))), *marked])


def _expand(field: _Field, text: str) -> list[int]:
    """A field's values, repeats included: node-schedule counts them to tell a wildcard."""
    values = []
    for term in _numbered(field, text).replace("*", f"{field.low}-{field.high}").split(","):
        found = _TERM.fullmatch(term)
        if not found:
            raise CronError("cron_field_unreadable", field=field.label)
        first, step = int(found[1]), int(found[3] or 1)
        if found[2]:
            last = int(found[2])
        elif found[3]:
            last = field.high  # N/M runs to the field's end
        else:
            last = first
        if not field.low <= first <= last <= field.high or step < 1:
            raise CronError("cron_field_out_of_range", field=field.label)
        span = list(range(first, last + 1, step))
        if field is _WEEKDAY and (found[2] or found[3]) and last == 7 and first != 0:
            span.append(0)  # a range up to 7 gains Sunday, whatever its step
        values += span
    return values


def _numbered(field: _Field, text: str) -> str:
    for number, name in enumerate(field.names.split(), field.low):
        text = re.sub(name, str(number), text, flags=re.IGNORECASE | re.ASCII)
    return text


def _split_marked(field: _Field, text: str, mark: str) -> tuple[list[int], list[str]]:
    """A day field's plain values, and its terms such as L, 5L and 1#2."""
    text = _numbered(field, text if "*" in text else text.replace("?", "*"))
    marked = [term for term in text.split(",") if re.fullmatch(mark, term)]
    plain = [term for term in text.split(",") if term not in marked]
    return _expand(field, ",".join(plain)) if plain else [], marked


def _day_fields(day: str, weekday: str, months: list[int]) -> tuple[str, str]:
    """Expands both day fields. Either may match, unless one of them counts as a wildcard."""
    days, last_day = _split_marked(_DAY, day, "L")
    weekdays, nth = _split_marked(_WEEKDAY, weekday, "[0-7](L|#[1-5])")
    lengths = {_DAYS_IN_MONTH[month - 1] for month in months}
    if len(months) == 1:
        days = [value for value in days if value <= max(lengths)]
        if not days and (not last_day or len(last_day) < len(day.split(","))):
            raise CronError("cron_day_not_in_month")

    day_list, weekday_list = _list(days, *last_day), _list(weekdays, *nth)
    # The day of month counts as a wildcard in a month that has no more days than it has values.
    is_wildcard = {len(days) + len(last_day) >= length for length in lengths}
    if "#" in weekday:
        if "," in weekday or is_wildcard != {True}:
            raise CronError("cron_nth_day_combined")
        if set(months) == {2} and weekday.endswith("#5"):
            raise CronError("cron_too_rare")
    if len(weekdays) + len(nth) == _ALL_WEEKDAYS:
        return day_list, "*"
    if is_wildcard == {True}:
        return "*", weekday_list
    if is_wildcard == {False} or (len({value % 7 for value in weekdays}) == 7 and not nth):
        return day_list, weekday_list
    raise CronError("cron_day_fields_vary")
