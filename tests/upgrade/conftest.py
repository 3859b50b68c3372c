from uuid import uuid4

import pytest

from tests.support.driver import Driver, PostgresDriver
from tests.upgrade.fixtures import restore


@pytest.fixture
def old(engine, request, tmp_path):
    """As the release left it."""
    if engine == "sqlite":
        yield restore(Driver(tmp_path))
        return
    server = request.getfixturevalue("server")
    with server.database(name := f"old_{uuid4().hex}"):
        yield restore(PostgresDriver(tmp_path, server, name))


@pytest.fixture
def upgraded(old, monkeypatch):
    """Or, on SQLite, about to be. Commands start among the release's files."""
    monkeypatch.chdir(old.folder)
    if old.engine == "postgres":
        old.ok("db", "migrate", *old.as_user("postgres"))
    return old
