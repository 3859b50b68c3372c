"""A small file system, with less and less room left."""

import os
import shutil

import pytest

from tests.faults.stages import STAGES
from tests.support.api_clients import InProcess
from tests.support.driver import Driver
from tests.upgrade.fixtures import COPY, contents, restore


def with_room(folder, kib):
    """Fill the file system, but for so much. Returns the filler."""
    room = shutil.disk_usage(folder).free - kib * 1024
    (filler := folder / "filler").write_bytes(bytes(max(room, 0)))
    return filler


def try_with_little_room(journey, stage, folder):
    before, after, _ = journey.rehearse(stage)
    refused = 0
    for kib in (0, 4, 8, 32, 128, 512):
        filler = with_room(folder, kib)
        result = journey.attempt(stage)
        filler.unlink()
        assert result.exit_code == 0 or "error: disk_full: The disk is full" in result.stderr
        refused += result.exit_code
        journey.check(stage, before, after)
        journey.restore()
    return refused


@pytest.mark.parametrize("stage", STAGES)
def test_under_the_home(journey, mount, stage):
    folder = mount(journey.cli.folder / "small", "-t", "tmpfs", "-o", "size=24m", "none")
    journey.cli.move_home(folder / "home")
    writes_there = journey.cli.engine == "sqlite" or stage in ("publish", "set", "rotate")
    assert bool(try_with_little_room(journey, stage, folder)) == writes_there


@pytest.mark.only("postgres")
@pytest.mark.parametrize("stage", ["publish", "apply"])
def test_under_the_server(mount, journey, stage):
    server = journey.cli.server
    folder = mount(server.folder / stage, "-t", "tmpfs", "-o", "size=96m", "none")
    shutil.chown(folder, "nobody")
    os.chmod(folder, 0o700)
    server.sql(f"create tablespace {stage} location '{folder}'")
    server.sql(f"alter database journey set tablespace {stage}")
    assert try_with_little_room(journey, stage, folder)


def test_under_a_store_that_upgrades_itself(mount, tmp_path):
    folder = mount(tmp_path / "small", "-t", "tmpfs", "-o", "size=24m", "none")
    outcomes = set()
    for kib in (*range(0, 1536, 128), 8192):
        cli = restore(Driver(folder / "attempt"))
        before, filler = contents(cli.location), with_room(folder, kib)
        result = cli.run("task", "list")
        filler.unlink()
        assert result.exit_code == 0 or "error: disk_full: The disk is full" in result.stderr
        outcomes.add(result.exit_code)
        assert cli.result("verify")["status"] == "ok"
        assert [path.name for path in cli.home.glob("*store.sqlite.*")] == [COPY]
        assert contents(cli.home / COPY) == before
        shutil.rmtree(cli.folder)
    assert outcomes == {0, 1}


def test_under_a_save_the_file_and_the_record_agree(cli, data, mount):
    folder = mount(cli.folder / "small", "-t", "tmpfs", "-o", "size=24m", "none")
    shutil.copytree(cli.home, folder / "home")
    cli.move_home(folder / "home")
    (file := data / "scripts/a.py").write_text("old")
    saves = "select count(*) from audit_events where operation = 'script.write'"
    statuses = set()
    with InProcess(cli) as client:
        api = client.with_app("tool")
        for kib in (0, 4, 8, 16, 32, 128, 512):
            text, [(count,)] = file.read_text(), cli.sql(saves)
            filler = with_room(folder, kib)
            status = api.call("PUT", "scripts", {"filename": "a.py", "content": str(kib)}).status
            filler.unlink()
            expected = (str(kib), [(count + 1,)]) if status == 200 else (text, [(count,)])
            assert (file.read_text(), cli.sql(saves)) == expected
            statuses.add(status)
    assert statuses == {200, 503}
