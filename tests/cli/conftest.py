import shutil

import pytest

from tests.cli.driver import Driver, PostgresDriver
from tests.panels import example_panel


@pytest.fixture
def fresh(engine, request, tmp_path):
    """No home yet, and no store but for PostgreSQL's migrations."""
    if engine == "sqlite":
        return Driver(tmp_path)
    return PostgresDriver(tmp_path, *map(request.getfixturevalue, ("server", "database")))


@pytest.fixture
def cli(fresh, migrated_file):
    """Initialised. Migrating is most of the time that takes, so the store starts as a copy."""
    if fresh.engine == "sqlite":
        fresh.home.mkdir(mode=0o700)
        shutil.copy(migrated_file, fresh.location)
    fresh.ok("init")
    return fresh


@pytest.fixture
def panel(tmp_path):
    """Six rows: three typed, one for a shell, one `ql` command and one broken schedule."""
    return example_panel(tmp_path / "database.sqlite")


@pytest.fixture
def serve(cli):
    started = []

    def start(*options, **more):
        started.append(process := cli.spawn("serve", "--scripts", cli.folder, *options, **more))
        next(line for line in process.stderr if line.startswith("Serving"))
        return process

    yield start
    for process in started:
        process.terminate()
        process.communicate()
