import _sqlite3
import ctypes
import gc
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from cronledger.store.connect import connect
from cronledger.store.migrate import migrate
from tests.support.git_host import hosting
from tests.support.server import HASTY, Server
from tests.support.webhook import listening
from tests.support.wiped import WipedDatabase

FIXTURES = ("api", "browser", "commands", "console", "sql", "subscriptions")
pytest_plugins = [
    "tests.support.short_run",
    *(f"tests.support.fixtures.{name}" for name in FIXTURES),
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SQLITE_CONFIG_MEMSTATUS = 9
JOB_ROLES = "ql3_admin, ql3_automation_manager, ql3_operator, ql3_runtime, ql3_auditor"
# Begun last, their long tests would leave the other workers idle at the end.
BEGUN_FIRST = ("test_browser.py", "test_console_access.py", "test_libraries.py")


def pytest_configure():
    """Tasks find our `python3` first. A version manager's shim takes longer than the script."""
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for name in ("LC_ALL", "LC_MESSAGES", "LANG"):  # or `init` would choose Chinese
        if os.environ.get(name, "").startswith("zh"):
            os.environ[name] = "C.UTF-8"
    os.environ["CRONLEDGER_NO_LIBRARIES"] = "1"  # for a command that no Driver starts
    stop_counting_sqlites_memory()


def stop_counting_sqlites_memory():
    """The count takes a lock for each allocation, which is a quarter of opening a store."""
    library = ctypes.CDLL(getattr(_sqlite3, "__file__", None))
    if hasattr(library, "sqlite3_config"):  # a Python with SQLite built in may hide it
        library.sqlite3_shutdown()
        library.sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0)
        library.sqlite3_initialize()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.name not in BEGUN_FIRST)


def pytest_collection_finish():
    """As the command does. Each search for cycles would go through thousands of tests."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_generate_tests(metafunc):
    """A test that has a store runs on both engines, unless it is marked `only` or names its own."""
    given = [mark.args[0] for mark in metafunc.definition.iter_markers("parametrize")]
    if "engine" in metafunc.fixturenames and not any("engine" in names for names in given):
        only = metafunc.definition.get_closest_marker("only")
        metafunc.parametrize("engine", only.args if only else ("sqlite", "postgres"))


@pytest.fixture(scope="session")
def server():
    """With a `migrated` template, logins for commands, and logins that may try any raw write."""
    with Server(**HASTY, log_statement="all", autovacuum="off", jit="off") as started:
        started.sql("create database migrated")
        with connect(started.url("migrated")) as store:
            migrate(store)
        for login in ("ann", "bot", "first"):
            started.sql(f"create role {login} login in role {JOB_ROLES}")
        started.sql("grant ql3_gateway to first")
        for login in ("owner", "viewer", "operator", "admin", "agent", "stranger"):
            started.sql(f'create role "{login}" login in role ql3_owner')
        yield started


@pytest.fixture(scope="session")
def wiped(server):
    with WipedDatabase(server) as database:
        yield database


@pytest.fixture
def database(wiped):
    """The name of a migrated database that no other test is using."""
    with wiped.lent() as name:
        yield name


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "store.sqlite"
    with connect(str(path), create=True) as store:
        migrate(store)
    return path


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with listening() as hook:
        yield hook


@pytest.fixture
def host(monkeypatch, tmp_path):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with hosting(tmp_path / "host") as started:
        yield started


@pytest.fixture(scope="session")
def corpus():
    """Panels written by QingLong's own code, and its schedulers' answers."""
    folder = os.environ.get("CRONLEDGER_CORPUS")
    if not folder:
        pytest.skip("CRONLEDGER_CORPUS names no folder of real panels and schedules")
    return Path(folder)
