"""Counting by the hour gives what finding each occurrence would."""

from datetime import UTC, datetime, timedelta
from itertools import takewhile

import pytest

from cronledger.model.cron import parse_cron
from cronledger.model.units.timezones import timezone_named
from cronledger.runtime.node.scheduler import _count_between


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kathmandu", "Europe/Berlin"])
@pytest.mark.parametrize("day", ["2026-03-28", "2026-10-24"])  # Berlin's clocks change next night
@pytest.mark.parametrize("text", ["10,40 */13 * * * *", "5,35 1-4 * * *", "0 */5 * * 0"])
def test_the_count(text, day, zone):
    begins = datetime.fromisoformat(f"{day}T07:20").replace(tzinfo=UTC)
    instants = parse_cron(text).after(begins, timezone_named(zone))
    found = takewhile(lambda instant: instant < begins + timedelta(days=2), instants)
    first, *between, last = (int(instant.timestamp()) * 1000 for instant in found)
    assert _count_between(text, zone, first, last) == len(between)
