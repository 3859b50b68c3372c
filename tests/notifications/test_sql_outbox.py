"""What is worth telling, and the outbox."""

from uuid import uuid4

import pytest

from tests.support.sql.changes import Change, add_other_project, ask_tasks, put_setting
from tests.support.sql.database import NOW
from tests.support.sql.env_steps import edit_environment
from tests.support.sql.hooks import begin, put_channel
from tests.support.sql.runs import request, start, states
from tests.support.sql.tokens import hashed, issue, presenting, put_app

ROW = {"project_id": "p", "channel": "phone", "kind": "test", "queued_at_ms": NOW, "due_at_ms": 0}


@pytest.fixture
def runnable(db, sealed):
    edit_environment(db, "env.keep")


@pytest.fixture
def phone(db, runnable):
    put_channel(db, 11)


def end_a_run(db, state):
    request(db, "owner")
    start(db, "mine")
    ending = {"state": state, "reason": None, "exit_code": 0 if state == "succeeded" else 2}
    db.call("finish_run", run_id=db.value("select max(run_id) from runs"), node="mine", **ending)


def column(db, name):
    return [
        value for (value,) in db.run(f"select {name} from notifications order by notification_id")
    ]


def send(db, subject="operator", **changes):
    message = {"project_id": "p", "title": "CANARY", "content": "CANARY"} | changes
    return db.ask("send_message", subject, **message)


def claim(db, most=9):
    """The ids and the word of a new claim."""
    db.call("claim_notifications", claim=(word := str(uuid4())), most=most)
    found = db.run("select notification_id from notifications where claim = ? order by 1", word)
    return [each for (each,) in found], word


def attempt(db, error=None):
    (which,), word = claim(db)
    db.call("finish_notification", notification_id=which, claim=word, error=error)


def let_time_pass(db):
    db.run("update notifications set due_at_ms = 0 where state = 'queued'")


@pytest.mark.parametrize("state", ["failed", "timed_out", "lost"])
def test_a_failure_and_the_recovery_are_told_once_though_runs_are_pruned(db, phone, state):
    for each in ("succeeded", "cancelled", state, "failed", "cancelled"):
        end_a_run(db, each)
    db.run("delete from runs")
    for each in (state, "succeeded", "succeeded", "failed"):
        end_a_run(db, each)
    assert column(db, "kind") == [f"task_{state}", "task_recovered", "task_failed"]
    assert column(db, "run_id") == [3, 7, 9]


def test_a_run_by_hand_claims_only_its_own_messages_and_each_once(db, phone):
    request(db, "owner")
    start(db, "mine")
    put_setting(db, "script-scopes", "system")
    db.call("issue_run_token", run_id=1, node="mine", token_digest=hashed("token"), sandbox=None)
    send(db)
    for _ in range(3):
        with presenting(db) as subject:
            send(db, subject)

    def claimed(error=None, node="mine", **login):
        db.call("claim_message_of_run", run_id=1, node=node, claim="word", **login)
        found = [
            each
            for (each,) in db.run("select notification_id from notifications where claim = 'word'")
        ]
        for each in found:
            db.call("finish_notification", notification_id=each, claim="word", error=error)
        return found

    assert claimed(node="another") == []
    assert db.engine == "sqlite" or claimed(subject_id="admin") == []
    assert [claimed(), claimed("unreachable"), claimed()] == [[2], [3], []]


def test_each_channel_gets_a_row_and_with_none_nothing_is_kept(db, runnable):
    end_a_run(db, "failed")
    assert send(db) == ("allowed", "permitted")
    db.call("note_conditions", machine="a", disk_is_nearly_full=True)
    assert (db.count("notifications"), db.count("alerts")) == (0, 0)
    put_channel(db, 11)
    put_channel(db, 12, "mail")
    end_a_run(db, "failed")
    assert sorted(column(db, "channel")) == ["mail", "phone"]


def test_a_task_opts_out(db, phone):
    with Change(db, "task.edit") as change:
        change.put_task(labels_json='{"cronledger/no-notify":"true"}')
    end_a_run(db, "failed")
    end_a_run(db, "succeeded")
    assert (states(db), db.count("notifications")) == (["failed", "succeeded"], 0)


def test_a_full_disk_is_told_once_while_it_lasts_on_each_machine(db, phone):
    for machine, is_full in [("a", True), ("b", False), ("a", True), ("a", False), ("a", True)]:
        db.call("note_conditions", machine=machine, disk_is_nearly_full=is_full)
    assert column(db, "kind") == ["disk_nearly_full"] * 2


@pytest.mark.only("postgres")
def test_an_outage_of_vault_is_told_once_while_it_lasts_on_each_machine(db, phone):
    for machine, failure in [("a", "one"), ("b", None), ("a", "two"), ("a", None), ("a", "three")]:
        db.call("note_secrets", machine=machine, failure=failure)
    assert column(db, "detail") == ["one on a", "three on a"]


def test_a_stalled_queue_is_told_once_while_it_lasts(db, phone):
    def note():
        db.call("note_conditions", machine="a", disk_is_nearly_full=False)
        return db.count("alerts")

    ask_tasks(db, "start_tasks")
    assert note() == 0
    db.run("commit")
    db.begin()
    db.run(
        "drop trigger " + ("runs_update_guard" if db.engine == "sqlite" else "update_guard on runs")
    )
    db.run("update runs set admitted_at_ms = admitted_at_ms - 31000")
    assert (note(), note()) == (1, 1)
    start(db)
    assert (note(), column(db, "kind")) == (0, ["queue_stalled"])


def test_a_notice_goes_to_its_project_or_to_all(db, phone):
    for project_id in ("p", "q", None):
        db.call("queue_notice", project_id=project_id, kind="login_locked", detail="x" * 300)
    assert column(db, "detail") == ["x" * 255] * 2


def test_a_claim_is_one_nodes_until_its_lease_ends(db, phone):
    send(db)
    send(db)
    ids, first = claim(db)
    assert (ids, claim(db)[0]) == ([1], [])
    let_time_pass(db)
    assert claim(db)[0] == [2]
    db.call("finish_notification", notification_id=1, claim=first, error=None)
    assert (column(db, "state"), column(db, "error")) == (["queued"] * 2, ["lease_ended", None])


def test_the_pauses_grow_until_it_is_given_up_and_erased(db, phone):
    send(db)
    pauses = []
    for _ in range(7):
        assert column(db, "title") == ["CANARY"]
        let_time_pass(db)
        attempt(db, "http_500")
        assert claim(db)[0] == []
        pauses += column(db, "(due_at_ms - tried_at_ms) / 1000")
    assert pauses == [15, 60, 240, 960, 3840, 15360, 30 * 86400]
    assert column(db, "state") == ["given_up"]
    assert db.run("select name, error from channel_overview") == [("phone", "http_500")]
    for table in ("notifications", "audit_events"):
        assert "CANARY" not in str(db.run(f"select * from {table}"))


def test_a_recovery_waits_for_its_failure_and_other_news_does_not(db, phone):
    end_a_run(db, "failed")
    end_a_run(db, "succeeded")
    send(db)
    attempt(db, "unreachable")
    attempt(db)
    assert (column(db, "state"), claim(db)[0]) == (["queued", "queued", "sent"], [])


def test_only_settled_rows_expire(db, phone):
    for due_at_ms in (0, 2**50, 0):
        db.insert("notifications", ROW | {"due_at_ms": due_at_ms})
    db.run("update notifications set state = 'sent' where notification_id < 3")
    claim(db, most=0)
    assert column(db, "notification_id") == [2, 3]


def test_removing_a_channel_gives_up_what_waits(db, phone):
    send(db)
    begin(db, "channel.remove")
    db.call("put_secret", kind="channel", name="phone", secret_ref=None)
    found = db.run("select state, error, content from notifications")
    assert found == [("given_up", "channel_removed", None)]


def test_a_message_needs_the_scope_and_its_own_project(db, phone):
    add_other_project(db)
    assert send(db, "viewer") == ("denied", "role_lacks_permission")
    for operation, scopes, reason in [
        ("app.add", "crons", "scope_missing"),
        ("app.reset", "system", "permitted"),
    ]:
        put_app(db, operation, scopes=scopes)
        issue(db, token=scopes)
        with presenting(db, scopes) as subject:
            assert send(db, subject)[1] == reason
            assert send(db, subject, project_id="q")[0] != "allowed"
    assert column(db, "detail") == ["app/p/tool"]


@pytest.mark.only("postgres")
def test_the_gateway_sends_as_the_tokens_holder(db, phone):
    put_app(db, scopes="system")
    issue(db)
    db.run("reset session authorization")
    db.run("set local role ql3_gateway")
    db.run("select present_token('token')")
    sent = db.run("select * from send_message(?, 'p', 'title', '')", str(uuid4()))
    assert sent == [("allowed", "permitted", "app/p/tool", 1)]


def test_what_some_recipients_got_is_not_sent_again(db, phone):
    for error in ("partly_delivered", "refused_310000"):
        send(db)
        attempt(db, error)
    assert column(db, "state") == ["given_up", "queued"]


def test_a_message_is_bounded(db, phone):
    for changes in ({"title": "é" * 513}, {"content": "x" * 65537}, {"title": "", "content": ""}):
        with db.refuses("message_length_in_range"):
            send(db, **changes)
    db.run(
        "with recursive counted (n) as (select 1 union all select n + 1 from counted where n < 999)"
        " insert into notifications (project_id, channel, kind, queued_at_ms, due_at_ms)"
        " select 'p', 'phone', 'test', 0, 0 from counted"
    )
    send(db, title="x" * 1024, content="x" * 65536)
    with db.refuses("outbox_has_room"):
        send(db)


def test_the_rules_of_a_row(db, phone):
    for changes, rule in [
        ({"kind": "gossip"}, "notification_kind_is_known"),
        ({"channel": "other"}, "notification_has_a_channel"),
        ({"title": "text"}, "message_is_authorized"),
        ({"state": "sent"}, "notification_begins_queued"),
        ({"facts_json": "[]"}, "notification_facts_are_an_object"),
        ({"error": "json://token"}, "notification_error_is_a_code"),
    ]:
        with db.refuses(rule):
            db.insert("notifications", ROW | changes)
    send(db)
    with db.refuses("notification_fields_match_state"):
        db.run("update notifications set state = 'sent'")
    attempt(db)
    with db.refuses("settled_notification_is_final"):
        db.run("update notifications set state = 'queued'")
    with db.refuses("channel_name_is_well_formed"):
        put_channel(db, 12, "My phone")
    with db.refuses("secret_revision_is_authorized"):
        db.call("put_secret", kind="channel", name="phone", secret_ref=None)


@pytest.mark.parametrize("change", ["title = 'other'", "kind = 'test'", "channel = 'other'"])
def test_a_queued_message_is_not_rewritten(db, phone, change):
    send(db)
    with db.refuses("message_is_authorized"):
        db.run(f"update notifications set {change}")


def test_a_notification_keeps_its_facts_and_stays_until_it_is_settled(db, phone):
    send(db)
    for change in ("detail = 'other'", "facts_json = '{}'", "run_id = 9", "notification_id = 9"):
        with db.refuses("notification_keeps_its_facts"):
            db.run(f"update notifications set {change}")
    with db.refuses("queued_notification_is_kept"):
        db.run("delete from notifications")
    attempt(db)
    db.run("delete from notifications")
    assert db.count("notifications") == 0


def test_the_parts_that_have_arrived_are_kept_until_it_is_settled(db, phone):
    send(db)
    for error, marks, kept in [
        ("http_500", "a", "a"),
        ("timed_out", None, "a"),
        (None, "a b", None),
    ]:
        let_time_pass(db)
        (which,), word = claim(db)
        db.call(
            "finish_notification", notification_id=which, claim=word, error=error, sent_parts=marks
        )
        assert column(db, "sent_parts") == [kept]
