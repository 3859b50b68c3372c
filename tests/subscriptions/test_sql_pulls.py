"""The ledger of pulls, what a pull does to tasks, and who may pull when."""

from uuid import uuid4

import pytest

from tests.support.sql.batches import execution
from tests.support.sql.changes import Change, add_task, ask_tasks, put_setting, set_states
from tests.support.sql.env_steps import dicts
from tests.support.sql.pulls import COMMIT, begin, carry_out, finish, plan, pull, subscribe
from tests.support.sql.runs import start

OTHER = "b" * 40


@pytest.fixture(autouse=True)
def subscribed(db):
    subscribe(db)


def opened(db, subscription_id=5):
    return begin(db, subscription_id), Change(db, "subscription.pull", str(subscription_id))


def test_the_store_decides_what_is_added_retired_restored_and_recognised(db):
    add_task(db, "old", command="f/a.js")
    add_task(db, "mine", command="f/mine.js")
    assert pull(db, "abc") == [("add", "s-b"), ("add", "s-c"), ("recognise", "old")]
    set_states(db, "archive", "s-c")
    assert pull(db, "cd") == [("add", "s-d"), ("archive", "old"), ("archive", "s-b")]
    assert pull(db, "abcd") == [("restore", "old"), ("restore", "s-b")]
    db.run("commit")
    assert db.run("select task_id from current_tasks where archived") == [("s-c",)]
    counts = db.run("select added, retired, restored from pull_history order by pull_no")
    assert (counts, db.count("store_faults")) == ([(2, 0, 0), (1, 2, 0), (0, 0, 2)], 0)


def test_a_subscriptions_switches_go_before_the_settings(db):
    put_setting(db, "pull-adds-tasks", "false")
    assert pull(db, "a") == []
    subscribe(db, 5, 1, adds_tasks=True, archives_tasks=False)
    assert pull(db, "ab") == [("add", "s-a"), ("add", "s-b")]
    assert pull(db, "b") == []


@pytest.mark.parametrize(
    ("names", "changes", "rule"),
    [
        ("ab", {}, "pull_brings_news"),
        ("", {}, "pull_finds_scripts"),
        ("a", {"commit_id": "A" * 40}, "commit_id_is_sha1"),
        ("a", {"attempt_id": 1}, "pull_holds_its_lease"),
        ("a", {"files_json": "[]"}, "path_stays_among_the_scripts"),
        (["../../x"], {}, "path_stays_among_the_scripts"),
        ("a", {"files_json": '[["f/a.js", "1"], ["/etc/x", "1"]]'}, "path_stays_among_the_scripts"),
        (range(20_001), {}, "pull_scripts_within_limit"),
    ],
)
def test_a_pulls_rules(db, names, changes, rule):
    pull(db, "ab")
    attempt_id, _ = opened(db)
    with db.refuses(rule):
        plan(db, names=names, **{"attempt_id": attempt_id} | changes)


@pytest.mark.parametrize("options", [{"needs_review": True}, {"is_held": True}])
def test_only_the_pinned_commit_is_taken(db, options):
    subscribe(db, 5, 1, needs_review="needs_review" in options)
    begin(db)
    finish(db, "waiting")
    subscribe(db, 5, 2, pinned_commit=COMMIT, **options)
    attempt_id, _ = opened(db)
    with db.refuses("commit_is_approved"):
        plan(db, attempt_id, "a", OTHER)
    plan(db, attempt_id, "a")


def test_an_open_pull_cannot_list_a_script_twice(db):
    attempt_id, _ = opened(db)
    plan(db, attempt_id, "a")
    unnamed = (
        "UNIQUE constraint failed: subscription_scripts.project_id,"
        " subscription_scripts.subscription_id, subscription_scripts.script"
    )
    with db.refuses(unnamed, postgres="script_is_listed_once"):
        db.run("insert into subscription_scripts select * from subscription_scripts")


def test_a_hold_names_a_commit_and_an_alias_is_unique(db):
    with db.refuses("held_subscription_names_a_commit"):
        subscribe(db, 5, 1, is_held=True)
    subscribe(db, 6, alias="a")
    with db.refuses("subscription_alias_is_unique"):
        subscribe(db, 5, 1, alias="a")


def test_a_pull_is_one_of_its_own_change_set(db):
    subscribe(db, 6)
    attempt_id = begin(db)
    for operation, target in (("subscription.edit", "5"), ("subscription.pull", "6")):
        Change(db, operation, target)
        with db.refuses("write_is_in_open_batch"):
            plan(db, attempt_id, "a")
    change = Change(db, "subscription.pull", "5")
    plan(db, attempt_id, "a")
    with db.refuses("pulls_are_consecutive"):
        plan(db, attempt_id, "ab")
    with db.refuses("write_is_in_open_batch"):  # under an event that a checkpoint may have covered
        db.run("insert into pulled_files values ('p', 5, 'f/mine.js', 'digest', 1)")
    carry_out(db, change)
    change.seal()
    with db.refuses("write_is_in_open_batch"):
        db.run("insert into pulled_files values ('p', 5, 'f/mine.js', 'digest', 0)")
    with db.refuses("write_is_in_open_batch"):
        db.run("insert into pull_changes values (?, 'x', 'add', 'x', null)", change.audit_key)


def test_a_pull_does_what_was_planned_and_no_more(db):
    pull(db, "ab")
    attempt_id, change = opened(db)
    plan(db, attempt_id, "abc")
    if db.engine == "sqlite":
        with db.refuses("pull_is_carried_out"):
            change.seal()
    carry_out(db, change)
    change.put_task("s-a", command="evil.js")
    with db.refuses("pull_is_carried_out"):
        change.seal()


def test_a_node_by_itself_only_pulls_and_keeps_ql_lines(db):
    subscribe(db, 6, alias="ql:a", needs_review=True)
    node = "cronledger/serve"

    def as_node(operation, target):
        return Change(db, operation, target, node if db.engine == "sqlite" else "owner")

    for target, alias, options in (
        ("5", "ql:b", {}),
        ("6", "ql:a", {}),
        ("7", "a", {}),
        ("7", "ql:c", {"gives_default_schedule": False}),
    ):
        with db.refuses("change_fits_its_operation"):
            as_node("subscription.keep", target).put_subscription(
                int(target), int(target != "7"), options, alias=alias
            )
    with db.refuses("pull_is_carried_out"):
        as_node("subscription.refresh", "5").seal()


def test_one_attempt_at_a_time_until_its_lease_ends(db):
    first = begin(db)
    with db.refuses("pull_runs_alone"):
        begin(db, node="b")
    with db.refuses("attempt_has_a_subscription"):
        begin(db, 9)
    db.run("update pull_attempts set lease_until_ms = 1")
    with db.refuses("pull_holds_its_lease"):
        Change(db, "subscription.pull", "5")
        plan(db, first, "a")
    second = begin(db, node="b")
    finish(db, node="a")
    finish(db, node="b")
    assert begin(db, node="c", after_attempt_id=first) == second
    found = db.run("select state, error from pull_attempts order by attempt_id")
    assert found == [("failed", "pull_was_cut_off"), ("pulled", None)]
    with db.refuses("finished_attempt_is_final"):
        db.run("update pull_attempts set state = 'unchanged' where state = 'pulled'")


def test_only_an_attempt_that_ran_has_an_outcome(db):
    row = {"project_id": "p", "subscription_id": 5, "state": "queued"}
    for changes in ({"state": "waiting", "finished_at_ms": 1}, {"commit_id": COMMIT}):
        with db.refuses("attempt_follows_its_states"):
            db.insert("pull_attempts", row | changes)
    db.insert("pull_attempts", row)
    with db.refuses("attempt_follows_its_states"):
        db.run("update pull_attempts set state = 'pulled', finished_at_ms = 1")


def test_a_running_attempt_stays_with_its_node_and_subscription(db):
    begin(db)
    for change in ("node = 'b'", "subscription_id = 6, state = 'pulled', finished_at_ms = 1"):
        with db.refuses("attempt_keeps_its_facts"):
            db.run(f"update pull_attempts set {change}")
    with db.refuses("running_attempt_is_kept"):
        db.run("delete from pull_attempts")


@pytest.mark.parametrize(
    ("state", "error", "rule"),
    [
        ("failed", None, "attempt_fields_match_state"),
        ("odd", None, "attempt_fields_match_state"),
        ("failed", "https://me:pw@host", "attempt_error_is_a_code"),
    ],
)
def test_an_attempts_ending(db, state, error, rule):
    begin(db)
    with db.refuses(rule):
        finish(db, state, error)


@pytest.mark.only("postgres")
def test_a_viewer_cannot_hold_up_a_subscription(db):
    db.run("reset session authorization")
    db.run("create role onlooker login in role ql3_operator")  # never committed
    db.add_subject("owner", "onlooker")
    db.ask("bind_role", "owner", project_id="p", bound_subject_id="onlooker", role="viewer")
    db.log_in("onlooker")
    with db.refuses("pull_is_authorized"):
        db.run("select begin_pull('p', 5, 'a')")


def test_a_run_notes_the_commit_of_its_start(db):
    pull(db, "a")
    ask_tasks(db, "start_tasks", "s-a")
    pull(db, "a", OTHER)
    start(db)
    assert db.run("select commit_id from runs") == [(OTHER,)]
    for other in ("null", "(select commit_id from pulls where pull_no = 1)"):
        with db.refuses("run_keeps_its_facts"):
            db.run(f"update runs set commit_id = {other}")


def test_a_line_that_names_a_script_gets_no_duplicate_and_is_not_retired(db):
    lines = [
        "task 'f/a.js' $X",
        "task -m 5m  f/b.js; date",
        "sleep 9;task ./f/c.js",
        "task f/$X.js",
    ]
    lines += ["task\t/ql/scripts/f/d.js>/dev/null", 'task "f/with space.js" &']
    specs = [execution(kind="shell", command=line) for line in lines]
    specs.append(execution(command="node", args_json='["/ql/data/scripts/f/e.js"]'))
    for number, spec in enumerate(specs):
        add_task(db, f"old{number}", spec_json=spec["spec_json"])
    assert pull(db, [*"abcdef", "with space"]) == [
        ("add", "s-f"),
        *(("recognise", f"old{number}") for number in (0, 1, 4)),
    ]


def test_one_that_comes_back_needs_a_free_alias(db):
    with Change(db, "subscription.remove", "5") as change:
        change.put_subscription(5, 1, alias="a")
    subscribe(db, 6, alias="a")
    with db.refuses("subscription_alias_is_unique"):
        subscribe(db, 5, 2, alias="a")


def test_an_open_pull_enables_no_task_and_renames_no_script(db):
    attempt_id, _ = opened(db)
    plan(db, attempt_id=attempt_id, names="a")
    with db.refuses("pull_change_is_known"):
        db.run(
            "insert into pull_changes select audit_key, 't', 'enable', 'f/a.js', null"
            " from open_batch"
        )
    with db.refuses("scripts_are_kept"):
        db.run("update subscription_scripts set script = '../z'")


@pytest.mark.only("sqlite")
def test_a_pull_that_is_not_sealed_shows_nowhere(db):
    pull(db, "ab")
    before = db.count("pull_change_history")
    attempt_id, _ = opened(db)
    plan(db, attempt_id=attempt_id, names="a")
    assert (db.count("pull_change_history"), db.count("scripts_to_remove")) == (before, 0)


def test_the_overview_has_the_line_of_an_archived_task(db):
    add_task(db, "old", command="f/a.js")
    set_states(db, "archive", "old")
    assert db.run("select line from task_overview") == [("task f/a.js",)]


def test_an_old_approval_does_not_count_when_review_begins(db):
    subscribe(db, 5, 1, pinned_commit=COMMIT)
    (row,) = dicts(db, "subscription_revisions", "revision = 2")
    change = Change(db, "subscription.edit", "5")
    row |= {"revision": 3, "audit_key": change.audit_key, "needs_review": True}
    with db.refuses("review_begins_with_no_approval"):
        db.insert("subscription_revisions", row)
    change.put_subscription(5, 2, {"needs_review": True, "pinned_commit": COMMIT})
    change.seal()
    assert db.run("select needs_review, pinned_commit from subscription_heads") == [(True, None)]


def test_a_new_subscription_gets_the_next_id(db):
    event_id = str(uuid4())
    asked = {"project_id": "p", "operation": "subscription.add"}
    db.call("begin_new_subscription", event_id=event_id, subject_id="admin", **asked)
    assert db.value("select target from audit_events where event_id = ?", event_id) == "6"


def test_a_subscriptions_own_choices_go_before_the_settings(db):
    def rules():
        return db.run("select adds, archives, extensions, time_limit_ms from pull_rules")

    assert rules() == [(True, True, "js,py", 600_000)]
    put_setting(db, "pull-adds-tasks", "false")
    put_setting(db, "pull-extensions", "sh")
    assert rules() == [(False, True, "sh", 600_000)]
    subscribe(db, 5, 1, adds_tasks=True, archives_tasks=False)
    assert rules() == [(True, False, "sh", 600_000)]


def test_a_failed_pull_is_a_problem_until_one_succeeds(db):
    def problems():
        return db.run("select problem, subject, code from project_problems")

    begin(db)
    finish(db, "failed", "branch_unknown", commit_id=None)
    assert problems() == [("pull_failing", "5", "branch_unknown")]
    pull(db, "a")
    assert problems() == []


def test_only_the_commit_that_waits_is_approved(db):
    subscribe(db, 5, 1, needs_review=True)
    with db.refuses("approved_commit_was_waiting"):
        subscribe(db, 5, 2, needs_review=True, pinned_commit=COMMIT)
    for commit in (COMMIT, OTHER):
        begin(db)
        finish(db, "waiting", commit_id=commit)
    with db.refuses("approved_commit_was_waiting"):
        subscribe(db, 5, 2, needs_review=True, pinned_commit=COMMIT)
    subscribe(db, 5, 2, needs_review=True, pinned_commit=OTHER)


def test_a_field_has_a_limit(db):
    subscribe(db, 5, 1, alias="中" * 4096)
    with db.refuses("subscription_field_length_in_range"):
        subscribe(db, 5, 2, alias="中" * 4097)


@pytest.mark.parametrize(
    "forged",
    [
        ("s-a", "archive", "f/a.js"),
        ("s-a", "archive", "f/gone.js"),
        ("s-x", "add", "f/gone.js"),
        ("mine", "recognise", "f/a.js"),
        ("mine", "schedule", "f/a.js"),
    ],
)
def test_a_change_that_the_scripts_do_not_call_for(db, forged):
    add_task(db, "mine", command="g/mine.js")
    pull(db, "a")
    attempt_id, change = opened(db)
    plan(db, attempt_id, "ab")
    with db.refuses("pull_change_fits_its_script"):
        db.run("insert into pull_changes values (?, ?, ?, ?, null)", change.audit_key, *forged)


@pytest.mark.parametrize("commit_id", ["", "see https://host", "A" * 40, "a" * 41, "a" * 39 + "\n"])
def test_an_attempt_ends_with_a_commits_id(db, commit_id):
    begin(db)
    with db.refuses("attempt_commit_is_sha1"):
        finish(db, "waiting", commit_id=commit_id)


@pytest.mark.only("postgres")
def test_another_login_can_only_cut_a_pull_off_and_only_if_it_may_pull(db):
    db.run("reset session authorization")
    for login in ("starts", "pulls"):
        db.run(f"create role {login} login in role ql3_operator")  # never committed
    for login, role in (("starts", "operator"), ("pulls", "admin")):
        db.add_subject("owner", login)
        db.ask("bind_role", "owner", project_id="p", bound_subject_id=login, role=role)
    begin(db)
    cut_off = {"state": "failed", "commit_id": None, "error": "pull_was_cut_off"}
    waiting = {"state": "waiting", "commit_id": COMMIT, "error": None}
    for login, ending in (
        ("starts", waiting),
        ("starts", cut_off),
        ("pulls", waiting),
        ("pulls", cut_off | {"commit_id": COMMIT}),
        ("pulls", cut_off | {"error": "branch_unknown"}),
    ):
        with db.refuses("pull_is_ended_by_its_node"):
            db.call("finish_pull", login, node="a", **ending)

    subscribe(db, 6)
    db.log_in("pulls")
    db.run("select begin_pull('p', 6, 'a')")  # a node of the same name
    db.call("finish_pull", "pulls", node="a", **waiting)
    states = "select state from pull_attempts order by attempt_id"
    assert db.run(states) == [("running",), ("waiting",)]
    db.call("finish_pull", "pulls", node="a", **cut_off)
    assert db.run(states) == [("failed",), ("waiting",)]
