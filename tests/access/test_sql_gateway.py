"""ql3_gateway acts as the holder of a token, or not at all."""

import json
from uuid import uuid4

import pytest

from tests.support.sql.changes import add_other_project, ask_tasks, keys
from tests.support.sql.env_steps import edit_environment
from tests.support.sql.pulls import pull
from tests.support.sql.runs import start
from tests.support.sql.tokens import hashed, issue, put_app, set_password, token_row

pytestmark = pytest.mark.only("postgres")

VIEWS = """current_tasks task_history current_triggers trigger_history task_overview run_history
    live_run_counts current_subscriptions subscription_history task_logs run_logs
    token_projects"""
OF_PULLS = """subscription_overview subscription_members attempt_history
    pull_schedule_history stand_in_schedules checkouts
    pull_history pull_change_history script_history pulled_file_history"""
READS = [
    *VIEWS.split(),
    "find_tasks('p', '{1}')",
    "list_runs('p', null, null, null, null, 9)",
    "logs_of_tasks('p', '{1}', 9)",
]
EVENT = f"'{uuid4()}'"


@pytest.fixture(params=["login", "role"])
def become_gateway(db, sealed, request):
    """By a login that has only this role, or by one of the schema's owner that takes it on.

    Either login is also an owner of the Project, which must count for nothing.
    """
    add_other_project(db)
    edit_environment(db, "env.keep")
    ask_tasks(db, "start_tasks")
    start(db)
    put_app(db)
    set_password(db)
    db.run("reset session authorization")
    db.run("create role web login in role ql3_gateway")  # never committed
    login = {"login": "web", "role": db.value("select session_user")}[request.param]
    db.add_subject("owner", login)
    db.ask("bind_role", "owner", project_id="p", bound_subject_id=login, role="owner")

    def become():
        db.log_in(login)
        if request.param == "role":
            db.run("set local role ql3_gateway")

    return become


def test_with_no_token_nothing_is_read_or_changed(db, become_gateway):
    assert all(db.count(read) for read in READS)
    become_gateway()
    for forged in ("", "owner", hashed("token").hex()):
        db.run("select set_config('ql3.token', ?, true)", forged)
        assert [read for read in READS if db.count(read)] == []
        for rule, calls in {
            "token_is_alive": [
                "present_token('')",
                "allowed_fence('p', 'task.read')",
                f"record_refusal({EVENT}, 'task.read', 'p')",
                f"begin_change_set({EVENT}, 'p', 'task.disable', '')",
                f"start_tasks({EVENT}, 'p', '', '{{1}}')",
                f"stop_tasks({EVENT}, 'p', '', '{{1}}')",
                f"stop_run({EVENT}, 'p', 1)",
                f"send_message({EVENT}, 'p', 'title', 'content')",
                f"begin_environment_change({EVENT}, 'p', 'env.edit')",
                f"request_pulls({EVENT}, 'p', 'subscription.start', '{{1}}')",
                f"begin_secret_change({EVENT}, 'p', 'source.set', '1')",
                f"begin_secret_change({EVENT}, 'p', 'source.keep', '1')",
                f"begin_change_set({EVENT}, 'p', 'subscription.keep', '1')",
                f"note_token_read({EVENT}, 'p', 0)",
                f"record_file_change({EVENT}, 'p', 'script.write', 'a.js')",
            ],
            "environment_is_authorized": ["next_edited_version()", "append_environment(1, 'ref')"],
            "write_is_in_open_batch": [
                "put_task('new', 0, 'job', true, '{}', '{}', '[]')",
                "change_task_states('disable', '{1}')",
                "put_subscription(1, 1, null, '{}')",
                "link_task('legacy-cron:1', 'job.js')",
                "put_setting('timezone', 'UTC')",
            ],
            "change_set_seals_open_batch": [f"seal_change_set({EVENT})"],
        }.items():
            for call in calls:
                with db.refuses(rule):
                    db.run(f"select * from {call}")


def test_pulls_are_shown_to_a_token_with_their_scope_alone(db, become_gateway):
    with_the_default = json.dumps([["f/a.js", "s-a", "a", ""]])
    pull(db, "a", subscription_id=1, scripts_json=with_the_default)
    for scopes, shown in (("envs", []), ("subscriptions", OF_PULLS.split())):
        db.run("savepoint scoped")
        db.log_in("admin")
        put_app(db, "app.reset", scopes=scopes)
        become_gateway()
        assert [view for view in OF_PULLS.split() if db.count(view)] == []
        db.run("select issue_token('app', 'client', 'secret', ?)", hashed("token"))
        db.run("select present_token('token')")
        assert [view for view in OF_PULLS.split() if db.count(view)] == shown
        as_a_node = f"begin_change_set({EVENT}, 'p', 'subscription.refresh', '1')"
        assert db.value(f"select outcome from {as_a_node}") != "allowed"
        db.run("rollback to scoped")


def test_a_token_opens_its_own_project_until_it_is_revoked(db, become_gateway):
    (theirs,) = keys(db, "theirs")
    become_gateway()
    db.run("select issue_token('app', 'client', 'secret', ?)", hashed("token"))
    db.run("select present_token('token')")
    assert all(db.count(read) for read in READS)
    assert db.run("select distinct project_id from task_overview") == [("p",)]
    assert db.count("find_tasks('q', '{1}')") == 0
    stopping = "select subject_id, outcome from stop_tasks(?, ?, '', ?)"
    assert db.run(stopping, uuid4(), "p", [theirs]) == [("app/p/tool", "allowed")]
    assert db.run(stopping, uuid4(), "q", [theirs]) == [("app/p/tool", "authorization_unavailable")]
    db.run("select end_session(?)", hashed("token"))
    assert [read for read in READS if db.count(read)] == []
    with db.refuses("token_is_alive"):
        db.run(stopping, uuid4(), "p", [theirs])


def test_a_token_for_files_reads_no_task_and_uses_up_no_version(db, become_gateway):
    db.log_in("admin")
    put_app(db, "app.reset", scopes="scripts")
    become_gateway()
    db.run("select issue_token('app', 'client', 'secret', ?)", hashed("token"))
    db.run("select present_token('token')")
    assert [read for read in READS if db.count(read)] == ["token_projects"]
    assert db.run("select secret_ref from token_projects") == [(None,)]
    db.run(f"select record_file_change({EVENT}, 'p', 'script.write', 'a.js')")
    with db.refuses("environment_is_authorized"):
        db.run("select next_edited_version()")


def test_a_token_is_presented_for_one_transaction_and_only_while_it_lives(db):
    put_app(db)
    issue(db)
    db.insert("tokens", token_row(token_digest=hashed("expired")))
    with db.refuses("token_is_alive"):
        db.call("present_token", token="expired")
    db.call("present_token", token="token")
    assert db.value("select acting_subject()") == "app/p/tool"
    db.run("commit")
    assert db.value("select acting_subject()") == "owner"


def test_the_consoles_views_show_a_users_own_projects_and_nothing_to_an_app(db, become_gateway):
    reads = [
        *"own_settings own_environments own_batches own_password".split(),
        "allowed_operations()",
        "audit_page('p', 1000, 9)",
    ]
    become_gateway()
    assert [read for read in reads if db.count(read)] == []
    db.run("select issue_token('app', 'client', 'secret', ?)", hashed("token"))
    db.run("select present_token('token')")
    assert [read for read in reads if db.count(read)] == ["allowed_operations()"]
    db.run("select issue_token('user', 'operator', 'secret', ?)", hashed("session"))
    db.run("select present_token('session')")
    assert all(db.count(read) for read in reads)
    for view in ("task_overview", "allowed_operations()", "own_settings"):
        assert db.run(f"select distinct project_id from {view}") == [("p",)]
    assert db.count("audit_page('q', 1000, 9)") == 0
