"""A node that never looks by itself still does its work, because it is woken."""

import sqlite3
from contextlib import closing
from threading import Timer

import pytest

from cronledger.runtime.node.connection import StoreConnection
from cronledger.runtime.wakeup import Wakeup
from cronledger.store.base import Role
from cronledger.store.connect import connect
from cronledger.store.pool import Pool
from tests.support.serving import EVERY_SECOND, add, until, wait_for

NEVER_LOOKING = """
from cronledger.runtime.node import connection, dispatcher, library_orders, puller, runner
dispatcher._ROUND_SECONDS = dispatcher._SOON_SECONDS = dispatcher._OUTAGE_SECONDS = 3600
connection._UNWATCHED_SECONDS = runner._RENEW_SECONDS = runner._FRESH_LEASE_SECONDS = 3600
puller._LOOK_SECONDS = library_orders._LOOK_SECONDS = 3600
"""


@pytest.fixture
def sleeper(cli, serve):
    cli.change_python(NEVER_LOOKING)
    return serve


def test_a_start_a_stop_and_a_new_schedule_wake_it(cli, sleeper):
    add(cli, "long", "sleep 600")
    sleeper()
    cli.ok("task", "start", "long")
    until(cli, lambda states: states == ["running"])
    cli.ok("task", "stop", "long")
    until(cli, lambda states: states == ["cancelled"])
    add(cli, "often", "true", *EVERY_SECOND)
    until(cli, lambda states: "succeeded" in states, "often")


def test_it_wakes_for_a_retry_and_for_its_own_notification(cli, sleeper, webhook):
    cli.ok("notify", "add", "hook", input=webhook.address())
    add(cli, "bad", "false", "--retries", 1, "--retry-delay", "1s")
    sleeper()
    cli.ok("task", "start", "bad")
    until(cli, lambda states: states == ["failed", "failed"])
    wait_for(webhook.titles)


def test_it_wakes_for_a_new_subscription_and_when_that_is_due(cli, sleeper, repository):
    sleeper()
    cli.ok("subscription", "add", repository.url, "--schedule", "every 2 seconds")
    wait_for(lambda: cli.records("task", "list"))


@pytest.mark.only("sqlite")
def test_a_node_that_sleeps_is_not_stuck(cli, sleeper):
    cli.change_python("import cronledger.runtime.node.serve as it; it._STUCK_SECONDS = 2")
    add(cli, "nap", "sleep 3.5")
    node = sleeper()
    cli.ok("task", "start", "nap")
    assert "succeeded" in node.stderr.readline()  # and no word of a store that does not answer


@pytest.mark.only("sqlite")
def test_a_commit_that_shows_long_after_its_last_write_ends_the_sleep(cli):
    session = StoreConnection(lambda: connect(cli.location, Role.RUNTIME), Pool(None))
    store = session.open()
    rows = store.rows
    with closing(sqlite3.Connection(cli.location, check_same_thread=False)) as other:
        # As while a slow disk syncs: the files have been written, and no reader sees it yet.
        before = store.call("data_version")
        other.execute("create table of_a_dba (a)")
        store.rows = lambda _: iter([before])
        Timer(0.2, setattr, (store, "rows", rows)).start()
        session.sleep(Wakeup(), 3600)
    assert store.call("data_version") != before
    session.close()


@pytest.mark.only("postgres")
def test_postgres_tells_of_what_a_node_writes_with_no_audit_event(cli):
    add(cli, "boot", "true", "--schedule", "@boot")
    with cli.plain_connection() as listener:
        listener.execute("listen ql3_work")
        for statement in ("select admit_boot_runs()", "update runs set stop_requested = true"):
            cli.sql(statement)
            (notice,) = listener.notifies(timeout=40, stop_after=1)
            assert (notice.channel, notice.payload) == ("ql3_work", "")


@pytest.mark.only("postgres")
def test_an_admission_that_queues_no_run_wakes_nobody(cli):
    with cli.plain_connection() as listener:
        listener.execute("listen ql3_work")
        cli.sql("select admit_runs('[]', 0), pg_notify('ql3_work', 'the only one')")
        assert [notice.payload for notice in listener.notifies(timeout=40, stop_after=1)] == [
            "the only one"
        ]
