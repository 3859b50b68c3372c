"""Accounts that a script or an app disables or removes: when that is told, and what ends it."""

import pytest

from tests.support.sql.changes import FIRST, Change, ask_tasks
from tests.support.sql.env_steps import Plan, dicts, edit_environment
from tests.support.sql.hooks import put_channel
from tests.support.sql.losses import change_envs, changed, counted, stop_the_clock, told
from tests.support.sql.runs import finish, start
from tests.support.sql.tokens import hashed, issue, put_app


@pytest.fixture
def tool(db):
    stop_the_clock(db)
    put_app(db, scopes="envs")
    issue(db)


@pytest.fixture
def phone(db, sealed, tool):
    edit_environment(db, "env.keep")
    put_channel(db, 99)


def lost(db):
    ids = db.run("select row_id from account_losses where not is_over order by 1")
    assert counted(db, "accounts_lost", "lost_accounts") == len(ids)
    return [row_id for (row_id,) in ids]


def start_a_script(db, token="run"):
    ask_tasks(db, "start_tasks", FIRST)
    start(db)
    run_id = db.value("select max(run_id) from runs")
    db.call("issue_run_token", run_id=run_id, node="a", token_digest=hashed(token), sandbox=None)
    return run_id


def dismiss(db, subject, row_ids, project_id="p"):
    asked = {"project_id": project_id, "target": None, "row_ids_json": row_ids}
    return db.ask("dismiss_lost_accounts", subject, **asked)[0]


def test_one_run_makes_one_message_when_it_has_ended(db, phone):
    run_id = start_a_script(db)
    change_envs(db, changed(1, "disabled"), token="run")
    assert told(db, 25) == []
    now_ms = db.value("select now_ms from clock")
    own_note = changed(9, "removed", created=now_ms)
    change_envs(db, changed(2, "removed", created=1), own_note, token="run")
    finish(db, run_id)
    assert (told(db), lost(db)) == ([], [1, 2])
    assert told(db, 10) == told(db, 600) == ["job: #1, #2"]
    assert db.run("select kind, run_id from notifications") == [("accounts_lost", run_id)]
    change_envs(db, changed(1, "removed"))
    assert (len(told(db, 60)), lost(db)) == (1, [1, 2])


def test_a_run_that_goes_on_is_told_after_an_hour_unless_it_is_silenced(db, phone):
    run_id = start_a_script(db)
    change_envs(db, changed(1, "disabled"), token="run")
    assert (told(db, 3599), told(db, 1)) == ([], ["job: #1"])
    finish(db, run_id)
    with Change(db, "task.edit") as change:
        change.put_task(labels_json='{"cronledger/no-notify":"true"}')
    start_a_script(db, "next")
    change_envs(db, changed(2, "disabled"), token="next")
    assert (len(told(db, 3600)), lost(db)) == (1, [1, 2])


def test_an_app_is_told_when_it_pauses_and_not_if_the_row_is_back(db, phone):
    change_envs(db, changed(1, "disabled"), changed(2, "removed"), changed(3, "disabled"))
    assert told(db, 59) == []
    change_envs(db, changed(1, "enabled"), changed(5, "added", value="value 2"))
    change_envs(db, changed(4, "disabled"), changed(3, "other"))
    change_envs(db, changed(6, "disabled"), changed(7, "removed"), token=None)
    assert (told(db, 59), told(db, 1)) == ([], ["tool: #3, #4"])
    change_envs(db, changed(3, "enabled"))
    assert db.count("account_losses where told_key is not null") == 2  # for the queued message
    change_envs(db, changed(3, "disabled"))
    assert told(db, 60) == ["tool: #3, #4", "tool: #3"]


def test_a_row_replaces_the_account_that_it_is(db, phone):
    change_envs(
        db,
        changed(1, "disabled", identity="ann", remark="same"),
        changed(2, "removed", identity="bob", remark="same"),
        changed(3, "removed", remark="cy"),
        changed(4, "removed", remark="di"),
        changed(5, "removed", "TOKEN"),
        changed(6, "removed", "TOKEN"),
    )
    for change, left in [
        (changed(10, "added", "OTHER", identity="ann"), [1, 2, 3, 4, 5, 6]),
        (changed(11, "added", identity="eve", remark="eve"), [1, 2, 3, 4, 5, 6]),
        (changed(11, "edited", "TOKEN"), [1, 2, 3, 4, 5, 6]),
        (changed(12, "added", identity="bob", remark="renamed"), [1, 3, 4, 5, 6]),
        (changed(13, "added", remark="di"), [1, 3, 5, 6]),
        (changed(11, "edited", identity="ann"), [3, 5, 6]),
        (changed(14, "added", "TOKEN", value="value 6"), [3, 5]),
        (changed(15, "added", "TOKEN"), [3]),
    ]:
        change_envs(db, change)
        assert lost(db) == left, change
    change_envs(db, changed(17, "added", "TOKEN"), changed(15, "removed", "TOKEN"))
    assert lost(db) == [3]


def test_a_person_ends_it_by_acting_on_the_row_or_dismissing_it(db, phone):
    change_envs(db, *(changed(row_id, "disabled") for row_id in (1, 2, 3, 4)))
    change_envs(db, changed(1, "other"), changed(2, "removed"), token=None)
    db.ask("create_project", "owner", project_id="q")
    assert (dismiss(db, "operator", "[3]"), dismiss(db, "owner", "[3]", "q")) == (
        "denied",
        "allowed",
    )
    assert lost(db) == [3, 4]
    assert (dismiss(db, "admin", "[3]"), lost(db), told(db, 60)) == ("allowed", [4], ["tool: #4"])


def test_a_rollback_ends_it(db, sealed, tool):
    plan = Plan(db).freeze()
    plan.take("env.apply")
    change_envs(db, changed(1, "disabled"))
    assert lost(db) == [1]
    plan.take("env.rollback")
    assert lost(db) == []


def test_a_loss_is_a_programs_change_and_holds_only_digests(db, phone):
    change_envs(db, changed(1, "disabled"))
    (loss,) = dicts(db, "account_losses")
    with db.refuses("loss_is_noted_once"):
        db.insert("account_losses", loss)
    with db.refuses("loss_is_a_disabling_or_a_removal"):
        db.insert("account_losses", loss | {"row_id": 2, "change": "added"})
    for column in (name for name in loss if name.endswith("_digest")):
        for text in ("JD_COOKIE".ljust(32), "abc"):
            with db.refuses("lost_account_is_kept_as_digests"):
                db.insert("account_losses", loss | {"row_id": 2, column: text})
    change_envs(db, token=None)
    for audit_key in (loss["audit_key"], db.value("select audit_key from current_authority")):
        with db.refuses("loss_is_a_programs_change"):
            db.insert("account_losses", loss | {"row_id": 2, "audit_key": audit_key})
    dismiss(db, "admin", "[]")
    with db.refuses("loss_is_a_programs_change"):
        db.call("note_account_changes", changes_json="[]")


def test_a_loss_stays_as_it_is_until_it_is_over_and_then_stays_over(db, phone):
    change_envs(db, changed(1, "disabled"))
    with db.refuses("loss_keeps_its_facts"):
        db.run("update account_losses set audit_key = 1")
    with db.refuses("loss_is_kept_until_it_is_over"):
        db.run("delete from account_losses")
    dismiss(db, "admin", "[1]")
    with db.refuses("loss_keeps_its_facts"):
        db.run("update account_losses set is_over = false")
