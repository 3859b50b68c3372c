"""A Project's list of libraries, the order of the usual ones, and those that runs lack."""

import pytest

from cronledger.scripts.libraries.names import Library
from tests.support.sql.changes import add_task, put_setting
from tests.support.sql.env_steps import decide
from tests.support.sql.libraries import order_libraries, put_libraries


def listed(db):
    return db.run("select name, revision from current_libraries order by name")


def test_many_are_added_and_removed_under_one_event(db):
    events = db.count("audit_events")
    put_libraries(db, "a", "b", "c", "a")
    put_libraries(db, "a", "b", operation="library.remove")
    put_libraries(db, "b", "c")
    assert listed(db) == [("b", 3), ("c", 1)]
    assert (db.count("audit_events") - events, db.count("library_history")) == (3, 6)


@pytest.mark.parametrize(
    ("name", "changes", "rule"),
    [
        ("a", {"kind": "ruby"}, "library_kind_is_known"),
        ("a b", {}, "library_name_is_one_word"),
        ("a\n", {}, "library_name_is_one_word"),
        ("a\u3000b", {}, "library_name_is_one_word"),
        ("-g", {}, "library_name_is_no_option"),
        ("", {}, "library_name_length_in_range"),
        ("a" * 513, {}, "library_name_length_in_range"),
        ("git+https://ann:pw@host.invalid/a", {}, "library_name_has_no_credentials"),
        ("https://git@pw@host.invalid/a", {}, "library_name_has_no_credentials"),
        ("https://a.invalid/https://token@b.invalid", {}, "library_name_has_no_credentials"),
        ("https://host.invalid/a.tgz?token=1", {}, "library_name_has_no_credentials"),
        ("a", {"operation": "library.remove"}, "library_is_listed"),
        ("a", {"operation": "library.install"}, "library_is_authorized"),
    ],
)
def test_a_refused_library_takes_the_others_along(db, name, changes, rule):
    with db.refuses(rule):
        put_libraries(db, "fine", name, **changes)
    assert listed(db) == []


def test_versions_scopes_and_plain_urls_are_names(db):
    urls = ("git+ssh://git@host.invalid/a@v1", "https://host.invalid/@a/b.tgz")
    put_libraries(db, "@a/b@^1", "a[b]>=2,<3", "a" * 512, *urls)
    assert len(listed(db)) == 5


@pytest.mark.parametrize(
    ("operation", "changes", "rule"),
    [
        ("library.add", {"revision": 3}, "library_revisions_are_consecutive"),
        ("library.add", {}, "library_is_unique"),
        ("library.add", {"name": "a@2", "revision": 1}, "library_is_listed_once"),
        ("library.add", {"is_listed": False}, "change_fits_its_operation"),
        ("library.remove", {}, "change_fits_its_operation"),
        ("library.add", {"project_id": "q", "revision": 1}, "library_is_authorized"),
        ("library.add", {"name": "b", "revision": 1, "audit_key": 1}, "library_is_authorized"),
        ("env.edit", {"name": "b", "revision": 1}, "library_is_authorized"),
    ],
)
def test_the_table_guards_itself(db, operation, changes, rule):
    put_libraries(db, "a")
    decide(db, operation)
    row = {"project_id": "p", "kind": "node", "name": "a", "revision": 2, "is_listed": True}
    row["audit_key"] = db.value("select audit_key from current_authority")
    with db.refuses(rule):
        db.insert("library_revisions", row | changes)


def test_a_viewer_neither_adds_nor_installs(db):
    assert put_libraries(db, "a", subject="viewer")[0] == "denied"
    assert db.count("library_revisions") == 0
    assert db.ask("begin_library_install", "viewer", project_id="p")[0] == "denied"
    assert db.ask("begin_library_install", "admin", project_id="p")[0] == "allowed"


@pytest.mark.only("postgres")
def test_a_stranger_sees_no_list(db):
    put_libraries(db, "a")
    for login, seen in (("owner", 1), ("ann", 0)):
        db.log_in(login)
        assert (db.count("current_libraries"), db.count("library_history")) == (seen, seen)


def names(db, view="current_libraries"):
    return {name for (name,) in db.run(f"select name from {view}")}


def test_sql_and_python_agree_on_each_names_package(db):
    packages = {
        "python": {
            "Six": "six",
            "Ruamel._-YAML>=0.17": "ruamel-yaml",
            "httpx[http2]": "httpx",
            "a@https://h.invalid/a.whl": "a",
            "git+https://h.invalid/A": "git+https://h.invalid/A",
        },
        "node": {
            "JSONStream@1": "JSONStream",
            "jsonstream": "jsonstream",
            "@a/b.js@^1": "@a/b.js",
            "c@npm:d@1": "c",
            "owner/repo": "owner/repo",
            "git@h.invalid:a/b": "git@h.invalid:a/b",
            "./here": "./here",
        },
        "system": {"gcc=12": "gcc=12", "gcc": "gcc"},
    }
    for kind, expected in packages.items():
        put_libraries(db, *expected, kind=kind)
        found = db.run("select name, package from current_libraries where kind = ?", kind)
        assert dict(found) == expected
        assert {name: Library(kind, name).identity[1] for name in expected} == expected
        # Each is also split as it is asked for, by other SQL on SQLite.
        put_libraries(db, *expected.values(), kind=kind, operation="library.remove")
        assert names(db) == set()


def test_a_version_replaces_the_listed_one_and_a_bare_name_does_not(db):
    for asked, left in (
        (["Six", "six"], "six"),
        (["six==1", "SIX==2", "six"], "SIX==2"),
        (["six"], "SIX==2"),
        (["six==2"], "SIX==2"),
        (["six==1"], "six==1"),
    ):
        put_libraries(db, *asked, kind="python")
        assert names(db) == {left}
    with db.refuses("library_is_listed"):
        put_libraries(db, "six==2", kind="python", operation="library.remove")
    assert put_libraries(db, "six==3", kind="python", subject="viewer")[0] == "denied"
    assert names(db) == {"six==1"}


def test_an_order_brings_the_usual_libraries_and_no_other(db):
    assert order_libraries(db, "operator")[0] == "denied"
    assert (db.count("library_orders"), names(db)) == (0, set())
    put_libraries(db, "axios@0.21", "typescript@7", "stranger")
    assert order_libraries(db)[0] == "allowed"
    put_libraries(db, "moment", operation="library.remove")
    ordered = names(db, "ordered_libraries")
    assert {"got@11", "crypto-js", "requests", "rsa"} <= ordered
    assert names(db, "libraries_to_install") - ordered == {"axios@0.21", "typescript@7", "stranger"}
    assert not {"axios@1", "typescript@5", "moment"} & ordered


def test_an_order_needs_an_allowed_installation(db):
    def insert():
        audit_key = db.value("select max(audit_key) from audit_events")
        db.insert("library_orders", {"project_id": "p", "audit_key": audit_key})

    for operation, subject in (("library.add", "admin"), ("library.install", "viewer")):
        db.ask("record_decision", subject, operation=operation, project_id="p", target=None)
        with db.refuses("library_order_is_authorized"):
            insert()
    decide(db, "library.install")
    insert()
    with db.refuses("project_has_one_library_order"):
        insert()
    for error in ("https://m.invalid", "a" * 41):
        with db.refuses("library_order_error_is_a_code"):
            db.run("update library_orders set error = ?", error)
    with db.refuses("library_order_is_authorized"):
        db.run("update library_orders set audit_key = 1")


def test_an_order_ends_with_success_an_installation_or_its_givers_role(db):
    order_libraries(db)
    db.call("finish_library_order", audit_key=0, error=None)
    db.ask("begin_library_install", "viewer", project_id="p")
    audit_key = db.value("select audit_key from library_order_schedules")
    db.call("finish_library_order", audit_key=audit_key, error=None)
    assert db.count("library_orders") == 0
    order_libraries(db)
    db.ask("begin_library_install", "admin", project_id="p")
    assert db.count("library_orders") == 0
    order_libraries(db)
    db.ask("bind_role", "owner", project_id="p", bound_subject_id="admin", role="operator")
    assert (db.count("library_order_schedules"), db.count("ordered_libraries")) == (0, 0)


def test_a_failed_order_waits_longer_each_time(db):
    order_libraries(db)
    ((audit_key, is_due),) = db.run("select audit_key, is_due from library_order_schedules")
    assert is_due
    for error, minutes in (
        *(("npm_missing", minutes) for minutes in (1, 4, 16, 64, 256, 1024, 1440)),
        ("registry_unreachable", 60),
    ):
        db.call("finish_library_order", audit_key=audit_key, error=error)
        for share, is_due in ((0.2, False), (1, True), (-2, True)):
            waited = int(minutes * 60_000 * share)
            db.run("update library_orders set tried_at_ms = (select now_ms from clock) - ?", waited)
            assert db.value("select is_due from library_order_schedules") == is_due
    put_setting(db, "timezone", "UTC")
    assert db.value("select network_key from library_order_schedules") is None


def start_run(db, task_id):
    db.ask("request_run", "admin", project_id="p", task_id=task_id, node="a")
    db.call("start_runs", node="a", most=1, shared=False, **as_admin(db))
    return db.value("select max(run_id) from runs")


def as_admin(db):
    return {"subject_id": "admin"} if db.engine == "postgres" else {}


def note(db, run_id, package, kind="node", node="a"):
    noted = {"run_id": run_id, "node": node, "kind": kind, "package": package}
    db.call("note_missing_library", **noted, **as_admin(db))


def end(db, run_id, state="failed"):
    ending = {"state": state, "reason": None, "exit_code": int(state == "failed")}
    db.call("finish_run", run_id=run_id, node="a", **ending, **as_admin(db))


def test_a_script_can_name_nothing_but_a_package_of_a_registry(db):
    add_task(db, "job")
    run_id = start_run(db, "job")
    unfit = ["", "-g", "../a", "/a", "a/b", "a@1", "a==1", "A", "a b", "a\n", "é", "a" * 65]
    unfit += ["https://h.invalid/a", "a.tgz", "a.tar.gz", "tel-138001", "@a", "@a/b/c", "@a/b@1"]
    for kind, package in (
        *((kind, package) for kind in ("node", "python") for package in unfit),
        *(("python", "@a/b"), ("python", "a.whl"), ("system", "gcc"), ("node", None), (None, "a")),
    ):
        with db.refuses("missing_library_is_a_registry_name"):
            note(db, run_id, package, kind)
    for kind, package in (("node", "@a/b.js"), ("node", "a_b"), ("python", "psycopg2-binary")):
        note(db, run_id, package, kind)
    note(db, run_id, "theirs", node="b")
    end(db, run_id)
    note(db, run_id, "late")
    assert db.run("select missing_library from runs") == [("psycopg2-binary",)]
    assert names(db) == set()


def test_a_library_is_wanted_until_it_is_listed_or_its_task_does_without(db):
    for task_id, package in (("a", "uuid"), ("b", "uuid"), ("c", "got"), ("d", "tea")):
        add_task(db, task_id)
        note(db, run_id := start_run(db, task_id), package)
        end(db, run_id)

    def wanted():
        return dict(db.run("select name, tasks from wanted_libraries"))

    def standings():
        return dict(db.run("select package, standing from missing_libraries"))

    assert wanted() == {"uuid@9": 2, "got@11": 1, "tea": 1}
    end(db, start_run(db, "a"), "succeeded")
    order_libraries(db)
    put_libraries(db, "tea@2")
    assert wanted() == {"uuid@9": 1}
    assert standings() == {"uuid": "wanted", "got": "ordered", "tea": "listed"}
    db.run("update library_orders set error = 'npm_missing'")
    assert standings()["got"] == "listed"
    if db.engine == "postgres":
        views = "wanted_libraries own_missing_libraries own_library_orders own_libraries_to_install"
        db.log_in("ann")
        assert [db.count(view) for view in views.split()] == [0] * 4
