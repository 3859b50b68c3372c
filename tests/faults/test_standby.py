"""`serve` meets a server that takes no writes."""

from urllib.parse import quote

import pytest

from tests.faults.cluster import Cluster
from tests.support.server import HASTY, Server
from tests.support.serving import EVERY_SECOND, wait_for

pytestmark = pytest.mark.timeout(150)


def url_of(*servers):
    hosts = quote(",".join(str(server.folder) for server in servers))
    return f"postgresql://postgres@/ledger?host={hosts}&port=5432"


def wait_for_replay(primary, standby):
    ((position,),) = primary.sql("select pg_current_wal_lsn()")
    wait_for(lambda: standby.sql(f"select pg_last_wal_replay_lsn() >= '{position}'")[0][0])


def restart_as_standby(server):
    server.stop()
    (server.data / "standby.signal").touch()
    server.start()


@pytest.fixture
def cluster(tmp_path, stack):
    cluster = Cluster("postgres", tmp_path, stack)
    cluster.add_probe("tick", 0, *EVERY_SECOND)
    cluster.add_probe("healthy", 600, *EVERY_SECOND)
    return cluster


def test_it_finds_the_primary_when_the_first_host_has_become_a_standby(cluster, stack):
    first = cluster.server
    second = stack.enter_context(Server(standby_of=first, **HASTY))
    cluster.cli.env["CRONLEDGER_DB"] = url_of(first, second)
    node = cluster.serve()
    healthy = cluster.start_of("healthy")
    wait_for_replay(first, second)
    restart_as_standby(first)
    wait_for(lambda: node.said("store_is_a_standby"), 10)
    assert second.sql("select pg_promote()") == [(True,)]
    cluster.cli.server = second
    assert cluster.run(cluster.next_start("tick", within=10)).task == "tick"
    assert (cluster.run(healthy).state, cluster.overlaps()) == ("running", [])
    assert first.sql("select pg_is_in_recovery()") == [(True,)]
    node.end()


@pytest.mark.parametrize("starts_on_it", [False, True])
def test_with_only_a_standby_it_says_so_and_resumes_after_promotion(cluster, starts_on_it):
    node = None if starts_on_it else cluster.serve()
    cluster.server.sql("checkpoint")
    restart_as_standby(cluster.server)
    node = node or cluster.spawn()
    wait_for(lambda: node.said("store_is_a_standby"), 20)
    wait_for(lambda: "store_is_a_standby" in cluster.problems(), 10)
    assert cluster.server.sql("select pg_promote()") == [(True,)]
    cluster.next_start("tick", within=10)
    wait_for(lambda: not cluster.problems(), 10)
    assert cluster.overlaps() == []
