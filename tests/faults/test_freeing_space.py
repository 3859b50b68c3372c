"""The commands that an owner needs once the disk has no room at all."""

import json
import shutil
import subprocess
from contextlib import nullcontext, suppress

import pytest

from cronledger.keys.home import Home
from cronledger.runtime.node.disk_reserve import is_nearly_full, keep_reserve
from cronledger.store.connect import connect
from tests.support.driver import Driver
from tests.support.pasts import add_old_log, add_old_runs, add_versions
from tests.support.serving import add

MIB = 2**20


@pytest.fixture(params=["tmpfs", "ext4"])
def cli(request, mount, tmp_path):
    """A home on a small disk, with two queued runs."""
    if request.param == "tmpfs":
        folder = mount(tmp_path / "small", "-t", "tmpfs", "-o", "size=24m", "none")
    else:
        image = tmp_path / "image"
        subprocess.run(["mkfs.ext4", "-q", "-m", "0", image, "32M"], check=True)
        folder = mount(tmp_path / "small", "-o", "loop", image)
    cli = Driver(folder)
    cli.ok("init")
    for name in "xy":
        add(cli, name, "true", "--schedule", "@yearly")
    cli.ok("task", "start", "x", "y")
    return cli


def fill(cli):
    with open(cli.folder / "filler", "ab", buffering=0) as filler:
        for size in (MIB, 1024):
            with suppress(OSError):
                while True:
                    filler.write(bytes(size))


def problems(cli):
    return [each["problem"] for each in json.loads(cli.run("status", "--json").stdout)["problems"]]


def test_reading_needs_no_room(cli):
    assert "disk_nearly_full" not in problems(cli)
    fill(cli)
    keep_reserve(Home(cli.home))
    assert is_nearly_full(cli.home)
    assert not (cli.home / "reserve").exists()
    assert "disk_nearly_full" in problems(cli)
    assert len(cli.records("runs", "list")) == 2
    cli.refused("disk_full", "runs", "stop", 1)


@pytest.mark.parametrize("is_shared", [False, True])
def test_stopping_has_the_reserve_though_each_remainder_is_taken(cli, is_shared):
    keep_reserve(Home(cli.home))
    with connect(cli.location) if is_shared else nullcontext():
        for command in ("runs stop 1", "task stop y", "task disable x"):
            fill(cli)
            cli.ok(*command.split())
    assert [run["state"] for run in cli.records("runs", "list")] == ["cancelled"] * 2
    assert [task["enabled"] for task in cli.records("task", "list")] == [False, True]


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("group", ["runs", "env"])
def test_pruning_gives_room_back(cli, group, is_shared):
    if group == "runs":
        add_old_runs(cli, 80_000)
    else:
        add_versions(cli, 14, size=500_000)
    keep_reserve(Home(cli.home))
    with connect(cli.location) if is_shared else nullcontext():
        fill(cli)
        result = cli.run(group, "prune", "--older-than", "0")
        assert (result.exit_code, result.stderr) == (0, "")
        assert shutil.disk_usage(cli.folder).free > 4 * MIB
    assert (cli.home / "reserve").stat().st_size > MIB
    assert cli.result("verify")["status"] == "ok"


def test_with_no_reserve_the_logs_go_first(cli):
    add_old_runs(cli, 10)
    of_a_live_run, _ = add_old_log(cli, 1), add_old_log(cli, 3, size=MIB)
    cli.ok("user", "add", "ann")
    fill(cli)
    cli.refused("disk_full", "runs", "prune", *cli.as_user("ann"))
    assert cli.result("runs", "prune") == {"runs": 10, "logs": 1}
    assert of_a_live_run.exists()
