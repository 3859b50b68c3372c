"""Cron expressions and subscriptions' intervals, under generated input."""

from datetime import UTC, date, datetime, time, timedelta
from itertools import count, islice, product
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronledger.model.cron import CronError, parse_cron
from cronledger.model.errors.refusal import Refusal
from cronledger.model.pull_schedule import checked_schedule, next_pull_ms
from tests.faults.generated import (
    SECRET,
    assert_quotes_no_secret,
    assert_refused_as,
    fuzz,
    one_of,
    words,
)

MONTHS = dict(enumerate("jan feb mar apr may jun jul aug sep oct nov dec".split(), 1))
WEEKDAYS = dict(enumerate("SUN MON TUE WED THU FRI SAT".split()))
BOUNDS = [(0, 59), (0, 59), (0, 23), (1, 31), (1, 12), (0, 7)]
START = datetime(2026, 3, 7, tzinfo=UTC)


@st.composite
def field(draw, low, high, names=None):
    """Its text, and the values that it stands for."""
    terms, values = [], set()
    for _ in range(draw(st.integers(1, 2))):
        first = draw(st.integers(low, high))
        last, step = draw(st.integers(first, high)), draw(st.integers(1, 9))
        forms = {
            str(first): [first],
            (names or {}).get(first, f"{first:02}"): [first],
            f"{first}-{last}": range(first, last + 1),
            f"{first}-{last}/{step}": range(first, last + 1, step),
        }
        terms.append(term := draw(one_of(*forms)))
        values.update(forms[term])
    return ",".join(terms), sorted(values)


def or_stepped(low, high, names=None):
    stepped = st.integers(1, 9).map(lambda step: (f"*/{step}", range(low, high + 1, step)))
    return st.just(("*", range(low, high + 1))) | stepped | field(low, high, names)


# Each day field is short enough never to count as a wildcard. The corpus has those that do.
SCHEDULES = st.tuples(
    st.just(("", [0])) | or_stepped(0, 59),
    or_stepped(0, 59),
    or_stepped(0, 23),
    one_of(("*", []), ("?", [])) | field(1, 13) | field(16, 28),
    or_stepped(1, 12, MONTHS),
    st.just(("*", [])) | field(0, 2, WEEKDAYS) | field(4, 6, WEEKDAYS),
)


def text_of(fields):
    return " ".join(text for text, _ in fields).strip()


def occurrences(fields, first_day, zone):
    """By walking the calendar. A day matches if either of its two fields does."""
    seconds, minutes, hours, days, months, weekdays = (values for _, values in fields)
    for day in (first_day + timedelta(days=passed) for passed in count()):
        is_named = day.day in days or day.isoweekday() % 7 in weekdays
        if day.month in months and (is_named or not (days or weekdays)):
            for parts in product(hours, minutes, seconds):
                yield datetime.combine(day, time(*parts), zone)


def just_before(day, zone):
    return datetime.combine(day, time(), zone) - timedelta(seconds=1)


DAYS = st.dates(date(2024, 1, 1), date(2040, 1, 1))
STEADY_ZONES = one_of("UTC", "Asia/Shanghai", "Asia/Kathmandu").map(ZoneInfo)


@fuzz
@given(SCHEDULES, DAYS, STEADY_ZONES)
def test_a_schedule_fires_when_its_fields_say(fields, day, zone):
    found = parse_cron(text_of(fields)).after(just_before(day, zone), zone)
    assert list(islice(found, 8)) == list(islice(occurrences(fields, day, zone), 8))


@fuzz
@given(SCHEDULES)
def test_a_schedule_moves_forward_through_a_change_of_the_clocks(fields):
    first, second = islice(parse_cron(text_of(fields)).after(START, ZoneInfo("America/Havana")), 2)
    assert START < first < second


@fuzz
@given(st.integers(0, 5), st.integers(1, 10**30), one_of("{}", "1-{}", "1,{}", "*/0", SECRET))
def test_a_field_out_of_range_is_named(place, excess, form):
    fields = ["*"] * 6
    fields[place] = form.format(BOUNDS[place][1] + excess)
    label = ("second", "minute", "hour", "day of month", "month", "day of week")[place]
    with pytest.raises(CronError, match=f"^its {label} (is out of range|cannot be read)$"):
        parse_cron(" ".join(fields))


JUNK_FIELD = words(*"*/-,?L#0125", "7", "31", "59", "mon", "feb", "9" * 30, SECRET, at_least=1)
ODD_FIELD = one_of("*", "*", "*", "?", "L", "5L", "1#2", "31", "2", "5/7", "1-7/2")


@fuzz
@given(st.lists(ODD_FIELD | JUNK_FIELD, min_size=3, max_size=4), one_of("UTC", "America/Havana"))
def test_junk_is_no_schedule_or_moves_forward(fields, zone):
    try:
        cron = parse_cron(" ".join(["0", "0", *fields]))
    except CronError as error:
        assert_quotes_no_secret(error)
    else:
        first, second = islice(cron.after(START, ZoneInfo(zone)), 2)
        assert START < first < second


@fuzz
@given(st.integers(1, 9_999_999), one_of("day", "hour", "minute", "second"), one_of("", "s", "s "))
def test_an_interval_is_counted_from_the_last_pull(number, unit, ending):
    schedule = checked_schedule(f"every {number} {unit}{ending}")
    assert schedule == f"every {number} {unit}s"
    waited = timedelta(milliseconds=next_pull_ms(schedule, "UTC", 10**12) - 10**12)
    assert waited == timedelta(**{f"{unit}s": number})


@fuzz
@given(SCHEDULES, DAYS, STEADY_ZONES)
def test_a_pull_by_cron_comes_at_the_next_occurrence(fields, day, zone):
    schedule = checked_schedule(f" {text_of(fields).replace(' ', '  ')}\n")
    assert schedule == text_of(fields)
    found = next_pull_ms(schedule, zone.key, int(just_before(day, zone).timestamp()) * 1000 + 999)
    assert found == next(occurrences(fields, day, zone)).timestamp() * 1000


@fuzz
@given(
    st.tuples(one_of("0", "01", "-1", "1.5", "", "9" * 8, SECRET), one_of("days", "second"))
    | st.tuples(st.integers(1, 99), words("week", "L", "* ", " ", "s", SECRET))
)
def test_junk_is_no_interval(parts):
    with pytest.raises(Refusal) as raised:
        checked_schedule("every {} {}".format(*parts))
    assert_refused_as(raised.value, "pull_schedule_invalid")
