"""The trail tells what was written, started and stopped, and an index answers each search of it."""

import json
import re
from datetime import datetime

import pytest

from cronledger.model.resources import engine_queries
from tests.docs.test_postgres_guide import blocks
from tests.support.sql import hooks, script_versions
from tests.support.sql.changes import (
    Change,
    add_other_project,
    add_task,
    ask_tasks,
    keys,
    limit_refusals,
    put_setting,
)
from tests.support.sql.grants import put_grants, variable
from tests.support.sql.libraries import put_libraries
from tests.support.sql.pulls import subscribe
from tests.support.sql.runs import finish, start
from tests.support.sql.tokens import hashed, presenting, put_app

# SQLite's plans name a table by its alias.
WHOLE_READS = (
    r"Seq Scan|outer USE TEMP B-TREE"
    r"|SCAN (audit_events|event|earlier|origin|act|parent|noted|task\w*|\w+_revisions|run_acts)\b"
)
TASKS = ("nightly", "payroll", "other")


@pytest.fixture
def tasks(db):
    """Numbered from 1, and each named as its id in capitals."""
    for task_id in TASKS:
        add_task(db, task_id, name=task_id.upper())


def newest(db, columns="target, claimed_target, touched"):
    return db.run(f"select {columns} from audit_trail order by audit_key desc limit 1")[0]


def tasks_of_newest(db):
    found = "select task_id from task_events where audit_key = ?"
    return {task_id for (task_id,) in db.run(found, *newest(db, "audit_key"))}


def operations_of(db, task_id):
    found = db.run(
        "select operation from audit_trail"
        " where audit_key in (select audit_key from task_events where task_id = ?)"
        " order by audit_key",
        task_id,
    )
    return [operation for (operation,) in found]


def test_an_event_reads_as_what_it_wrote_and_not_as_what_it_claimed(db, tasks):
    with Change(db, "task.disable", "nightly") as change:
        change.set_states("disable", "payroll")
    assert newest(db) == ("payroll", "nightly", "PAYROLL")
    assert tasks_of_newest(db) == {"payroll"}
    with Change(db, "setting.set", "timezone"):
        db.call("put_setting", name="script-scopes", value="envs")
    assert newest(db) == ("script-scopes", "timezone", "script-scopes")
    with Change(db, "setting.set", "2 settings"):
        db.call("put_setting", name="timezone", value="UTC")
        db.call("put_setting", name="script-scopes", value="crons")
    assert newest(db, "target, touched_count") == ("script-scopes, timezone", 2)
    instant, instant_ms = newest(db, "occurred_at, occurred_at_ms")
    assert round(datetime.fromisoformat(str(instant)).timestamp() * 1000) == instant_ms


def test_each_kind_of_row_has_its_name(db):
    assert db.count("audit_trail where touched = 'viewer: viewer'") == 1
    subscribe(db, alias="acme")
    assert newest(db) == ("5", "5", "acme")
    put_app(db)
    assert newest(db) == ("tool", "tool", "tool")
    holder = "subscription/5"
    put_grants(db, variable("A", holder=holder), [holder, "read", "/srv", True, None])
    assert newest(db, "touched") == (f"{holder}: read /srv, {holder}: variable",)
    hooks.begin(db)
    hooks.put_hook(db, 1)
    assert newest(db) == ("config.sh", None, "config.sh")
    put_libraries(db, *(f"lib{number}" for number in range(12)))
    names, count = newest(db, "touched, touched_count")
    assert (names.count("lib"), count) == (10, 12)
    script_versions.begin(db)
    script_versions.put_version(db, 1)
    assert newest(db, "touched") == ("a.py",)
    ids = {"subscription_ids": [5, 6]} if db.engine == "postgres" else {"ids_json": "[5, 6]"}
    db.ask("request_pulls", "operator", project_id="p", operation="subscription.start", **ids)
    assert newest(db, "target") == ("5, 6",)


def test_a_large_change_names_ten_and_counts_the_rest(db):
    with Change(db, "task.add") as change:
        for number in range(12):
            change.put_task(f"task-{number}")
    assert newest(db, "target") == (", ".join(["job"] * 10) + " (+2)",)


def test_starts_and_stops_keep_their_tasks_when_merged_or_pruned(db, tasks):
    add_other_project(db)
    ask_tasks(db, "start_tasks", "payroll", "theirs")
    assert newest(db) == ("payroll", "several", "PAYROLL")
    ask_tasks(db, "start_tasks", "nightly", "payroll")  # one of them is waiting already
    assert (newest(db, "target"), db.count("runs")) == (("NIGHTLY, PAYROLL",), 2)
    start(db)
    db.ask("stop_run", "operator", project_id="p", run_id=1)
    assert newest(db) == ("1", "1", "PAYROLL")
    ask_tasks(db, "stop_tasks", *TASKS)
    assert newest(db, "target") == ("NIGHTLY, PAYROLL",)
    for run_id in (1, 2):
        finish(db, run_id)
    ask_tasks(db, "stop_tasks", *TASKS)
    assert newest(db) == (None, "several", None)
    db.run("delete from runs")
    with Change(db, "task.edit") as change:
        change.put_task("payroll", name="renamed")
    assert operations_of(db, "payroll")[1:-1] == [*["task.start"] * 2, "run.stop", "task.stop"]
    assert operations_of(db, "other") == operations_of(db, "theirs") == ["task.add"]
    assert db.count("audit_trail where target = 'NIGHTLY, PAYROLL'") == 2


def test_an_event_notes_only_the_tasks_that_it_is_about(db, tasks):
    def refuses_to_note(task_id, audit_key=None):
        noted = {
            "audit_key": audit_key or newest(db, "audit_key")[0],
            "task_key": keys(db, task_id)[0],
        }
        with db.refuses("event_notes_its_own_tasks"):
            db.insert("event_tasks", noted)

    add_other_project(db)
    ask_tasks(db, "start_tasks", "theirs", subject="owner", project_id="q")
    (earlier,) = newest(db, "audit_key")
    ask_tasks(db, "start_tasks", "payroll")
    refuses_to_note("nightly")  # which has no run
    refuses_to_note("theirs")
    refuses_to_note("payroll", earlier)
    put_setting(db, "timezone", "UTC")
    refuses_to_note("payroll")


def test_a_refused_start_notes_a_few_tasks_and_a_strangers_none(db, tasks):
    limit_refusals(db, 9, most_tasks=2)
    ask_tasks(db, "start_tasks", *TASKS, subject="viewer")
    assert newest(db) == ("NIGHTLY, PAYROLL", "several", None)
    noted = {"audit_key": newest(db, "audit_key")[0], "task_key": keys(db, "other")[0]}
    with db.refuses("event_notes_its_own_tasks"):
        db.insert("event_tasks", noted)
    ask_tasks(db, "stop_tasks", *TASKS, subject="stranger")
    assert (newest(db, "target"), db.count("event_tasks")) == (("several",), 2)


def test_a_refusal_belongs_to_each_task_that_it_names(db, tasks):
    ask_tasks(db, "start_tasks", "other")
    with Change(db, "task.edit") as change:
        change.put_task("payroll", name="pay, weekly")
    for operation, target, meant in (
        ("task.disable", "nightly, 2, OTHER", TASKS),
        ("task.read", "/open/crons/run, 1, 3, +7", ("nightly", "other")),
        ("code.write", "pay, weekly", ("payroll",)),
        ("run.stop", "1", ("other",)),
        ("task.disable", "PAYROLL, night, 12, subscription 1", ()),
        ("subscription.edit", "1", ()),
    ):
        db.ask("record_refusal", "stranger", operation=operation, project_id="p", target=target)
        assert tasks_of_newest(db) == set(meant), target


def test_what_a_script_did_is_among_its_tasks_events(db, tasks):
    put_setting(db, "script-scopes", "crons")
    ask_tasks(db, "start_tasks", "nightly")
    start(db)
    db.call("issue_run_token", run_id=1, node="a", token_digest=hashed("token"))
    with presenting(db) as subject:
        ask_tasks(db, "start_tasks", "payroll", subject=subject)
    finish(db, 1)
    db.run("delete from runs where run_id = 1")
    assert tasks_of_newest(db) == {"nightly", "payroll"}
    if db.engine == "postgres":
        for reader, told in (("viewer", [("NIGHTLY",)]), ("stranger", [])):
            db.log_in(reader)
            assert db.run("select by_task_name from run_actor('run/1/nightly')") == told


@pytest.mark.only("postgres")
def test_the_guides_query(db, tasks):
    query = next(each for each in blocks("postgres.md", "sql") if "audit_trail" in each)
    db.run("reset session authorization; set local role ql3_auditor")
    ((_, *event),) = db.run(query.replace("'default'", "'p'"))
    assert event == ["owner", "task.add", "allowed", "NIGHTLY"]


def plan_of(db, query):
    """Of the very query that the commands run."""
    given = {"project_id": "'p'", "subject_id": "'owner'", "task_id": "'a'", "since_ms": "1"}
    given |= {"until_ms": "2", "by": "'ann'", "subject": "'run/1/a'", "before": "9", "most": "5"}
    given |= {"kind": "null", "unfolded": "null", "utc_offset_ms": "0"}
    (statement,) = engine_queries(db.engine)[query]
    statement = re.sub(r"(?<!:):(\w+)", lambda found: given[found[1]], statement)
    if db.engine == "sqlite":
        steps = db.run(f"explain query plan {statement}")
        return "\n".join(f"{'inner' if parent else 'outer'} {step}" for _, parent, _, step in steps)
    db.run("set local enable_seqscan = off; set local jit = off")
    return json.dumps(db.value(f"explain (format json) {statement}"))


@pytest.mark.parametrize(
    ("query", "indexes"),
    [
        ("audit_trail", "audit_events_by_time"),
        ("audit_trail_of_subject", "audit_events_by_subject"),
        ("audit_page", ""),
        ("run_actor", ""),
        ("audit_trail_of_task", "events_of_task acts_of_task refusals_by_project"),
    ],
)
def test_each_filter_has_an_index(db, query, indexes):
    plan = plan_of(db, query)
    assert [index for index in indexes.split() if index not in plan] == []
    # A page sorts its own few lines.
    assert not re.search(WHOLE_READS, plan.replace("outer USE", "") if "page" in query else plan)
