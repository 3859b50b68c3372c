"""Two hosts, as network namespaces with one cable between them and no way out."""

import os
import shutil
import subprocess
import time
from uuid import uuid4

import pytest

from tests.faults.cluster import Cluster, lives, seconds_until
from tests.support.server import HASTY, Server
from tests.support.serving import EVERY_SECOND, wait_for

NEAR, FAR = "10.77.0.1", "10.77.0.2"  # the server is on the near host


def ip(*words):
    subprocess.run(["ip", *words], check=True)


@pytest.fixture
def hosts(stack):
    assert os.geteuid() == 0, "this fault needs root, to make network namespaces"
    near, far = names = [f"cronledger-{uuid4().hex[:8]}" for _ in range(2)]
    for name in names:
        ip("netns", "add", name)
        stack.callback(ip, "netns", "delete", name)
    ip("-n", near, "link", "add", "name", "cable", "type", "veth", "peer", "cable", "netns", far)
    for name, address in ((near, NEAR), (far, FAR)):
        ip("-n", name, "address", "add", f"{address}/30", "dev", "cable")
        ip("-n", name, "link", "set", "dev", "cable", "up")
    return names


@pytest.mark.timeout(240)
def test_a_node_that_is_cut_off_stops_its_run_first_and_rejoins(hosts, tmp_path, stack):
    on_near, on_far = (("ip", "netns", "exec", name) for name in hosts)
    server = stack.enter_context(Server(inside=on_near, listen_addresses=NEAR, **HASTY))
    with (server.data / "pg_hba.conf").open("a") as rules:
        rules.write(f"host all all {FAR}/32 trust\n")
    server.sql("select pg_reload_conf()")
    cluster = Cluster("postgres", tmp_path, stack, server=server)
    cluster.add_probe("only", 600, *EVERY_SECOND)
    cluster.add_probe("shared", 600, "--schedule", "@boot", "--overlap", "allow")
    far_home = shutil.copytree(cluster.cli.home, tmp_path / "far home")
    far_settings = ("--db", f"postgresql://postgres@{NEAR}/ledger", "--home", far_home)
    far = cluster.serve(*far_settings, prefix=on_far)
    first, shared = cluster.start_of("only"), cluster.start_of("shared")
    near = cluster.serve("--concurrency", 1, prefix=on_near)

    ip("-n", hosts[0], "link", "set", "dev", "cable", "down")
    lived = seconds_until(lambda: not lives(first.pid), 60)
    second_at = time.monotonic()
    second = cluster.start_of("only", 1, within=30)
    print(f"stopped after {lived:.1f} s, and started {time.monotonic() - second_at:.1f} s later")
    assert (lived > 40, second.node, cluster.overlaps()) == (True, near.name, [])
    assert (far.said("store_not_answering"), lives(shared.pid)) == (True, True)

    ip("-n", hosts[0], "link", "set", "dev", "cable", "up")
    cluster.add_probe("tick", 0, *EVERY_SECOND)
    assert cluster.start_of("tick", within=25).node == far.name
    wait_for(lambda: not cluster.problems())
    assert (cluster.run(first).state, cluster.run(second).state) == ("lost", "running")
    assert (lives(second.pid), cluster.overlaps()) == (True, [])
