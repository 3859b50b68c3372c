import pytest

from tests.cli.driver import PostgresDriver
from tests.panels import example_panel


@pytest.fixture
def cli(server, database, tmp_path):
    driver = PostgresDriver(tmp_path, server, database)
    driver.ok("init")
    return driver


@pytest.fixture
def panel(tmp_path):
    return example_panel(tmp_path / "database.sqlite")
