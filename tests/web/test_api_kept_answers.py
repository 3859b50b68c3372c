"""A list that is kept is never stale, and nobody gets it who could not have had it built."""

import sqlite3
from collections import defaultdict
from contextlib import closing

from cronledger.model.resources import engine_queries
from cronledger.store.connect import connect
from cronledger.store.kept_answer import MOST_BYTES, kept_answer
from cronledger.store.sqlite import SCHEMA_FILE
from tests.web.test_api_access import token_of_a_run


def polled(client, path, **query):
    """The third answer is a kept one, even if the first was audited."""
    answers = [client.ok("GET", path, **query) for _ in range(3)]
    assert answers[0] == answers[1] == answers[2]
    return answers[0]["data"] if path == "crons" else answers[0]


def test_the_tasks_follow_every_change(cli, api):
    def shown(key, client=api, **query):
        return [task[key] for task in polled(client, "crons", **query)]

    number = api.add_task("true", name="a")
    assert shown("name") == ["a"]
    api.ok("PUT", "crons/disable", [number])
    assert shown("isDisabled") == [1]
    cli.ok("task", "edit", str(number), "--name", "b")
    assert (shown("name"), shown("name", searchValue="other")) == (["b"], [])
    _, end = token_of_a_run(cli, api)
    assert shown("status") == [0, 1]
    end()
    assert shown("status") == [1, 1]
    cli.ok("setting", "set", "timezone", "Asia/Kolkata")
    assert all("+0530" in each for each in shown("timestamp"))
    cli.ok("project", "create", "other")
    other, narrow = (
        api.with_app("theirs", ["crons"], "--project", "other"),
        api.with_app("narrow", ["logs"]),
    )
    assert (len(shown("id")), shown("id", other), len(shown("id"))) == (2, [], 2)
    assert narrow.call("GET", "crons").refusal == "scope_missing"
    polled(api, "crons")
    cli.ok("app", "remove", "tool")
    assert api.call("GET", "crons").refusal == "token_is_alive"


def test_the_envs_follow_every_change_and_each_reader_is_audited(cli, api):
    def values(client):
        return [env["value"] for env in polled(client, "envs")]

    api.add_envs(("A", "a"), ("B", "b"))
    second, blind = api.with_app("second"), api.with_app("blind", ["envs-write"])
    narrow = api.with_app("narrow", ["envs"], "--variable", "B")
    assert (values(api), values(second), values(narrow)) == (["a", "b"], ["a", "b"], ["b"])
    readers = [
        event["subject"] for event in cli.records("audit") if event["operation"] == "env.read"
    ]
    assert readers == [f"app/default/{name}" for name in ("tool", "second", "narrow")]
    assert values(api) == ["a", "b"]
    assert not {"a", "b"} & set(values(blind))
    cli.ok("env", "set", "C", input="c")
    assert values(api) == ["a", "b", "c"]
    cli.ok("setting", "set", "timezone", "Asia/Kolkata")
    assert "+0530" in polled(api, "envs")[0]["timestamp"]
    cli.ok("app", "remove", "tool")
    assert api.call("GET", "envs").refusal == "token_is_alive"


def test_only_small_answers_are_kept(cli):
    cli.ok("task", "list")
    with connect(cli.location) as store:
        # On PostgreSQL a write in another database ends the keeping too, so it has several tries.
        assert any(
            kept_answer(store, tried, lambda: b"1") == kept_answer(store, tried, lambda: b"2")
            for tried in range(200)
        )
        kept_answer(store, "large", lambda: bytes(MOST_BYTES + 1))
        assert not store.kept_answers


def test_the_list_of_tasks_does_not_read_the_clock():
    """Time passes without a write, so a kept list that depended on it would go stale."""

    def reads_the_clock(query):
        used = set()

        def note(_action, table, _column, _database, view):
            used.update((table, view))
            return sqlite3.SQLITE_OK

        connection.set_authorizer(note)
        (statement,) = engine_queries("sqlite")[query]
        connection.execute(f"explain {statement}", defaultdict(int))
        return "clock" in used

    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(SCHEMA_FILE.read_text("utf-8"))
        assert reads_the_clock("now")
        for query in ("tasks", "tasks_of_sandbox", "own_holder", "project_timezone"):
            assert not reads_the_clock(query), query
