"""Each task's pattern, and when the lines that match it are told."""

import pytest

from cronledger.notifications.wording import message_for
from tests.support.sql.batches import canonical
from tests.support.sql.changes import Change, put_setting
from tests.support.sql.database import NOW
from tests.support.sql.env_steps import dicts, edit_environment
from tests.support.sql.hooks import put_channel
from tests.support.sql.runs import request, start, states


@pytest.fixture
def runnable(db, sealed):
    edit_environment(db, "env.keep")


@pytest.fixture
def phone(db, runnable):
    put_channel(db, 11)


def label(db, key, value):
    with Change(db, "task.edit") as change:
        change.put_task(labels_json=canonical({f"cronledger/{key}": value}))


def started(db):
    request(db, "owner")
    start(db, "mine")
    return db.value("select max(run_id) from runs")


def match(db, run_id, letter="a", **changes):
    found = {"digest": letter.encode() * 32, "lines": f"CANARY {letter}"}
    ending = {"run_id": run_id, "node": "mine", "state": "failed", "exit_code": 0}
    db.call("finish_matched_run", **ending | found | changes)


def news_of(db, ending):
    """A letter is a set of lines, which an exit code or a time limit may follow."""
    run_id, (what, _, how) = started(db), ending.partition(" ")
    if len(what) == 1:
        state = "timed_out" if how == "late" else "failed"
        match(db, run_id, what, state=state, exit_code=int(bool(how)))
    else:
        plain = {"state": what, "reason": None, "exit_code": int(what != "succeeded")}
        db.call("finish_run", run_id=run_id, node="mine", **plain)
    query = "select kind from notifications where run_id = ? order by notification_id"
    kinds = " ".join(kind for (kind,) in db.run(query, run_id))
    db.run("delete from runs")  # what was told outlives them
    return kinds


def test_a_set_is_told_when_it_changes_and_hides_no_other_failure(db, phone):
    days = [
        ("succeeded", ""),
        ("a", "output_matched"),
        ("a", ""),
        ("cancelled", ""),
        ("a", ""),
        ("b", "output_matched"),
        ("a", "output_matched"),
        ("succeeded", "task_recovered"),
        ("succeeded", ""),
        ("a", "output_matched"),
        ("failed", "task_failed"),
        ("failed", ""),
        ("a", "output_matched"),  # that failure is over
        ("a", ""),
        ("a error", "output_matched"),
        ("a error", ""),
        ("a late", "task_timed_out"),
        ("a late", ""),
        ("b late", "task_timed_out"),
        ("succeeded", "task_recovered"),
        ("a late", "task_timed_out"),
        ("timed_out", ""),
        ("succeeded", "task_recovered"),
        ("failed", "task_failed"),
    ]
    assert [(ending, news_of(db, ending)) for ending, _ in days] == days
    assert db.count("told_matches") == 0


def test_a_time_limit_and_the_lines_are_one_message(db, phone):
    match(db, started(db), state="timed_out", exit_code=143)
    db.call("claim_notifications", claim="mine", most=9)
    (told,) = dicts(db, "notifications_being_sent")
    assert db.count("notifications") == 1
    assert "passed its time limit, and printed:\nCANARY a\n" in message_for(told).content


def test_what_nobody_heard_is_told_later_to_each_channel(db, runnable):
    assert news_of(db, "a") == ""
    put_channel(db, 11)
    put_channel(db, 12, "mail")
    label(db, "no-notify", "true")
    assert (news_of(db, "a"), db.count("alerts")) == ("", 0)
    label(db, "fail-on", "x")
    assert news_of(db, "a") == "output_matched output_matched"


def test_only_its_node_ends_a_run_and_the_lines_leave_once_sent(db, phone):
    run_id = started(db)
    match(db, run_id, node="other")
    assert (states(db), db.count("told_matches"), db.count("alerts")) == (["running"], 0, 0)
    match(db, run_id)
    match(db, run_id, "b")
    assert db.run("select state, reason, exit_code from runs") == [("failed", "output_matched", 0)]
    assert db.run("select detail, content from notifications") == [("exit code 0", "CANARY a")]
    logged = db.run("select * from notification_log")
    assert (len(logged), "CANARY" in str(logged)) == (1, False)
    db.call("claim_notifications", claim="mine", most=1)
    which = db.value("select notification_id from notifications")
    db.call("finish_notification", notification_id=which, claim="mine", error=None)
    assert [each for each in db.tables() if "CANARY" in str(db.run(f"select * from {each}"))] == []


def test_a_matched_ending_has_its_form(db, phone):
    run_id = started(db)
    for rule, name, values in [
        ("matched_run_has_failed", "state", ["succeeded", "cancelled", None]),
        ("matched_run_has_failed", "exit_code", [None]),
        ("matched_lines_in_range", "lines", ["", "失" * 1366, None]),
        ("match_digest_is_sha256", "digest", [bytes(31), None]),
    ]:
        for value in values:
            with db.refuses(rule):
                match(db, run_id, **{name: value})
    with db.refuses("exit_code_matches_state"):
        db.call("finish_run", run_id=run_id, node="mine", state="failed", reason=None, exit_code=0)
    told = {"task_key": 1, "run_id": 1, "digest": bytes(32), "has_error": False}
    with db.refuses("match_digest_is_sha256"):
        db.insert("told_matches", told | {"digest": b""})
    match(db, run_id, lines="x" * 4096)
    with db.refuses("task_has_one_told_match"):
        db.insert("told_matches", told)


def test_no_other_text_passes_for_matching_lines(db, phone):
    plain = started(db)
    db.call("finish_run", run_id=plain, node="mine", state="failed", reason=None, exit_code=1)
    match(db, matched := started(db))
    row = {"project_id": "p", "channel": "phone", "kind": "output_matched", "task_key": 1}
    row |= {"run_id": matched, "content": "x", "queued_at_ms": NOW, "due_at_ms": 0}
    for changes in ({"run_id": plain}, {"task_key": 2}, {"kind": "message"}, {"title": "x"}):
        with db.refuses("message_is_authorized"):
            db.insert("notifications", row | changes)


def test_a_tasks_pattern_takes_the_place_of_the_projects(db, runnable):
    def pattern():
        query = "select pattern from task_patterns join tasks using (task_key, revision)"
        return db.value(f"{query} where task_key = 1")

    assert pattern() is None
    for where, value, expected in [
        ("project", "失" * 1000, "失" * 1000),
        ("project", "off", None),
        ("task", r'"\d"', r'"\d"'),
        ("project", "x", r'"\d"'),
        ("task", "off", None),
    ]:
        label(db, "fail-on", value) if where == "task" else put_setting(db, "fail-on", value)
        assert pattern() == expected


def test_a_pattern_is_one_short_line(db, runnable):
    for value in ("", "a\nb", "a\x1b", "\x85", "x" * 1001, "失" * 2000):
        with db.refuses("pattern_is_one_short_line"):
            label(db, "fail-on", value)
        with db.refuses("pattern_is_one_short_line"):
            put_setting(db, "fail-on", value)
