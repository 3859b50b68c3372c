"""PostgreSQL dies, loses a reply, or is replaced by its standby."""

import os
import select
import socket
import threading
import time

import pytest

from tests.faults.stages import Journey, killing_after
from tests.support.driver import PostgresDriver
from tests.support.server import Server

pytestmark = pytest.mark.only("postgres")


@pytest.fixture(scope="module")
def server():
    """One of its own, which syncs its commits."""
    with Server() as started:
        yield started


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("stage", "query"),
    [("publish", "seal_adoption"), ("apply", "seal_env_step"), ("set", "append_environment")],
)
@pytest.mark.long
def test_the_server_is_killed_mid_transaction(journey, server, stage, query):
    before, after, _ = journey.rehearse(stage)
    # The server then ends every session, and recovers from its log.
    with killing_after(query, lambda store: store.connection.info.backend_pid):
        assert "store_unreachable" in journey.attempt(stage).stderr
    time.sleep(0.2)
    until(lambda: journey.cli.run("db", "status").exit_code == 0)
    assert not journey.check(stage, before, after)


def relay_until_commit(listener, server):
    """Passes one connection on, and drops it when the server answers a COMMIT that wrote."""
    with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as upstream:
        upstream.connect(f"{server.folder}/.s.PGSQL.5432")
        is_writing = False
        while True:
            for source in select.select([client, upstream], [], [])[0]:
                data = source.recv(65536)
                is_writing |= (
                    b"seal_" in data and source is client
                ) or b"append_environment(" in data
                if not data or (is_writing and source is upstream and b"COMMIT" in data):
                    return
                (upstream if source is client else client).sendall(data)


@pytest.mark.parametrize("stage", ["publish", "apply", "set"])
@pytest.mark.long
def test_the_reply_to_commit_is_lost(journey, server, stage):
    before, after, _ = journey.rehearse(stage)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"{server.folder}/.s.PGSQL.5433")
        listener.listen()
        (relay := threading.Thread(target=relay_until_commit, args=[listener, server])).start()
        through_relay = ("--db", journey.cli.location.replace("5432", "5433"))
        journey.cli.refused(
            "store_unreachable", *journey.commands[stage], *through_relay, input="new"
        )
        relay.join()
        os.unlink(path)
    assert journey.check(stage, before, after)


@pytest.mark.long
def test_everything_replays_on_a_promoted_standby(tmp_path):
    with Server() as primary, Server(standby_of=primary) as standby:
        primary.sql("alter system set synchronous_standby_names = '*'")
        primary.sql("select pg_reload_conf()")
        until(lambda: primary.sql("select sync_state from pg_stat_replication") == [("sync",)])
        primary.sql("create database journey")
        journey = Journey(PostgresDriver(tmp_path, primary, "journey", "postgres"))
        journey.reach("set")
        done = journey.state()
        primary.stop()
        assert standby.sql("select pg_promote()") == [(True,)]

        journey.cli = cli = PostgresDriver(tmp_path, standby, "journey", "postgres")
        plan = ("env", "plan", journey.env_decision, journey.panel)
        replays = (journey.commands["publish"], plan, journey.commands["apply"])
        assert [cli.result(*command)["status"] for command in replays] == ["existing"] * 3
        assert (journey.state(), cli.result("verify")["secrets"]) == (done, 1)


def test_a_commit_outlives_a_crash_of_a_server_that_does_not_wait_for_its_log(tmp_path):
    with Server(synchronous_commit="off", wal_writer_delay="10s") as server:
        server.sql("create database ledger")
        cli = PostgresDriver(tmp_path, server, "ledger", "postgres")
        cli.ok("db", "migrate")
        cli.ok("init")
        server.sql("checkpoint")
        cli.ok("task", "add", "kept", "--command", "true")
        server.stop()
        server.start()
        assert cli.sql("select count(*) from tasks") == [(1,)]
