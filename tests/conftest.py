import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    """Panels written by QingLong's own code, and its schedulers' answers."""
    folder = os.environ.get("CRONLEDGER_CORPUS")
    if not folder:
        pytest.skip("CRONLEDGER_CORPUS names no folder of real panels and schedules")
    return Path(folder)
