"""backup schedule, and dated files."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from cronledger.model.backup_schedule import next_backup_ms
from tests.support.pasts import round_the_guards
from tests.support.serving import problems, status, stop, wait_for

PASSPHRASE = "correct horse 电池"
HOUR = 3_600_000


def schedule(cli, *options, passphrase=PASSPHRASE):
    return json.loads(cli.ok("backup", "schedule", *options, "--json", input=passphrase))


def states(cli):
    return [state for (state,) in cli.sql("select state from backups order by audit_key")]


@pytest.fixture
def folder(cli):
    (made := cli.folder / "backups").mkdir()
    return made


@pytest.mark.parametrize("words", [("backup",), ("backup", "schedule")])
def test_a_disk_that_is_not_mounted_gets_no_folder(cli, words):
    (mount_point := cli.folder / "usb").mkdir()
    on_the_disk = ("--folder", mount_point / "cron")
    cli.refused("backup_folder_missing", *words, *on_the_disk, input=PASSPHRASE)
    assert (list(mount_point.iterdir()), schedule(cli)["status"]) == ([], "off")
    assert list(cli.home.glob("keyrings/backup-*")) == []


def test_dated_files_push_out_only_this_stores_older_ones(cli, folder):
    words = ("backup", "--folder", folder, "--json")
    first = Path(json.loads(cli.ok(*words, input=PASSPHRASE))["file"])
    prefix = first.name.rpartition("-")[0]
    older, ahead = (folder / f"{prefix}-{year}0101T000000.000Z.backup" for year in (2001, 2999))
    foreign = [folder / "mine.backup", folder / older.name.replace(prefix[-8:], "00000000")]
    for path in (older, ahead, *foreign):
        path.touch()
    done = json.loads(cli.ok(*words, "--keep", 1, input=PASSPHRASE))
    assert set(done["removed"]) == set(map(str, (first, older, ahead)))
    assert set(folder.iterdir()) == {Path(done["file"]), *foreign}
    for wrong in (
        (),
        ("file", "--keep", 1),
        ("file", "--folder", folder),
        ("schedule", "x", "--off"),
    ):
        assert cli.run("backup", *wrong).exit_code == 2


def test_each_change_asks_for_the_passphrase(cli, folder):
    words = ("backup", "schedule")
    assert (schedule(cli)["status"], "none on record" in cli.ok("status")) == ("off", True)
    cli.refused("backup_needs_a_folder", *words, "--keep", 3, input=PASSPHRASE)
    cli.refused("backup_schedule_invalid", *words, "soon", "--folder", folder, input=PASSPHRASE)
    cli.refused("passphrase_invalid", *words, "--folder", folder, input="")
    first = schedule(cli, "--folder", folder)
    assert (first["schedule"], first["keep"]) == ("0 4 * * *", 7)
    cli.refused("passphrase_is_another", *words, "--keep", 3, input="misremembered")
    second = schedule(cli, "every 6 hours", "--new-passphrase", passphrase="another one")
    assert (second["folder"], second["schedule"]) == (str(folder), "every 6 hours")
    assert list(cli.home.glob("keyrings/backup-*")) == [Path(second["passphrase_file"])]
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "admin")
    cli.refused("owner_required", *words, "--off", *cli.as_user("ann"))
    round_the_guards(cli, "audit_events", "update audit_events set occurred_at_ms = 1000")
    assert problems(cli) == ["backup_overdue"]
    assert (schedule(cli, "--off")["status"], problems(cli)) == ("off", [])
    assert list(cli.home.glob("keyrings/backup-*")) == []


@pytest.mark.long
def test_serve_makes_each_once_catches_up_and_tells_of_a_failure(cli, serve, webhook, folder):
    scripts = cli.folder / "scripts"
    scripts.mkdir()
    (scripts / "mine.sh").write_text("mine")
    cli.env["CRONLEDGER_SCRIPTS"] = str(scripts)
    cli.ok("env", "set", "COOKIE", input="HIDDEN")
    cli.ok("notify", "add", "phone", input=webhook.address())
    nodes = [serve() for _ in range(2 if cli.engine == "postgres" else 1)]
    schedule(cli, "every 9 days", "--folder", folder, "--keep", 1)
    wait_for(lambda: "made" in states(cli))
    (first,) = folder.iterdir()
    for node in nodes:
        stop(node)
    assert states(cli) == ["made"]

    round_the_guards(cli, "backups", f"update backups set started_at_ms = {HOUR}")
    assert problems(cli) == ["backup_overdue"]
    folder.rename(cli.folder / "unmounted")
    serve()
    wait_for(lambda: webhook.titles() == ["A backup failed"])
    assert "folder for the backups is not there" in webhook.messages()[0]["content"]
    assert problems(cli) == ["backup_failing"]

    (cli.folder / "unmounted").rename(folder)
    schedule(cli, "--keep", 1)
    wait_for(lambda: states(cli) == ["made", "failed", "made"])
    (second,) = folder.iterdir()
    assert (first != second, problems(cli), status(cli)["backup"]["age_ms"] < HOUR) == (
        True,
        [],
        True,
    )
    new = ("--home", cli.folder / "other", "--scripts", cli.folder / "restored")
    cli.ok("restore", second, *new, input=PASSPHRASE)
    assert (cli.folder / "restored/mine.sh").read_text() == "mine"
    assert cli.ok("env", "get", "COOKIE", *new).strip() == "HIDDEN"
    assert not cli.result("backup", "schedule", *new)["is_running"]


def test_a_killed_backup_is_a_failure_and_leaves_nothing(cli, serve, folder):
    pid_file = cli.folder / "pid"
    cli.change_python(
        "import gzip, os, pathlib, time\n"
        f"gzip.GzipFile.write = lambda *_: (pathlib.Path({str(pid_file)!r})"
        ".write_text(str(os.getpid())), time.sleep(60))"
    )
    schedule(cli, "--folder", folder)
    serve()
    os.kill(int(wait_for(lambda: pid_file.exists() and pid_file.read_text())), signal.SIGKILL)
    assert wait_for(lambda: status(cli)["backup"]["error"]) == "backup_was_cut_off"
    assert (list(folder.iterdir()), list(cli.home.glob(".draft-*"))) == ([], [])


def test_a_disk_with_no_nameless_files_is_cleared_of_dead_drafts(cli, monkeypatch):
    monkeypatch.setattr(os, "O_TMPFILE", os.O_DIRECTORY)  # as such a kernel reads it
    (folder := cli.folder / "stick").mkdir()
    (folder / ".draft-backup-dead").touch()
    (folder / ".draft-of020").write_bytes(b"cronledger/backup@v1\n")
    (folder / ".draft-notes").write_text("mine")
    cli.ok("backup", folder / "saved", input=PASSPHRASE)
    assert sorted(os.listdir(folder)) == [".draft-notes", "saved"]


@pytest.mark.only("postgres")
def test_a_node_without_the_passphrase_leaves_it_to_others_and_then_says_so(cli, serve, folder):
    shutil.move(schedule(cli, "--folder", folder)["passphrase_file"], cli.folder)
    cli.change_python(
        "from cronledger.runtime.node import backups\n"
        "backups._LEFT_TO_OTHERS_SECONDS = backups._LOOK_SECONDS = 0.5"
    )
    serve()
    assert wait_for(lambda: status(cli)["backup"]["error"]) == "backup_passphrase_missing"


@pytest.mark.parametrize(
    ("tried_at_ms", "error", "due_ms"),
    [
        (None, None, 7),
        (5 * HOUR, None, 28 * HOUR),
        (5 * HOUR, "disk_full", 5.5 * HOUR),
        (900 * HOUR, None, 100 * HOUR),  # by a clock that was ahead
    ],
)
def test_when_the_next_is_due(tried_at_ms, error, due_ms):
    state = {"schedule": "0 4 * * *", "timezone": "UTC", "set_at_ms": 7}
    assert (
        next_backup_ms(state | {"tried_at_ms": tried_at_ms, "error": error}, 100 * HOUR) == due_ms
    )


def test_the_console_and_the_metrics_show_its_age(cli, owner, api):
    scraper = api.with_app("prometheus", ["metrics"])
    assert "No backup is on record." in owner.get("/p/default/").text
    assert "backup_age" not in scraper.call("GET", "/metrics").text
    cli.ok("backup", cli.folder / "saved", input=PASSPHRASE)
    round_the_guards(
        cli, "backups", f"update backups set started_at_ms = started_at_ms - {72 * HOUR}"
    )
    assert "3 days ago" in owner.get("/p/default/").text
    assert "3 days ago" in cli.run("status").stdout
    assert 'backup_age_seconds{project="default"} 259' in scraper.call("GET", "/metrics").text
