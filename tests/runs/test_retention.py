"""`env prune`, `runs prune` in steps, and what a scheduler deletes by itself."""

import os
import shutil
import time
from pathlib import Path

import pytest

from cronledger.keys.home import Home
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.context import NodeContext
from cronledger.runtime.node import stepwise_deletion
from cronledger.runtime.node.disk_reserve import keep_reserve
from cronledger.runtime.node.retention import Retention
from cronledger.store.base import Role
from cronledger.store.connect import connect
from tests.support.driver import Driver
from tests.support.pasts import DAY_MS, add_old_log, add_old_runs, add_versions
from tests.support.serving import add
from tests.upgrade.fixtures import restore

NOW = ("--older-than", "0")


@pytest.fixture(autouse=True)
def short_steps(monkeypatch):
    monkeypatch.setattr(stepwise_deletion, "RUNS_IN_A_STEP", 7)
    monkeypatch.setattr(stepwise_deletion, "SECRETS_IN_A_STEP", 2)


@pytest.fixture
def store(cli):
    """As a scheduler has it."""
    location = cli.location
    if cli.engine == "postgres":
        cli.sql(
            "do $$ begin create role keeper login in role ql3_runtime;"
            " exception when duplicate_object then end $$"
        )
        location = cli.server.url(cli.database, "keeper")
    with connect(location, Role.RUNTIME) as opened:
        yield opened


def retention_of(cli, keep_ms):
    home = Home(cli.home)
    return Retention(
        NodeContext(home, lambda store: SecretStore(store, home), lambda _: None), keep_ms
    )


def finish_round(retention, store):
    assert any(not retention.step(store) for _ in range(100))


def events(cli, operation):
    return cli.sql(
        f"select subject_id, target from audit_events where operation = '{operation}'"
        " order by audit_key"
    )


def envelopes(cli):
    if cli.engine == "sqlite":
        return len(cli.sql("select 1 from secret_envelopes"))
    return len(list(cli.home.glob("secrets/*/*")))


def run_ids(cli):
    return [run_id for (run_id,) in cli.sql("select run_id from runs order by 1")]


def test_pruned_versions_stay_in_the_history_and_cannot_be_restored(cli):
    add_versions(cli, 4)
    assert cli.result("env", "prune") == {"versions": 0, "pruned": []}
    assert events(cli, "env.prune") == []
    assert cli.ok("env", "prune", *NOW) == "Destroyed 3 versions (1, 2, 3).\n"
    assert [target for _, target in events(cli, "env.prune")] == [
        "versions 1 to 2",
        "versions 3 to 3",
    ]
    assert envelopes(cli) == 1
    assert [each["pruned"] for each in cli.records("env", "history")] == [False, True, True, True]
    assert cli.ok("env", "history").count("pruned") == 4
    assert "Version 2 was pruned" in cli.refused("secret_pruned", "env", "restore", 2)
    assert cli.result("env", "get", "COOKIE")["value"] == "3:x"
    add_versions(cli, 1)
    assert cli.result("env", "history", "--limit", 1)["version"] == 5
    old_key = next(key for key in cli.records("keys", "list") if key["keyring"] == "secret")
    cli.ok("keys", "rotate")
    cli.ok("keys", "retire", old_key["id"], "--yes")
    assert cli.result("verify")["status"] == "ok"


def test_env_prune_asks_at_a_terminal_and_destroys_no_more_than_it_named(cli):
    add_versions(cli, 2)
    with cli.at_a_terminal("env", "prune", *NOW) as terminal:
        terminal.until("Destroy 1 version (1), for good?")
        terminal.type("n\n")
        terminal.until("declined")
    assert envelopes(cli) == 2
    with cli.at_a_terminal("env", "prune", *NOW) as terminal:
        terminal.until("for good?")
        add_versions(cli, 1)
        terminal.type("y\n")
    assert [each["pruned"] for each in cli.records("env", "history")] == [False, False, True]


@pytest.mark.only("postgres")
def test_files_that_a_kill_left_go_with_the_next_prune(cli):
    add_versions(cli, 3)
    cli.refused("secret_file_missing", "env", "prune", *NOW, "--secrets", cli.folder / "nowhere")
    shutil.copytree(cli.home / "secrets", cli.folder / "before")
    cli.ok("env", "prune", *NOW)
    shutil.copytree(cli.folder / "before", cli.home / "secrets", dirs_exist_ok=True)
    cli.refused("secret_pruned", "env", "restore", 1)
    assert (cli.result("env", "prune")["versions"], envelopes(cli)) == (0, 1)


@pytest.mark.only("sqlite")
@pytest.mark.parametrize("was_shrinkable", [True, False])
def test_the_file_shrinks(cli, was_shrinkable):
    assert cli.sql("pragma auto_vacuum") == [(2,)]
    if not was_shrinkable:
        with connect(cli.location) as store:
            store.connection.executescript("pragma auto_vacuum = none; vacuum")
    add(cli, "x", "true", "--schedule", "@yearly")
    size = os.path.getsize(cli.location)
    add_versions(cli, 6, size=100_000)
    cli.ok("env", "prune", *NOW)
    assert os.path.getsize(cli.location) < size + 150_000
    add_old_runs(cli, 5000)
    assert cli.spawn("runs", "prune").communicate() == ("Deleted 5,000 runs and 0 logs.\n", "")
    assert os.path.getsize(cli.location) < size + 150_000
    assert cli.result("verify")["status"] == "ok"


def test_an_upgrade_makes_a_store_shrinkable(tmp_path):
    cli = restore(Driver(tmp_path / "released"))
    assert cli.sql("pragma auto_vacuum") == [(0,)]
    cli.ok("task", "list")
    assert cli.sql("pragma auto_vacuum") == [(2,)]


def test_runs_prune_takes_many_steps_under_one_event(cli):
    add(cli, "x", "true", "--schedule", "@yearly")
    add_old_runs(cli, 30)
    cli.sql("update triggers set cursor_ms = 20, due_at_ms = null, fence = fence + 1")
    gone, kept = add_old_log(cli, 20), add_old_log(cli, 21)
    assert cli.result("runs", "prune", "--older-than", "41d") == {"runs": 0, "logs": 0}
    assert cli.result("runs", "prune") == {"runs": 20, "logs": 1}
    assert (run_ids(cli), gone.exists(), kept.exists()) == (list(range(21, 31)), False, True)
    assert len(events(cli, "run.prune")) == 2


def test_retention_keeps_twenty_runs_of_each_task_with_their_logs(cli, store):
    for task_key, count in enumerate((18, 35, 25), start=1):
        add(cli, f"task {task_key}", "true", "--schedule", "@yearly")
        add_old_runs(cli, count, task_key, days_ago=40 if task_key < 3 else 1)
    cli.sql("update triggers set cursor_ms = 13, due_at_ms = null, fence = fence + 1")
    logs = [add_old_log(cli, run_id) for run_id in range(1, 79)]
    retention = retention_of(cli, 30 * DAY_MS)
    finish_round(retention, store)
    kept = [*range(1, 19), *range(32, 79)]
    assert run_ids(cli) == [int(log.name.partition("-")[0]) for log in logs if log.exists()] == kept
    orphan = add_old_log(cli, 19)
    assert not retention.step(store)
    assert orphan.exists()


def test_retention_keeps_twenty_versions_and_then_writes_nothing(cli, store):
    add_versions(cli, 23)
    finish_round(retention_of(cli, DAY_MS), store)
    assert envelopes(cli) == 23
    finish_round(retention_of(cli, 0), store)
    assert envelopes(cli) == 20
    wal = Path(f"{cli.home}/store.sqlite-wal")
    before = wal.read_bytes() if cli.engine == "sqlite" else None
    finish_round(retention_of(cli, 0), store)
    assert [subject for subject, _ in events(cli, "env.expire")] == ["cronledger/serve"] * 2
    if cli.engine == "sqlite":
        assert (wal.read_bytes(), cli.sql("pragma freelist_count")) == (before, [(0,)])


def test_a_chore_that_fails_is_told_once_and_holds_up_no_other(cli, store):
    add_versions(cli, 21)
    add_old_log(cli, 1).with_name("2-2.log").mkdir()
    retention = retention_of(cli, 0)
    with pytest.raises(Refusal, match="io_failed"):
        finish_round(retention, store)
    finish_round(retention, store)
    assert envelopes(cli) == 20


def test_the_reserve_is_real_and_is_made_once(tmp_path):
    keep_reserve(Home(tmp_path / "missing"))
    keep_reserve(Home(tmp_path))
    made = (tmp_path / "reserve").stat()
    assert made.st_blocks * 512 >= made.st_size == 4 * 2**20
    keep_reserve(Home(tmp_path))
    assert (tmp_path / "reserve").stat().st_mtime_ns == made.st_mtime_ns


def test_each_projects_setting_is_its_retention_unless_serve_has_one(cli, store):
    cli.ok("project", "create", "other")
    for task_key, project in enumerate(("default", "other"), start=1):
        add(cli, "job", "true", "--schedule", "@yearly", "--project", project)
        add_old_runs(cli, 21, task_key, days_ago=10)
    cli.sql("update triggers set cursor_ms = 99, due_at_ms = null, fence = fence + 1")
    log = add_old_log(cli, 1)
    os.utime(log, (time.time() - 10 * 86_400,) * 2)
    cli.ok("setting", "set", "log-retention", "7")
    finish_round(retention_of(cli, 30 * DAY_MS), store)
    assert (len(run_ids(cli)), log.exists()) == (42, True)
    finish_round(retention_of(cli, None), store)
    assert (run_ids(cli), log.exists()) == (list(range(2, 43)), False)
