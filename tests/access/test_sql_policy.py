"""The policy, the audit trail, and the writes that they authorize."""

from uuid import uuid4

import pytest

from tests.support.sql.database import NOW

ALLOWED = ("allowed", "permitted")
LACKS = ("denied", "role_lacks_permission")


def decide(db, subject, operation, project_id="p", target=None):
    return db.ask(
        "record_decision", subject, operation=operation, project_id=project_id, target=target
    )


def bind(db, subject, role, by="owner"):
    return db.ask("bind_role", by, project_id="p", bound_subject_id=subject, role=role)


def newest_event(db):
    return db.value("select max(audit_key) from audit_events")


@pytest.mark.parametrize(
    ("subject", "operation", "verdict"),
    [
        ("viewer", "task.read", ALLOWED),
        ("viewer", "task.adopt", LACKS),
        ("operator", "task.adopt", LACKS),
        ("admin", "task.adopt", ALLOWED),
        ("admin", "role.grant", LACKS),
        ("owner", "role.grant", ALLOWED),
        ("stranger", "task.read", ("denied", "role_missing")),
        ("agent", "task.read", ALLOWED),
        ("agent", "task.adopt", ("approval_required", "agent_needs_approval")),
        ("owner", "task.invent", ("authorization_unavailable", "policy_unavailable")),
    ],
)
def test_the_policy(db, subject, operation, verdict):
    assert decide(db, subject, operation) == verdict


def test_an_unknown_project_has_no_policy(db):
    assert decide(db, "owner", "task.read", "nowhere")[0] == "authorization_unavailable"


def test_the_newest_binding_counts(db):
    bind(db, "admin", None)
    assert decide(db, "admin", "task.read") == ("denied", "role_revoked")
    bind(db, "admin", "viewer")
    assert decide(db, "admin", "task.adopt") == LACKS
    assert db.value("select binding_version from audit_events order by audit_key desc") == 3


def test_an_archived_project_is_read_but_not_written(db):
    assert db.ask("set_project_status", "admin", project_id="p", status="archived") == ALLOWED
    assert decide(db, "owner", "task.adopt") == ("denied", "project_archived")
    assert decide(db, "owner", "task.read") == ALLOWED
    assert db.ask("set_project_status", "admin", project_id="p", status="active") == ALLOWED
    assert db.run("select status, version from projects") == [("active", 3)]


def test_a_refusal_is_a_verdict_and_writes_only_its_event(db):
    tables = ("subjects", "projects", "role_bindings", "audit_events")
    before = [db.count(table) for table in tables]
    assert bind(db, "stranger", "owner", by="admin") == LACKS
    assert db.ask("set_project_status", "viewer", project_id="p", status="archived") == LACKS
    assert db.ask("create_project", "admin", project_id="q") == ("denied", "owner_required")
    assert db.add_subject("agent", "friend")[0] == "approval_required"
    assert [db.count(table) for table in tables] == [*before[:3], before[3] + 4]
    assert db.value("select status from projects") == "active"


def event(db, **changes):
    return {
        "audit_key": newest_event(db) + 1,
        "event_id": str(uuid4()),
        "operation": "task.read",
        "project_id": "p",
        "subject_id": "owner",
        "outcome": "allowed",
        "reason": "permitted",
        "project_version": 1,
        "binding_version": 1,
        "occurred_at_ms": NOW,
    } | changes


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"target": "x" * 256}, "audit_names_are_short"),
        ({"occurred_at_ms": 1}, "time_is_the_databases"),
        ({"operation": "task.invent"}, "audit_states_the_policy_decision"),
        ({"outcome": "denied"}, "audit_states_the_policy_decision"),
        ({"binding_version": 2}, "audit_states_the_policy_decision"),
        ({"project_id": "nowhere"}, "audit_states_the_policy_decision"),
    ],
)
def test_an_event_cannot_be_forged(db, changes, rule):
    decide(db, "owner", "task.read")
    with db.refuses(rule):
        db.insert("audit_events", event(db, **changes))
    db.insert("audit_events", event(db))


@pytest.mark.only("sqlite")
@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"audit_key": 999}, "audit_keys_are_consecutive"),
        ({"event_id": "not-a-uuid"}, "audit_event_id_is_uuid"),
        ({"event_id": f"{uuid4()}\0more"}, "audit_event_id_is_uuid"),
        ({"target": "\0" + "x" * 255}, "audit_names_are_short"),
    ],
)
def test_what_types_do_not_hold_on_sqlite(db, changes, rule):
    with db.refuses(rule):
        db.insert("audit_events", event(db, **changes))


@pytest.mark.only("postgres")
@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"audit_key": 1}, "audit_key_is_unique"),
        ({"subject_id": "admin"}, "audit_subject_is_the_login"),
        ({"transaction_id": "1"}, "time_is_the_databases"),
    ],
)
def test_an_event_is_its_logins_and_its_transactions(db, changes, rule):
    with db.refuses(rule):
        db.insert("audit_events", event(db, **changes))


@pytest.mark.only("postgres")
def test_authority_ends_with_its_transaction(db):
    decide(db, "owner", "role.grant", target="stranger")
    db.run("commit")
    db.begin()
    with db.refuses("binding_is_authorized"):
        db.insert("role_bindings", binding(db))


def test_an_event_id_is_used_once(db):
    used = db.value("select event_id from audit_events")
    with db.refuses("audit_event_id_is_unique"):
        db.insert("audit_events", event(db, event_id=used))


def binding(db, **changes):
    row = {"project_id": "p", "subject_id": "stranger", "version": 1, "state": "active"}
    return row | {"role": "viewer", "audit_key": newest_event(db)} | changes


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"project_id": "nowhere"}, "binding_project_exists"),
        ({"subject_id": "nobody"}, "binding_subject_exists"),
        ({"version": 2}, "binding_versions_are_consecutive"),
        ({"subject_id": "viewer", "version": 2}, "binding_is_authorized"),
        ({"audit_key": 1}, "binding_is_authorized"),
        ({"role": "king"}, "binding_role_is_known"),
        ({"state": "revoked"}, "binding_state_matches_role"),
    ],
)
def test_a_binding_needs_its_own_authority(db, changes, rule):
    decide(db, "owner", "role.grant", target="stranger")
    with db.refuses(rule):
        db.insert("role_bindings", binding(db, **changes))
    db.insert("role_bindings", binding(db))
    with db.refuses("binding_is_authorized"):
        db.insert("role_bindings", binding(db, version=2, role="owner"))


def test_asking_to_create_a_project_gives_no_role_in_one_that_exists(db):
    db.ask("create_project", "owner", project_id="q")
    db.ask("bind_role", "owner", project_id="q", bound_subject_id="stranger", role="owner")
    assert decide(db, "stranger", "project.create", None, "p") == ALLOWED
    with db.refuses("binding_is_authorized"):
        db.insert("role_bindings", binding(db, role="owner"))


def test_a_denied_event_authorizes_nothing(db):
    decide(db, "admin", "role.grant", target="stranger")
    with db.refuses("binding_is_authorized"):
        db.insert("role_bindings", binding(db))


def test_a_project_keeps_a_user_as_owner(db):
    bind(db, "agent", "owner")
    for role in (None, "admin"):
        with db.refuses("project_keeps_an_owner"):
            bind(db, "owner", role)
    bind(db, "admin", "owner")
    assert bind(db, "owner", None) == ALLOWED


def test_only_a_role_can_be_revoked(db):
    with db.refuses("revocation_ends_a_role"):
        bind(db, "stranger", None)


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"project_id": "r"}, "project_is_authorized"),
        ({"status": "archived"}, "project_is_authorized"),
        ({"version": 2}, "project_versions_are_consecutive"),
    ],
)
def test_a_new_project_needs_its_own_authority(db, changes, rule):
    decide(db, "owner", "project.create", None, "q")
    row = {"project_id": "q", "status": "active", "version": 1, "audit_key": newest_event(db)}
    with db.refuses(rule):
        db.insert("projects", row | changes)
    db.insert("projects", row)
    assert db.run("select subject_id, role from role_bindings where project_id = 'q'") == [
        ("owner", "owner")
    ]


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ("status = 'active', version = 2", "project_is_authorized"),
        ("status = 'archived', version = 2, project_id = 'q'", "project_is_authorized"),
        ("status = 'archived', version = 5", "project_versions_are_consecutive"),
        ("status = 'gone', version = 2", "project_status_is_known"),
    ],
)
def test_a_project_changes_only_as_authorized(db, change, rule):
    decide(db, "owner", "project.archive", target="p")
    with db.refuses(rule):
        db.run(f"update projects set {change}, audit_key = ?", newest_event(db))


def test_a_project_version_is_a_change_of_status(db):
    with db.refuses("project_version_changes_status"):
        db.ask("set_project_status", "owner", project_id="p", status="active")


@pytest.mark.parametrize("name", ["", "Upper", "a b", "-a", "项目", "a" * 64])
def test_names_are_plain(db, name):
    with db.refuses("project_id_is_well_formed"):
        db.ask("create_project", "owner", project_id=name)


def test_a_subject_needs_authority(db):
    with db.refuses("subject_is_authorized"):
        db.add_first_user("usurper" if db.engine == "sqlite" else "stranger")
    with db.refuses("subject_id_is_unique"):
        db.add_subject("owner", "viewer")
    with db.refuses("subject_kind_is_known"):
        db.add_subject("owner", "robot", "robot")
    with db.refuses("subject_id_is_well_formed"):
        db.add_subject("owner", "../escape")


def test_the_first_subject_is_a_user(empty):
    credential = {"credential_digest": bytes(32)} if empty.engine == "sqlite" else {}
    empty.begin()
    with empty.refuses("first_subject_is_a_user"):
        empty.insert("subjects", {"subject_id": "first", "kind": "agent"} | credential)


@pytest.mark.only("sqlite")
def test_a_subject_has_a_credential(empty):
    with empty.refuses("credential_digest_is_sha256"):
        empty.call("add_first_user", subject_id="first", credential_digest=b"short")


@pytest.mark.only("postgres")
def test_a_subject_is_a_login(db):
    with db.refuses("subject_is_a_login"):
        db.add_subject("owner", "ql3_admin")
