"""Runs under a low limit on open files, and connections beside many open ones."""

import os
import resource
from contextlib import ExitStack

import pytest

from cronledger.runtime.launch.descriptors import raise_limit_on_open_files
from cronledger.store.connect import connect
from tests.support.serving import add, runs, until


def under(limit):
    return ["sh", "-c", f'ulimit {limit}; exec "$@"', "sh"]


@pytest.mark.only("sqlite")
def test_a_soft_limit_is_raised_and_a_hard_one_is_named(cli, scripts):
    add(cli, "a", "echo ran", "--sandbox")
    assert cli.spawn("task", "run", "a", prefix=under("-Sn 256")).communicate()[0] == "ran\n"
    printed, _ = cli.spawn("task", "run", "a", prefix=under("-n 256")).communicate()
    assert "Too many open files" in printed


@pytest.mark.only("sqlite")
def test_runs_that_do_not_fit_wait_in_the_queue(cli, scripts, serve):
    for name in "abcde":
        add(cli, name, "sleep 60", "--sandbox")
        cli.ok("task", "start", name)
    node = serve("--concurrency", "5", prefix=under("-n 324"))
    until(cli, lambda states: "running" in states)
    assert [run["state"] for run in runs(cli)] == [*["running"] * 4, "queued"]
    assert "allows 4 runs at once, not 5" in next(line for line in node.stderr if "files" in line)


@pytest.mark.only("postgres")
def test_a_busy_node_can_still_connect(cli):
    cli.ok("task", "list")
    with ExitStack() as stack:
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        raise_limit_on_open_files()
        for _ in range(1024):
            stack.enter_context(open(os.devnull))
        with connect(cli.location) as store:
            assert store.now_ms() > 0
