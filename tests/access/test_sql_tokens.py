"""Apps, passwords, and the tokens that they and runs get."""

from uuid import uuid4

import pytest

from tests.support.sql.changes import Change, add_other_project, add_task, ask_tasks, put_setting
from tests.support.sql.env_steps import decide
from tests.support.sql.runs import finish, start
from tests.support.sql.tokens import (
    hashed,
    holders,
    issue,
    note_read,
    presenting,
    put_app,
    set_password,
    token_row,
)

DAY_MS = 86_400_000


def reason(db, operation, project_id="p"):
    """What the policy says to the holder of the token."""
    with presenting(db) as subject:
        asked = {"operation": operation, "project_id": project_id, "target": None}
        return db.ask("record_decision", subject, **asked)[1]


@pytest.mark.parametrize(
    ("operation", "changes", "rule"),
    [
        ("app.add", {}, "app_name_is_unique"),
        ("app.add", {"name": "other"}, "client_id_is_unique"),
        ("app.add", {"project_id": "q"}, "client_id_is_unique"),
        ("app.reset", {"name": "other"}, "app_exists"),
        ("app.add", {"name": "a\nb", "client_id": "c"}, "app_name_is_printable"),
        ("app.add", {"name": "中" * 43, "client_id": "c"}, "app_name_is_printable"),
        ("app.add", {"name": "other", "client_id": None}, "client_id_is_well_formed"),
        ("app.add", {"name": "other", "client_id": "a b"}, "client_id_is_well_formed"),
        ("app.reset", {"client_id": "another"}, "app_keeps_its_client_id"),
        ("app.reset", {"scopes": "crons,all"}, "scopes_are_known"),
        ("app.reset", {"secret_digest": b"secret"}, "credential_digest_is_sha256"),
        ("app.reset", {"secret_digest": None}, "change_fits_its_operation"),
        ("app.remove", {"secret_digest": bytes(32)}, "change_fits_its_operation"),
        ("app.reset", {"token_days": 3651}, "token_lifetime_in_range"),
        ("task.read", {}, "app_is_authorized"),
    ],
)
def test_an_apps_rules(db, operation, changes, rule):
    db.ask("create_project", "owner", project_id="q")
    put_app(db)
    with db.refuses(rule):
        put_app(db, operation, "owner", **changes)


@pytest.mark.parametrize(
    ("table", "write", "rule"),
    [
        ("app_revisions", put_app, "app_is_authorized"),
        ("password_revisions", set_password, "password_is_authorized"),
    ],
)
def test_each_secret_needs_an_allowed_event_of_its_own(db, table, write, rule):
    assert write(db, subject="viewer")[0] == "denied"
    assert db.count(table) == 0
    write(db)
    columns = ", ".join(db.columns(table)).replace("revision", "revision + 1")
    with db.refuses(rule):
        db.run(f"insert into {table} select {columns} from {table}")
    decide(db, "env.edit")
    newest = columns.replace("audit_key", "(select audit_key from current_authority)")
    with db.refuses(rule):
        db.run(f"insert into {table} select {newest} from {table}")


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"user_id": "agent"}, "password_is_a_users"),
        ({"user_id": "nobody"}, "password_is_a_users"),
        ({"secret_digest": b"secret"}, "credential_digest_is_sha256"),
    ],
)
def test_a_passwords_rules(db, changes, rule):
    with db.refuses(rule):
        set_password(db, **changes)


def test_the_owner_of_one_project_cannot_become_a_user_of_another(db):
    db.ask("create_project", "owner", project_id="q")
    db.ask("bind_role", "owner", project_id="q", bound_subject_id="viewer", role="owner")
    with db.refuses("password_is_set_by_its_users_owner"):
        set_password(db, "admin", subject="viewer")
    set_password(db, "viewer", subject="viewer")
    db.ask("bind_role", "owner", project_id="p", bound_subject_id="admin", role=None)
    set_password(db, "admin", subject="viewer")
    assert db.count("password_revisions") == 2


def test_only_the_right_secret_gets_a_token_and_only_digests_are_kept(db):
    put_app(db, secret_digest=hashed("hunter2"))
    set_password(db, secret="hunter3")
    for wrong in [
        ("app", "client", "hunter3"),
        ("app", "client", hashed("hunter2").hex()),
        ("user", "client", "hunter2"),
        ("user", "admin", "hunter3"),
        ("run", None, ""),
    ]:
        issue(db, *wrong)
    assert holders(db) == []
    issue(db, "app", "client", "hunter2", "hunter4")
    issue(db, "user", "operator", "hunter3", "hunter5")
    lives = db.run("select subject_id, expires_at_ms - issued_at_ms from tokens order by 1")
    assert lives == [("app/p/tool", 30 * DAY_MS), ("operator", 7 * DAY_MS)]
    assert "hunter" not in str([db.run(f"select * from {table}") for table in db.tables()])


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"subject_id": "admin"}, "token_fits_its_holder"),
        ({"revision": 2}, "token_fits_its_holder"),
        ({"expires_at_ms": None}, "token_fits_its_holder"),
        ({"expires_at_ms": 2**60}, "token_fits_its_holder"),
        ({"issued_at_ms": 1}, "time_is_the_databases"),
        ({"token_digest": b"token"}, "credential_digest_is_sha256"),
    ],
)
def test_a_tokens_rules(db, changes, rule):
    put_app(db)
    with db.refuses(rule):
        db.insert("tokens", token_row(**changes))


def test_an_expired_token_is_dead_and_is_forgotten(db):
    put_app(db)
    db.insert("tokens", token_row())
    assert holders(db) == []
    issue(db, token="next")
    assert db.run("select token_digest from tokens") == [(hashed("next"),)]


@pytest.mark.parametrize("operations", [["app.reset"], ["app.remove"], ["app.remove", "app.add"]])
def test_a_change_to_an_app_ends_its_tokens(db, operations):
    put_app(db)
    issue(db)
    assert holders(db) == ["app/p/tool"]
    for operation in operations:
        put_app(db, operation)
    assert holders(db) == []


def test_a_users_token_has_the_role_of_the_moment_and_ends_with_the_password(db):
    set_password(db)
    issue(db, "user", "operator")
    assert reason(db, "task.start") == "permitted"
    assert reason(db, "env.read") == "role_lacks_permission"
    db.ask("bind_role", "owner", project_id="p", bound_subject_id="operator", role="viewer")
    assert reason(db, "task.start") == "role_lacks_permission"
    set_password(db, secret="next")
    issue(db, "user", "operator", token="by the old password")
    assert holders(db) == []


def test_an_app_has_its_scopes_in_its_project_and_the_audit_names_it(db):
    add_other_project(db)
    put_app(db)
    issue(db)
    with presenting(db) as app, Change(db, "task.add", subject=app) as change:
        change.put_task("mine")
    assert db.value("select created_by from task_history where task_id = 'mine'") == "app/p/tool"
    for operation in ("env.read", "subscription.pull", "app.add", "role.grant", "setting.set"):
        assert reason(db, operation) == "scope_missing"
    assert reason(db, "task.read", "q") == reason(db, "user.password", None) == "policy_unavailable"
    db.ask("set_project_status", "owner", project_id="p", status="archived")
    assert (reason(db, "task.read"), reason(db, "task.start")) == ("permitted", "project_archived")


@pytest.fixture
def running(db):
    add_task(db, "mine")
    ask_tasks(db, "start_tasks")
    start(db)
    db.call("issue_run_token", run_id=1, node="a", token_digest=hashed("token"))


def test_a_run_has_the_script_scopes_until_it_ends(db, running):
    assert holders(db) == ["run/1/mine"]
    assert (reason(db, "env.read"), reason(db, "task.read")) == ("permitted", "scope_missing")
    put_setting(db, "script-scopes", "crons")
    assert (reason(db, "env.read"), reason(db, "task.read")) == ("scope_missing", "permitted")
    finish(db, 1)
    assert holders(db) == []
    assert db.count("policy_decisions where subject_id = 'run/1/mine'") == 0
    with db.refuses("token_fits_its_holder"):
        db.call("issue_run_token", run_id=1, node="a", token_digest=hashed("late"))


def test_only_its_node_gets_a_runs_token(db, running):
    others = [{"node": "b"}]
    if db.engine == "postgres":
        others.append({"node": "a", "subject_id": "stranger"})
    for other in others:
        with db.refuses("token_fits_its_holder"):
            db.call("issue_run_token", run_id=1, token_digest=hashed("other"), **other)


def test_a_runs_token_sleeps_while_its_lease_has_lapsed(db, running):
    db.run("update runs set lease_until_ms = 1")
    assert holders(db) == []
    issue(db)  # which forgets the dead ones
    db.call("renew_leases", node="a")
    assert holders(db) == ["run/1/mine"]
    finish(db, 1)
    issue(db)
    assert db.count("tokens") == 0


def test_ten_failures_lock_a_login_for_their_address_and_for_ten_minutes(db):
    put_app(db)
    issue(db, login="nobody", secret="wrong")
    for _ in range(10):
        issue(db, secret="wrong", address="a")
    assert db.count("login_failures") == 10
    with db.refuses("login_is_not_locked"):
        issue(db, address="a")
    with db.refuses("address_length_in_range"):
        issue(db, secret="wrong", address="a" * 65)
    issue(db, address="b", token="elsewhere")
    db.run("update login_failures set failed_at_ms = failed_at_ms - 600001")
    issue(db, address="a")
    assert (db.count("live_tokens"), db.count("login_failures")) == (2, 0)


def test_a_token_is_issued_once_and_ends_when_it_was_told_to_at_the_latest(db):
    put_app(db)
    issue(db, expires_by_ms=2**60)
    issue(db)
    issue(db, token="ended", expires_by_ms=1)
    lifetime = "select expires_at_ms - issued_at_ms from tokens where expires_at_ms > 1"
    assert (db.run(lifetime), db.count("live_tokens")) == ([(30 * DAY_MS,)], 1)


def test_a_tokens_first_reading_of_each_version_is_audited(db):
    put_app(db, scopes="envs")
    issue(db)
    for position in (1, 1, 2, 2):
        note_read(db, position)
    reads = "select target from audit_events where operation = 'env.read' order by audit_key"
    assert db.run(reads) == [("position 1",), ("position 2",)]
    for forgery in (
        "update token_reads set position = 3",
        "insert into token_reads select token_digest, 'q', position, audit_key from token_reads",
    ):
        with db.refuses("token_read_is_audited"):
            db.run(forgery)
    unnamed = "UNIQUE constraint failed: token_reads.token_digest, token_reads.project_id"
    with db.refuses(unnamed, postgres="token_read_is_unique"):
        db.run("insert into token_reads select * from token_reads")
    db.run("delete from tokens")
    assert db.count("token_reads") == 0


@pytest.mark.only("sqlite")  # on PostgreSQL the token is presented first: test_gateway.py
def test_a_reading_needs_a_living_token(db):
    reading = {"event_id": str(uuid4()), "project_id": "p", "at_position": 0}
    with db.refuses("token_is_alive"):
        db.call("note_token_read", token_digest=hashed("token"), **reading)


def test_a_reading_that_is_denied_is_audited_each_time(db):
    put_app(db, scopes="crons")
    issue(db)
    note_read(db)
    note_read(db)
    denied = db.value("select count(*) from audit_events where reason = 'scope_missing'")
    assert (denied, db.count("token_reads")) == (2, 0)


def test_a_file_change_is_judged_and_opens_nothing_else(db):
    change = {"project_id": "p", "path": "a.js"}
    assert db.ask("record_file_change", "viewer", operation="script.write", **change)[0] == "denied"
    with db.refuses("change_fits_its_operation"):
        db.ask("record_file_change", "owner", operation="env.edit", **change)
