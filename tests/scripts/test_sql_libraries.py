"""A Project's list of libraries."""

import pytest

from tests.support.sql.env_steps import decide
from tests.support.sql.libraries import put_libraries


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
