"""What the release wrote, on both engines, after an upgrade."""

import json
import signal

import pytest
from cronledger.model.refusal import Refusal

from cronledger.store.base import Role, Store
from cronledger.store.connect import connect
from tests.conftest import JOB_ROLES
from tests.support.driver import PostgresDriver
from tests.support.panels import edit
from tests.support.server import HASTY, Server, psql
from tests.upgrade.fixtures import (
    FIXTURES,
    RELEASED,
    killed_upgrade,
    pending,
    recorded_outputs,
    restore,
)

CHANGES_WITH_TIME = {"next_at_ms"}


def as_far_as(recorded, found):
    """What was found, without the keys that the release did not have."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        return {
            key: value if key in CHANGES_WITH_TIME else as_far_as(value, found[key])
            for key, value in recorded.items()
            if key in found
        }
    if isinstance(recorded, list) and isinstance(found, list) and len(recorded) == len(found):
        return list(map(as_far_as, recorded, found))
    return found


def test_each_recorded_output_still_holds(upgraded):
    recorded = recorded_outputs(upgraded.engine)
    assert recorded["verify"][0]["status"] == "ok"
    for line, records in recorded.items():
        assert as_far_as(records, upgraded.records(*line.split())) == records, line
    assert upgraded.result("db", "status")["migrations"][RELEASED:] == pending(upgraded.engine)


def test_a_subscription_counts_its_archived_tasks_as_the_release_did(upgraded):
    (found,) = upgraded.records("subscription", "list", "--project", "second")
    assert (found["tasks"], found["live_tasks"]) == (2, 1)


def test_every_task_has_a_number(upgraded):
    """The panel's id if it has one. Its last row, 9, was not adopted, and keeps its id free."""
    upgraded.ok("task", "add", "new", "--command", "true")
    adopted = {"legacy-cron:1": 1, "legacy-cron:4": 4, "legacy-cron:7": 7}
    for project, added in (
        ("default", {"boot": 10, "fails": 11, "new": 12}),
        ("second", {"works": 10}),
    ):
        numbers = upgraded.sql(
            "select task_id, number from tasks left join task_numbers using (task_key)"
            f" where tasks.project_id = '{project}'"
        )
        assert dict(numbers) == adopted | added


def test_daily_work_goes_on(upgraded):
    cli = upgraded
    assert cli.ok("env", "get", "COOKIE") == "first&second\n"
    assert cli.ok("env", "get", "TOKEN", "--project", "second") == "added later\n"
    assert cli.spawn("task", "run", "works", "--project", "second").wait() == 0
    assert [run["id"] for run in cli.records("runs", "list", "--project", "second")] == [5]
    cli.ok("task", "edit", "legacy-cron:1", "--name", "renamed again")
    cli.ok("task", "enable", "legacy-cron:4")
    cli.ok("task", "add", "new", "--command", "true", "--schedule", "@daily")
    assert cli.result("env", "complete")["status"] == "created"
    assert cli.result("verify")["status"] == "ok"


def test_the_panels_later_edits_are_taken(upgraded):
    cli = upgraded
    (name,) = [task["name"] for task in cli.records("task", "list") if task["number"] == 1]
    edit(cli.folder / "panel", "update Crontabs set command = 'task new.js' where id = 1")
    edit(cli.folder / "panel", "delete from Crontabs where id = 7")
    cli.ok("adopt", "panel", "--yes", "--take-edits")
    task = cli.result("task", "show", 1)
    assert (task["name"], task["command"]) == (name, "task new.js")
    verified = json.loads(cli.run("verify", "--source", "panel", "--json").stdout)
    assert (verified["faults"], set(verified["source"]["counts"]["task"])) == (
        [],
        {"equal", "skipped"},
    )


def test_its_published_decisions_replay(upgraded):
    events = upgraded.records("audit")
    for command in (
        "publish default-tasks.decision panel",
        "env plan default-envs.decision panel",
        "env apply",
        "adopt panel --yes --accept-shell --map-subscriptions --project second",
    ):
        assert upgraded.result(*command.split())["status"] == "existing", command
    assert upgraded.records("audit") == events


def carry_out(cli, tasks, envs):
    assert cli.result("publish", tasks, "panel")["tasks"] == 3
    assert cli.result("env", "plan", envs, "panel")["status"] == "created"
    assert cli.result("env", "apply", "--project", "third")["tasks"] == 3
    assert cli.ok("env", "get", "COOKIE", "--project", "third") == "first&second\n"
    assert cli.result("verify")["status"] == "ok"


def test_its_sheets_are_signed_and_published(upgraded):
    upgraded.ok("sign", "third-tasks.sheet", "panel", "-o", "tasks")
    upgraded.ok("env", "sign", "third-envs.sheet", "panel", "-o", "envs")
    carry_out(upgraded, "tasks", "envs")


def test_its_waiting_decisions_are_published_while_they_live(upgraded, monkeypatch):
    """They expired long ago, so each is then judged as of the moment when it was signed."""
    files = ("third-tasks.decision", "third-envs.decision")
    upgraded.refused("decision_expired", "publish", files[0], "panel")
    headers = [(upgraded.folder / name).read_text().partition("\n")[0] for name in files]
    signed_at = (json.loads(header)["issuedAtMs"] for header in headers)
    monkeypatch.setattr(Store, "now_ms", lambda _: next(signed_at))
    carry_out(upgraded, *files)


def test_a_kill_in_the_middle_leaves_the_old_store(old):
    owner = old.as_user("postgres") if old.engine == "postgres" else ("--db", old.location)
    names = pending(old.engine)
    for moment in (("after", names[len(names) // 2]), ("before", "commit")):
        assert killed_upgrade(owner[1], *moment) == -signal.SIGKILL
        assert old.sql("select count(*) from schema_migrations") == [(RELEASED,)]
    assert old.result("db", "migrate", *owner) == {"applied": names}
    assert old.result("db", "status")["status"] == "ready"
    (recorded,) = recorded_outputs(old.engine)["verify"]
    assert as_far_as(recorded, old.result("verify")) == recorded


@pytest.mark.only("postgres")
def test_postgresql_waits_for_its_dba_in_a_cluster_with_the_old_roles(engine, tmp_path):
    with Server(**HASTY) as server:
        server.sql("create role dba login createrole createdb")
        server.sql("create database cron", login="dba")
        psql(server.url("cron", "dba"), (FIXTURES / engine / "roles.sql").read_text())
        server.sql(f"create role first login in role {JOB_ROLES}")
        cli = restore(PostgresDriver(tmp_path, server, "cron"))
        as_dba = cli.as_user("dba")

        for command in ("task list", "db status", "init", "serve", "adopt {}/panel --yes"):
            said = cli.refused("store_needs_migration", *command.format(tmp_path).split())
            assert (pending(engine)[0] in said, "db migrate" in said) == (True, True)
        with pytest.raises(Refusal, match=r"store_needs_migration.*ql3_gateway.*db migrate"):
            connect(cli.location, Role.GATEWAY)
        cli.refused("privilege_missing", "db", "migrate")
        server.sql("alter role dba nocreaterole")
        assert "create role" in cli.refused("privilege_missing", "db", "migrate", *as_dba)
        server.sql("alter role dba createrole")

        assert cli.result("db", "migrate", *as_dba) == {"applied": pending(engine)}
        connect(server.url("cron"), Role.GATEWAY).close()
        assert cli.result("db", "status")["status"] == "ready"
        assert cli.result("verify")["status"] == "ok"
