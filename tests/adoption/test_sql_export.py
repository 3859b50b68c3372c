"""Who may export a Project or back up the store, and what an export reads."""

import json

import pytest


@pytest.mark.parametrize(
    ("subject", "export", "backup"),
    [
        ("owner", "allowed", "allowed"),
        ("admin", "allowed", "denied"),
        ("operator", "denied", "denied"),
        ("agent", "approval_required", "approval_required"),
    ],
)
def test_each_is_judged_and_audited(db, subject, export, backup):
    events = db.count("audit_events")
    assert db.ask("begin_export", subject, project_id="p")[0] == export
    assert db.ask("begin_backup", subject)[0] == backup
    assert db.count("audit_events") == events + 2


def test_neither_gives_authority(db):
    before = db.run("select audit_key from current_authority")
    db.ask("begin_export", "owner", project_id="p")
    db.ask("begin_backup", "owner")
    assert db.run("select audit_key from current_authority") == before


def test_an_export_reads_each_task_with_its_triggers_and_origin(db, sealed):
    rows = db.run("select number, legacy_id, triggers_json from tasks_to_export")
    assert len(rows) == db.count("tasks") > 0
    assert all(number == legacy_id for number, legacy_id, _ in rows)
    assert sum(len(json.loads(triggers)) for *_, triggers in rows) == db.count("triggers")
