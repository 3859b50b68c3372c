"""What the lists and `status` read."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cronledger.model.shell.task_line import format_task_line
from cronledger.model.specs import Invocation, TaskSpec
from cronledger.runs.queue import STATES
from tests.support.sql.changes import (
    FIRST,
    SECOND,
    add_other_project,
    add_task,
    ask_tasks,
    keys,
    put_setting,
    set_states,
)
from tests.support.sql.env_steps import edit_environment
from tests.support.sql.runs import fall_due, start


def problems(db):
    return dict(db.run("select problem, count from project_problems"))


def test_a_task_is_failing_until_it_next_succeeds(db, sealed):
    def overview():
        return db.run("select last_state, failing from task_overview order by task_key")

    edit_environment(db, "env.keep")
    for run_id, (state, exit_code, failing) in enumerate(
        [
            ("cancelled", None, False),
            ("failed", 1, True),
            ("cancelled", None, True),
            ("succeeded", 0, False),
            ("timed_out", None, True),
            ("lost", None, True),
        ],
        1,
    ):
        ask_tasks(db, "start_tasks", FIRST)
        start(db)
        db.call(
            "finish_run", run_id=run_id, node="a", state=state, reason=None, exit_code=exit_code
        )
        assert overview() == [(state, failing), (None, False)]
    ask_tasks(db, "start_tasks", FIRST)
    assert overview()[0] == ("queued", True)


def test_a_projects_problems(db, sealed):
    fall_due(db)
    assert problems(db) == {"tasks_held": 2}
    edit_environment(db, "env.keep")
    assert problems(db) == {"triggers_late": 2}
    fall_due(db, 2**50)
    ask_tasks(db, "start_tasks")
    start(db, most=1)
    assert problems(db) == {}
    db.run("update runs set lease_until_ms = 1 where state = 'running'")
    # No test can wait five minutes, so the guard goes and the queue is made old.
    db.run("commit")
    db.run(
        "drop trigger " + ("runs_update_guard" if db.engine == "sqlite" else "update_guard on runs")
    )
    db.run("update runs set admitted_at_ms = admitted_at_ms - 300001")
    assert problems(db) == {"runs_abandoned": 1, "runs_waiting": 1}


@pytest.mark.only("postgres")
def test_a_login_sees_only_the_projects_that_it_may_read(db, sealed):
    add_other_project(db)
    put_setting(db, "timezone", "UTC")
    edit_environment(db, "env.keep")
    fall_due(db)
    ask_tasks(db, "start_tasks")
    db.add_subject("owner", "ann")
    db.ask("bind_role", "owner", project_id="q", bound_subject_id="ann", role="viewer")
    views = "task_overview project_problems live_run_counts setting_history subscription_history"
    reads = [
        *(f"{view} where project_id = 'p'" for view in views.split()),
        "find_tasks('p', '{1, job, legacy-cron:2}')",
        "list_runs('p', null, null, null, null, 9)",
    ]
    theirs = f"list_runs('q', {keys(db, FIRST)[0]}, null, null, null, 9)"
    db.log_in("ann")
    assert [read for read in [*reads, theirs] if db.count(read)] == []
    db.ask("bind_role", "owner", project_id="p", bound_subject_id="ann", role="viewer")
    db.log_in("ann")
    assert [read for read in reads if not db.count(read)] == []


@pytest.mark.only("postgres")
def test_finding_tasks_and_paging_runs(db, sealed):
    def found(*names):
        return [row[:2] for row in db.call("find_tasks", project_id="p", names=list(names))]

    def page(**filters):
        unset = dict.fromkeys(("task_key", "states", "since_ms", "before_run_id"))
        return [
            run[0] for run in db.call("list_runs", project_id="p", **unset | {"most": 9} | filters)
        ]

    add_other_project(db)
    first, second = keys(db, FIRST, SECOND)
    assert found("2", FIRST, "theirs", "9" * 30) == [(FIRST, first), ("2", second)]
    assert found("job") == [("job", first), ("job", second)]
    edit_environment(db, "env.keep")
    ask_tasks(db, "start_tasks")
    ask_tasks(db, "stop_tasks", FIRST)
    assert (page(), page(most=1), page(before_run_id=2)) == ([2, 1], [2], [1])
    assert (page(task_key=first), page(states=["queued"]), page(since_ms=2**50)) == ([1], [2], [])
    assert (page(has_started=False), page(has_started=True)) == ([2, 1], [])
    assert (page(ended_from_ms=0), page(ended_until_ms=1)) == ([1], [])


def test_a_held_task_cannot_be_asked_for(db, sealed):
    assert db.run("select distinct obstacle from task_overview") == [("task_is_held",)]
    with db.refuses("requested_task_may_run"):
        ask_tasks(db, "start_tasks", FIRST)


def test_a_disabled_task_is_not_failing(db, sealed):
    edit_environment(db, "env.keep")
    ask_tasks(db, "start_tasks")
    start(db)
    for run_id in (1, 2):
        db.call("finish_run", run_id=run_id, node="a", state="failed", reason=None, exit_code=1)
    set_states(db, "disable", FIRST)
    assert db.run("select failing from task_overview order by number") == [(False,), (True,)]


def test_a_project_needs_a_scheduler_while_something_is_armed_or_queued(db, sealed):
    edit_environment(db, "env.keep")
    assert db.count("projects_needing_a_scheduler") == 1
    set_states(db, "disable")
    assert db.count("projects_needing_a_scheduler") == 0
    ask_tasks(db, "start_tasks", FIRST)
    assert db.count("projects_needing_a_scheduler") == 1


def test_every_state_of_a_run_has_one_kind(db):
    kinds = dict(db.run("select state, kind from run_states"))
    assert sorted(kinds) == sorted(STATES)
    assert {state for (state,) in db.run("select * from failed_states")} == {
        "failed",
        "timed_out",
        "lost",
    }


_WORDS = st.text("ab '\"$#~*?[\\\t\n=-签.;", max_size=4)


@given(
    st.builds(
        Invocation,
        st.just("direct"),
        st.tuples(_WORDS, st.sampled_from(["x.js", "x.mjs", ".py", "curl", "x.json"])).map("".join),
        st.lists(_WORDS, max_size=3).map(tuple),
        st.just("plain"),
        st.none(),
        st.none(),
        st.none() | st.sampled_from([1, 1500, 1000, 90_000, 7_200_000, 86_400_000]),
    )
    | st.builds(
        Invocation,
        st.just("direct"),
        st.just("x.js"),
        st.sampled_from([(), ("--region", "north")]),
        st.just("desi"),
        st.just("CK"),
        st.sampled_from(["1-max", "1 3~5"]),
        st.none(),
    )
)
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_the_line_that_is_searched_is_the_one_that_an_export_writes(db, invocation):
    task_id = f"t{db.count('tasks')}"
    add_task(db, task_id, spec_json=TaskSpec(invocation, "skip").to_json())
    line = db.value("select line from task_overview where task_id = ?", task_id)
    assert line == format_task_line(invocation)


@pytest.mark.only("postgres")
def test_a_live_task_wins_over_an_archived_namesake(db, sealed):
    def found(**asked):
        return [row[2] for row in db.call("find_tasks", project_id="p", names=["job"], **asked)]

    set_states(db, "archive", FIRST)
    assert (found(), found(prefers_archived=True)) == (["2"], ["1"])
