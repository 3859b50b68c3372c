import json
from datetime import datetime
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronledger.model.cron import CronError, parse_cron
from cronledger.panel.notices import crond_reads_differently


def fires(expression, after="2026-01-01T00:00:00Z", zone="UTC", count=3):
    instants = parse_cron(expression).after(datetime.fromisoformat(after), ZoneInfo(zone))
    return [instant.strftime("%Y-%m-%dT%H:%M:%SZ") for instant in islice(instants, count)]


@pytest.mark.parametrize(
    ("expression", "days"),
    [
        ("0 9 L * ?", ["01-31", "02-28", "03-31"]),
        ("0 9 * * 5L", ["01-30", "02-27", "03-27"]),
        ("0 9 * * MON#2", ["01-12", "02-09", "03-09"]),
        ("0 9 */10 * 5", ["01-01", "01-02", "01-09"]),  # either day field
        ("0 9 1-31 * 5", ["01-02", "01-09", "01-16"]),  # all the days are a wildcard
        ("0 9 * * 2-7/2", ["01-01", "01-03", "01-04"]),  # gains Sunday
        ("0 0 9 29/2 feb,mar *", ["03-29", "03-31", "03-29"]),
    ],
)
def test_days_are_node_schedules(expression, days):
    assert [instant[5:10] for instant in fires(expression)] == days


@pytest.mark.parametrize(
    "expression",
    ["", "8 * * *", "* * * * * * *", "0 24 * * *", "0 0 30 2 *", "*/0 * * * *", "5-1 * * * *"],
)
def test_what_cannot_be_matched_is_refused(expression):
    with pytest.raises(CronError):
        parse_cron(expression)


def test_a_skipped_time_runs_late_and_a_repeated_one_once():
    berlin = {"zone": "Europe/Berlin", "count": 2}
    assert fires("30 2 * * *", "2026-03-28T12:00:00Z", **berlin) == [
        "2026-03-29T01:30:00Z",
        "2026-03-30T00:30:00Z",
    ]
    assert fires("30 2 * * *", "2026-10-24T12:00:00Z", **berlin) == [
        "2026-10-25T00:30:00Z",
        "2026-10-26T01:30:00Z",
    ]


@given(
    st.sampled_from(["30 2 * * *", "*/20 * * * *", "15 1-3 * * *", "0 */7 2 * * *"]),
    st.sampled_from(["2026-03-29", "2026-10-25"]),
    st.times(),
)
def test_around_a_clock_change_nothing_is_in_the_past(expression, day, time):
    after = f"{day}T0{time.hour % 3}:{time:%M:%S}Z"
    instants = [after, *fires(expression, after, "Europe/Berlin", 5)]
    assert all(earlier < later for earlier, later in pairwise(instants))


def shanghai_cases(corpus, name):
    cases = map(json.loads, (corpus / "schedules" / name).read_text().splitlines())
    return [case for case in cases if case["timezone"] == "Asia/Shanghai"]


def our_answer(case):
    try:
        return fires(case["schedule"], case["after"], case["timezone"], 5)
    except CronError:
        return None


def test_node_schedules_own_answers(corpus):
    wrong, matched = [], 0
    for case in shanghai_cases(corpus, "node-schedule.jsonl"):
        ours = our_answer(case)
        required = (
            case["origin"] == "public"
            and len(case["schedule"].split()) in (5, 6)
            and len(case["fires"] or ()) == 5
        )
        if (ours or required) and ours != case["fires"]:
            wrong.append(case)
        matched += bool(ours)
    assert (wrong, matched > 2000) == ([], True)


def test_where_crond_differs_there_is_a_notice(corpus):
    differing = {
        case["schedule"]
        for case in shanghai_cases(corpus, "busybox.jsonl")
        if len(case["schedule"].split()) == 5 and our_answer(case) not in (None, case["fires"])
    }
    assert differing
    assert [each for each in differing if not crond_reads_differently(each)] == []
