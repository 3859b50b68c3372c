from contextlib import contextmanager
from uuid import uuid4

import pytest

from tests.support.driver import Driver, PostgresDriver
from tests.upgrade.fixtures import FIRST, restore, restore_backup, upgrade


@contextmanager
def empty_driver(engine, request, folder):
    if engine == "sqlite":
        yield Driver(folder)
        return
    server = request.getfixturevalue("server")
    with server.database(name := f"old_{uuid4().hex}"):
        yield PostgresDriver(folder, server, name)


@pytest.fixture
def release():
    """The first, unless a test has a parameter of this name."""
    return FIRST


@pytest.fixture
def old(engine, release, request, tmp_path):
    """As the release left it."""
    with empty_driver(engine, request, tmp_path) as cli:
        yield restore(cli, release)


@pytest.fixture
def upgraded(old, monkeypatch):
    """Commands start among the release's files."""
    monkeypatch.chdir(old.folder)
    return upgrade(old)


@pytest.fixture(scope="module")
def shared_old(case, request, tmp_path_factory):
    """As `old`, for all the tests of a module that has a fixture `case`."""
    with empty_driver(case.engine, request, tmp_path_factory.mktemp("shared")) as cli:
        yield (restore_backup if case.source == "backup" else restore)(cli, case.release)
