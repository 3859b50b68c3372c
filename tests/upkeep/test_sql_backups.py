"""The schedule of backups, and who makes each."""

import pytest

from tests.support.sql import hooks
from tests.support.sql.backups import SCHEDULE, claim, put_schedule, report
from tests.support.sql.env_steps import decide


def newest_event(db):
    rows = db.run("select audit_key, occurred_at_ms from audit_events order by 1 desc limit 1")
    return dict(zip(("audit_key", "started_at_ms"), rows[0], strict=True))


def test_only_an_owner_sets_it(db):
    assert (put_schedule(db, "admin")[0], db.count("backup_schedules")) == ("denied", 0)
    decide(db, "env.edit")
    row = SCHEDULE | {"revision": 1, "audit_key": newest_event(db)["audit_key"]}
    with db.refuses("backup_schedule_is_authorized"):
        db.insert("backup_schedules", row)
    assert put_schedule(db)[0] == "allowed"
    with db.refuses("backup_schedules_are_consecutive"):
        db.insert("backup_schedules", row | {"revision": 3})


def test_a_schedule_is_whole_or_off(db):
    wrong = [{"keep": 0}, {"keep": 1001}, {"folder": "near"}, {"passphrase_id": "../a passphrase!"}]
    for changes in (*wrong, *({name: None} for name in SCHEDULE)):
        with db.refuses("backup_schedule_is_whole"):
            put_schedule(db, **changes)
    put_schedule(db, **dict.fromkeys(SCHEDULE))
    assert claim(db) is None


def test_one_node_makes_each(db):
    put_schedule(db)
    first = claim(db)
    assert (bool(first), claim(db)) == (True, None)
    report(db, first, "made")
    assert claim(db, after_key=0) is None  # a node that had looked before the first began
    second = claim(db)
    asked = {"operation": "backup.make", "project_id": None, "target": None}
    db.ask("record_decision", "cronledger/serve" if db.engine == "sqlite" else "owner", **asked)
    row = newest_event(db) | {"revision": 1, "state": "running", "lease_until_ms": 1}
    with db.refuses("scheduled_backup_runs_alone"):
        db.insert("backups", row)
    db.run("update backups set lease_until_ms = 1 where audit_key = ?", second)
    assert claim(db)
    report(db, second, "made")  # too late
    errors = db.run("select error from backups order by audit_key")
    assert errors == [(None,), ("backup_was_cut_off",), (None,)]


def test_an_attempt_is_allowed_and_ends_once(db):
    db.ask("begin_backup", "admin")
    with db.refuses("backup_is_authorized"):
        db.insert("backups", newest_event(db) | {"state": "made"})
    db.ask("record_decision", "owner", operation="store.backup", project_id=None, target=None)
    with db.refuses("backup_begins_running"):
        db.insert("backups", newest_event(db) | {"state": "made"})
    db.ask("begin_backup", "owner")
    key = db.value("select audit_key from backups")
    for state, error in (("failed", None), ("made", "why"), ("odd", None)):
        with db.refuses("backup_fields_match_state"):
            report(db, key, state, error)
    with db.refuses("backup_error_is_a_code"):
        report(db, key, "failed", "/a/path")
    with db.refuses("finished_backup_is_final"):
        db.run("update backups set started_at_ms = 1")
    assert db.run("select backup_age_ms from project_health")[0] == (None,)
    report(db, key, "made")
    assert db.value("select backup_age_ms from project_health") >= 0
    with db.refuses("finished_backup_is_final"):
        db.run("update backups set state = 'running'")


def test_a_failure_is_told_once_until_one_is_made(db):
    hooks.put_channel(db, 98)
    put_schedule(db)
    seen = []
    for error in ("disk_full", "io_failed", None, "io_failed"):
        report(db, claim(db), "failed" if error else "made", error)
        problems = db.count(
            "project_problems where problem = 'backup_failing' and project_id = 'p'"
        )
        seen.append((db.count("notifications where kind = 'backup_failed'"), problems))
    assert seen == [(1, 1), (1, 1), (1, 0), (2, 1)]


@pytest.mark.only("postgres")
def test_a_stranger_neither_sees_nor_ends_one(db):
    db.ask("begin_backup", "owner")
    report(db, db.value("select audit_key from backups"), "made", subject_id="admin")
    assert db.value("select state from backups") == "running"
    db.run("reset session authorization")
    db.run("set local role ql3_gateway")
    assert db.count("own_backup_state") == 0
