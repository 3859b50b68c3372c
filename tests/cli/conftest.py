import pytest

from tests.cli.driver import Driver
from tests.panels import example_panel


@pytest.fixture
def fresh(tmp_path):
    """No home and no store yet."""
    return Driver(tmp_path)


@pytest.fixture
def cli(fresh):
    fresh.ok("init")
    return fresh


@pytest.fixture
def panel(tmp_path):
    """Six rows: three typed, one for a shell, one `ql` command and one broken schedule."""
    return example_panel(tmp_path / "database.sqlite")
