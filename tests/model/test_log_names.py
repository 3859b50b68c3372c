"""The names under which the panel's clients find a log."""

import random
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from cronledger.model.log_names import log_file

START_OF_2026_MS, YEAR_MS = 1_767_225_600_000, 365 * 86_400_000


@pytest.mark.parametrize(
    "name", ["UTC", "Asia/Kathmandu", "Australia/Lord_Howe", "America/St_Johns", "Pacific/Chatham"]
)
def test_a_name_has_the_local_time_of_the_start(name):
    zone, chance = ZoneInfo(name), random.Random(1)
    for at_ms in chance.sample(range(START_OF_2026_MS, START_OF_2026_MS + YEAR_MS), 5000):
        local = datetime.fromtimestamp(at_ms // 1000, zone)
        assert log_file(31_007, at_ms, zone) == f"{local:%Y-%m-%d-%H-%M-%S}-007.log"
