"""Who may read the audit trail, the ledger and the list of users."""

import pytest

from tests.support.sql.env_steps import decide


def events_seen_by(db, reader):
    query = "select operation, project_id, subject_id from readable_audit_events"
    if db.engine == "sqlite":
        return set(db.run(f"{query} where reader_id = ?", reader))
    db.log_in(reader)
    return set(db.run(query))


@pytest.mark.parametrize("operation", ["audit.read", "ledger.read"])
def test_any_role_reads_the_records_and_no_role_does_not(db, operation):
    assert decide(db, operation, "viewer") == ("allowed", "permitted")
    assert decide(db, operation, "stranger") == ("denied", "role_missing")


def test_only_an_owner_lists_the_users(db):
    query = "select subject_id from policy_decisions where operation = 'user.list'"
    assert db.run(f"{query} and outcome = 'allowed'") == [("owner",)]


def test_a_reader_sees_the_events_of_their_own_projects(db):
    db.ask("create_project", "owner", project_id="second")
    db.ask("bind_role", "owner", project_id="second", bound_subject_id="admin", role="owner")
    db.ask("bind_role", "admin", project_id="second", bound_subject_id="owner", role=None)
    db.ask("record_refusal", "stranger", operation="task.read", project_id="nowhere")
    astray = ("task.read", "nowhere", "stranger")
    assert events_seen_by(db, "stranger") == {astray}
    for reader, projects in (
        ("viewer", {"p"}),
        ("owner", {None, "p", "nowhere"}),
        ("admin", {None, "p", "second", "nowhere"}),
    ):
        assert {project for _, project, _ in events_seen_by(db, reader)} == projects
