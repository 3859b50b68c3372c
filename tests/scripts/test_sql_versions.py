"""The versions of scripts, and the edits that are kept against pulls."""

import pytest

from tests.support.sql.changes import add_other_project
from tests.support.sql.env_steps import decide
from tests.support.sql.script_versions import begin, digest, finish, make_old, put_edit, put_version


def versions(db):
    return [row[0] for row in db.run("select version from script_versions order by 1")]


def test_a_change_needs_an_allowed_event(db):
    for before in (lambda: decide(db, "env.edit"), lambda: begin(db, "log.delete")):
        before()
        for write in (lambda: put_version(db, 1), lambda: put_edit(db, 1), lambda: finish(db)):
            with db.refuses("script_change_is_authorized"):
                write()
    begin(db)
    for project, version, rule in (
        ("q", 1, "script_change_is_authorized"),
        ("p", 2, "script_versions_count_up"),
    ):
        with db.refuses(rule):
            db.run(
                f"insert into script_versions select '{project}', 'a', {version}, 'removed',"
                " null, null, null, audit_key from current_authority"
            )


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        ((1, "guessed"), "script_origin_is_known"),
        (("print(1)",), "script_version_has_a_text"),
        ((1, "removed"), "script_version_has_a_text"),
        ((1, "saved", 8 * 2**20 + 1), "script_version_has_a_text"),
        ((1, "saved", None), "script_version_has_a_text"),
    ],
)
def test_a_version_is_well_formed(db, arguments, rule):
    begin(db)
    with db.refuses(rule):
        put_version(db, *arguments)


@pytest.mark.parametrize(("days", "left"), [(29, range(1, 56)), (31, [2, *range(6, 56)])])
def test_the_newest_50_the_last_30_days_and_a_kept_edit_stay(db, days, left):
    begin(db)
    for text in range(1, 55):
        put_version(db, text)
    put_edit(db, 2)
    make_old(db, days)
    begin(db)
    put_version(db, 1)
    spent = {row[0] for row in db.run("select digest from spent_script_texts")}
    assert spent == {digest(text) for text in range(2, 55) if text not in left}
    finish(db)
    assert versions(db) == list(left)
    with db.refuses("only_expired_versions_go"):
        db.run("delete from script_versions where version = 6")


@pytest.mark.parametrize(("days", "left"), [(29, range(1, 61)), (31, [1, 58, 59, 60])])
def test_what_was_written_during_runs_stays_for_30_days_and_crowds_nothing_out(db, days, left):
    begin(db)
    for text in range(2, 60):
        put_version(db, 1, "pulled")
        put_version(db, text, "run")
    make_old(db, days)
    begin(db)
    put_version(db, 60, "run")
    finish(db)
    assert versions(db) == list(left)


@pytest.mark.parametrize(("days", "told"), [(6, 0), (8, 1)])
def test_a_change_during_a_run_is_told_again_after_a_quiet_week(db, days, told):
    asked = {"operation": "script.replace", "project_id": "p", "target": "5"}
    db.ask("record_decision", "admin", **asked)
    put_version(db, 1, "run")
    assert db.count("script_news") == 1
    make_old(db, days)
    db.ask("record_decision", "admin", **asked)
    put_version(db, 2, "run")
    assert db.count("script_news") == told


def test_an_edit_is_a_version_that_the_owner_keeps(db):
    begin(db, "script.replace")
    put_version(db, 1)
    for _ in ("as a new row", "as a changed one"):
        with db.refuses("only_the_owner_keeps_an_edit"):
            put_edit(db, 1)
        put_edit(db, 1, "replaced")
    begin(db)
    with db.refuses("edit_is_a_version"):
        put_edit(db, 2)
    with db.refuses("edit_state_is_known"):
        put_edit(db, 1, "merged")
    put_edit(db, 1)
    with db.refuses("edit_is_listed_once"):
        db.run("insert into script_edits select * from script_edits")
    begin(db, "script.replace")
    put_edit(db, 1, "outdated")


def test_another_projects_event_cannot_take_an_edit_away(db):
    add_other_project(db)
    begin(db)
    put_version(db, 1)
    put_edit(db, 1)
    db.ask("record_file_change", "owner", project_id="q", operation="script.write", path="1")
    put_version(db, 1)
    with db.refuses("script_change_is_authorized"):
        db.run(
            "update script_edits"
            " set project_id = 'q', audit_key = (select audit_key from current_authority)"
        )
