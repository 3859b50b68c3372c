"""A scheduled run may wait in the queue for a random while."""

import json
from uuid import uuid4

import pytest

from cronledger.model.shell.task_line import parse_typed_command
from cronledger.model.specs import TaskSpec
from tests.support.sql.changes import Change, put_setting
from tests.support.sql.runs import FAR_OFF, admit, fall_due, start, states

YEAR_MS = 365 * 86_400_000


def admit_one(db, line="task x.js", *, next_ms=FAR_OFF, has_hooks=False, **settings):
    """Returns when its delay ends."""
    with Change(db, "task.add") as change:
        spec = TaskSpec(parse_typed_command(line, has_hooks=has_hooks), "skip")
        change.put_task("legacy", spec_json=spec.to_json())
    put_setting(db, "random-delay", str(YEAR_MS))
    for name, value in settings.items():
        put_setting(db, f"random-delay-{name.replace('_', '-')}", value)
    fall_due(db)
    (claim,) = db.run("select task_key, trigger_no, fence from triggers")
    claims = json.dumps([[*claim, next_ms, 1000, 30]])
    admit(db, claims)
    db.call("delay_runs", claims_json=claims)
    return db.value("select delayed_until_ms from runs")


@pytest.mark.parametrize(
    ("line", "options", "waits"),
    [
        ("task x.js", {}, True),
        ("task x.sh | cat", {}, True),
        ("task x.py", {"has_hooks": True}, True),
        ("task x.py", {"extensions": "js,py", "ignored_minutes": "0,3"}, True),
        ("task x.mjs", {"extensions": "js,py"}, False),
        ("task x.js", {"ignored_minutes": "0,30"}, False),
        ("task x.js now", {}, False),
        ("task x.js now | cat", {}, False),
        ("task x.js full", {}, False),
        ("task x.js desi A 1", {}, False),
        ("task node x.js", {}, False),
        ("cat x.js | node", {}, False),
    ],
)
def test_which_runs_wait(db, line, options, waits):
    assert (admit_one(db, line, **options) is not None) == waits


def test_it_takes_no_slot_and_cannot_start_early(db):
    assert 0 < admit_one(db) - db.value("select admitted_at_ms from runs") <= YEAR_MS
    start(db)
    assert (states(db), db.count("run_queue"), db.count("project_problems")) == (["queued"], 0, 0)
    with db.refuses("run_waits_out_its_delay"):
        db.run(
            "update runs set state = 'running', node = 'a', lease_until_ms = 1,"
            " started_at_ms = (select now_ms from clock)"
        )


def test_it_ends_before_the_next_occurrence(db):
    assert admit_one(db, next_ms=5000) == 4000
    start(db)
    assert states(db) == ["running"]


def test_starting_the_task_by_hand_ends_it(db):
    admit_one(db)
    key = db.value("select task_key from tasks")
    keys = {"task_keys": [key]} if db.engine == "postgres" else {"task_keys_json": f"[{key}]"}
    db.call(
        "start_tasks", event_id=str(uuid4()), subject_id="owner", project_id="p", target="x", **keys
    )
    start(db)
    assert states(db) == ["running"]
