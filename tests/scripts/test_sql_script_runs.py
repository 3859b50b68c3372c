"""Runs of a script with no task."""

from uuid import uuid4

import pytest

from tests.support.sql.changes import Change
from tests.support.sql.env_steps import decide
from tests.support.sql.script_runs import begin_script_run
from tests.support.sql.script_versions import make_old
from tests.support.sql.tokens import hashed, holders


def claimed(db, node="a", **asked):
    run = begin_script_run(db, **asked)
    db.call("claim_script_run", id=run, node=node)
    return run


def test_only_an_allowed_event_begins_one_and_only_eight_go_at_once(db):
    assert begin_script_run(db, subject="operator") is None
    decide(db, "env.edit")
    with db.refuses("script_run_is_authorized"):
        db.run(
            "insert into script_runs (audit_key, project_id, path, started_at_ms, lease_until_ms)"
            " select audit_key, 'p', 'a.py', 1, 1 from current_authority"
        )
    for _ in range(8):
        begin_script_run(db)
    with db.refuses("script_runs_are_few"):
        begin_script_run(db)
    db.run("update script_runs set lease_until_ms = 1")
    assert set(db.run("select state from script_run_overview")) == {("lost",)}
    begin_script_run(db)


@pytest.mark.parametrize(
    "values",
    [
        "now_ms, lease_until_ms, 'failed', now_ms, null",
        "now_ms, lease_until_ms, 'running', null, 'project'",
        "1, lease_until_ms, 'running', null, null",
        "now_ms, lease_until_ms + 60000, 'running', null, null",
    ],
)
def test_it_cannot_begin_ended_or_at_another_time(db, values):
    decide(db, "script.run")
    with db.refuses("script_run_begins_now"):
        db.run(
            "insert into script_runs (audit_key, project_id, path, started_at_ms, lease_until_ms,"
            " state, finished_at_ms, sandbox)"
            f" select audit_key, 'p', 'a.py', {values} from current_authority, clock, lease"
        )


def test_it_is_kept_until_30_days_after_its_end(db):
    live, lost = begin_script_run(db), begin_script_run(db)
    db.run("update script_runs set lease_until_ms = 1 where audit_key = ?", lost)
    with db.refuses("script_run_is_kept_for_30_days"):
        db.run("delete from script_runs where audit_key = ?", lost)
    make_old(db, 31)
    with db.refuses("script_run_is_kept_for_30_days"):
        db.run("delete from script_runs where audit_key = ?", live)
    newest = begin_script_run(db)
    assert db.run("select audit_key from script_runs order by 1") == [(live,), (newest,)]


def test_it_starts_once_in_its_sandbox_and_ends_once(db):
    with Change(db, "subscription.add", "5") as change:
        change.put_subscription(5, 0, url="https://example.org/acme/daily.git")
    run = begin_script_run(db, "acme_daily/a.py")
    with db.refuses("script_run_starts_in_its_sandbox"):
        db.run("update script_runs set node = 'a'")
    for node in "ab":
        db.call("claim_script_run", id=run, node=node)
    assert db.run("select node, sandbox from script_runs") == [("a", "subscription/5")]
    assert db.run("select subscription_id from script_run_times") == [(5,)]
    with db.refuses("script_run_keeps_its_facts"):
        db.run("update script_runs set sandbox = null")
    with db.refuses("script_run_fields_match_state"):
        db.call("finish_script_run", node="a", state="succeeded", reason=None, exit_code=1)
    with db.refuses("script_run_reason_is_a_code"):
        db.call("finish_script_run", node="a", state="failed", reason="A=1", exit_code=1)
    with db.refuses("time_is_the_databases"):
        db.run("update script_runs set state = 'cancelled', finished_at_ms = 1")
    db.call("finish_script_run", node="a", state="failed", reason=None, exit_code=1)
    with db.refuses("script_run_keeps_its_facts"):
        db.run("update script_runs set exit_code = 2")
    beside = claimed(db, "c", path="acme_daily_mine/a.py")
    assert db.value("select sandbox from script_runs where audit_key = ?", beside) is None


def test_its_token_ends_with_a_stop_or_with_its_starters_role(db):
    stopped, revoked = claimed(db, "a", subject="owner"), claimed(db, "b")
    for node in "ab":
        db.call("issue_run_token", run_id=0, node=node, token_digest=hashed(node), sandbox=None)
    stop = {"project_id": "p", "target": "a.py", "id": stopped}
    assert db.ask("stop_script_run", "operator", **stop)[0] == "denied"
    assert len(holders(db)) == 2
    db.ask("stop_script_run", "admin", **stop)
    assert holders(db) == [f"run/0/{revoked}"]
    db.ask("bind_role", "owner", project_id="p", bound_subject_id="admin", role="operator")
    assert holders(db) == []


@pytest.mark.only("postgres")
def test_it_is_told_to_stop_once_its_starters_login_is_dropped(db):
    login = f"gone_{uuid4().hex}"
    db.run("reset session authorization")
    db.run(f"create role {login} login in role ql3_owner")
    db.add_subject("owner", login)
    db.ask("bind_role", "owner", project_id="p", bound_subject_id=login, role="admin")
    claimed(db, "a", subject=login)
    claimed(db, "b")
    db.run("reset session authorization")
    db.run(f"drop role {login}")
    for node in "ab":
        db.call("renew_script_run", node=node)
    found = db.run("select node, stop_requested from script_runs order by node")
    assert found == [("a", True), ("b", False)]
