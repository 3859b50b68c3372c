"""What checkpoints cover, and the heads and traces that `verify` compares with it."""

import re
from collections import Counter

import pytest

from cronledger.ledger.digests import COVERAGE
from cronledger.model.resources import SQL
from tests.support.sql.script_versions import begin, digest, finish, make_old, put_edit, put_version

NOT_COVERED = {
    "compared with the history": "projects tasks triggers script_edits newest_write",
    "checked in another way": """schema_migrations capabilities operations secret_envelopes
        checkpoint_keys checkpoints checkpoint_marks""",
    "changed or removed by design": """runs notifications alerts backups pull_attempts clock_mark
        task_durations script_runs
        summaries uncounted_runs
        told_matches library_orders
        missed_tasks account_losses
        subscription_scripts variable_asks tokens token_reads sessions used_codes login_failures""",
}
# The first is SQLite's alone, and a CHECK ties the second to its other columns.
COLUMNS_NOT_COVERED = {"subjects.credential_digest", "local_legacy_env_migration_plans.plan_json"}


def covered(db):
    return Counter(
        db.run("select audit_key, source, who, whom, cast(fields as text) from covered_rows")
    )


def faults(db):
    return [fault for (fault,) in db.run("select fault from store_faults")]


def drop_guards(db):
    if db.engine == "postgres":
        db.run("reset session authorization; set local session_replication_role = replica")
        return
    for (name,) in db.run(
        "select name from sqlite_schema where type = 'trigger' and sql not like '%instead of%'"
    ):
        db.run(f"drop trigger {name}")
    db.run("pragma ignore_check_constraints = on")


def faults_after(db, *statements):
    db.run("savepoint tampering")
    for statement in statements:
        db.run(statement)
    found = faults(db)
    db.run("rollback to tampering")
    return found


@pytest.mark.only("sqlite")
def test_a_change_to_any_column_of_the_history_shows(db, filled):
    """The next test carries this over to PostgreSQL."""
    drop_guards(db)
    db.run("commit")  # or each rollback would read the schema again
    db.begin()
    before, unseen = covered(db), set()
    for table in db.tables() - set(" ".join(NOT_COVERED.values()).split()):
        for column, kind in db.run("select name, lower(type) from pragma_table_info(?)", table):
            changed = {
                "integer": f"coalesce({column}, 0) + 1000",
                "text": f"coalesce({column}, '') || 'x'",
                "blob": "randomblob(32)",
            }[kind]
            db.run("savepoint tampering")
            db.run(f"update {table} set {column} = {changed}")
            if covered(db) == before:
                unseen.add(f"{table}.{column}")
            db.run("rollback to tampering")
    assert unseen == COLUMNS_NOT_COVERED
    assert db.value("select max(since) from covered_rows") == COVERAGE


@pytest.mark.only("sqlite")
def test_both_engines_cover_the_same(engine):
    def views_of(name):
        text = (SQL / name / "schema/covered_rows.sql").read_text("utf-8")
        text = re.sub(r"--.*|(?s:comment on view .*?';)|::int|cross |not indexed |build_", "", text)
        text = re.sub(r"cast\((.*?) as (?:integer|bigint)\)", r"\1", text)
        text = re.sub(r"\(table cluster_\w+ union all table (\w+)\)", r"\1", text)
        return text[text.index("create view") :].split()

    assert views_of("sqlite") == views_of("postgres")


def test_a_window_is_read_by_its_keys(db):
    """Or each checkpoint would read all of a table."""
    window = "select * from covered_rows where audit_key between 5 and 9"
    if db.engine == "sqlite":
        plan = "\n".join(line for *_, line in db.run(f"explain query plan {window}"))
        read_whole = set(re.findall(r"(?:SCAN|MATERIALIZE|TEMP|AUTOMATIC) (\w+)", plan))
        read_whole -= {"covered_rows", "plan", "password_revisions"}
    else:
        db.run("set local enable_seqscan = off")
        plan = "\n".join(line for (line,) in db.run(f"explain {window}"))
        read_whole = set(re.findall(r"Seq Scan on (\w+)", plan))
    assert read_whole == {"subjects", "backup_schedules"}  # which people fill by hand


def test_a_head_that_was_moved_is_a_fault(db, filled):
    db.ask("set_project_status", "owner", project_id="p", status="archived")
    drop_guards(db)
    created = "(select audit_key from audit_events where operation = 'project.create')"
    for statement, fault in (
        ("update tasks set revision = 1", "task_head_differs"),
        ("update triggers set revision = 1", "trigger_head_differs"),
        ("update projects set status = 'active'", "project_head_differs"),
        (
            f"update projects set status = 'active', version = 1, audit_key = {created}",
            "project_head_differs",
        ),
        (
            "update projects set project_id = 'q'",
            "project_head_differs",
        ),
        ("update script_edits set state = 'released'", "script_edit_differs"),
        ("delete from script_edits", "script_edit_differs"),
        ("delete from script_versions", "script_edit_differs"),
    ):
        assert fault in set(faults_after(db, statement)) - set(faults(db)), statement


def test_retention_and_edits_only_add_to_what_is_covered(db):
    begin(db)
    for text in range(1, 5):
        put_version(db, text, "run")
    put_edit(db, 4)
    make_old(db, 31)
    before = covered(db)
    db.ask("record_decision", "admin", operation="env.edit", project_id="p", target=None)
    with db.refuses("script_change_is_authorized"):
        db.run("delete from script_versions where version = 1")
    begin(db)
    put_version(db, 5, "run")
    put_edit(db, 4, "released")
    put_edit(db, 4, None)
    finish(db)
    assert db.run("select version from dropped_script_versions order by 1") == [(1,), (2,)]
    states = db.run("select state from script_edit_revisions order by revision")
    assert states == [("kept",), ("released",), (None,)]
    newest = db.value("select max(audit_key) from covered_rows where source = 'script_versions'")
    assert {row for row in covered(db) if row[0] < newest - 1} == set(before)
    assert faults(db) == []

    for version in (0, 2, 3, 6):
        with db.refuses("dropped_version_fills_its_gap"):
            db.run(
                f"insert into dropped_script_versions select project_id, path, {version}, origin,"
                " digest, size, written_at_ms, audit_key, audit_key from script_versions limit 1"
            )
    for revision, state, key in ((4, "'kept'", newest), (5, "null", newest), (4, "null", 1)):
        with db.refuses("edit_revisions_follow_the_edit"):
            db.run(
                "insert into script_edit_revisions"
                f" values ('p', 'a.py', {revision}, null, {state}, null, null, {key})"
            )


def test_a_version_that_was_passed_off_as_expired_is_a_fault(db):
    def dropping(text):
        return (
            "insert into dropped_script_versions"
            " select *, (select max(audit_key) from audit_events)"
            f" from script_versions where digest = '{digest(text)}'",
            f"delete from script_versions where digest = '{digest(text)}'",
        )

    begin(db)
    for text in range(1, 52):
        put_version(db, text)
    for text in range(52, 55):
        put_version(db, text, "run")
    begin(db)
    drop_guards(db)
    aging = (
        "update audit_events set occurred_at_ms = occurred_at_ms - 2678400000"
        " where audit_key in (select audit_key from script_versions)"
    )
    assert faults_after(db, aging, *dropping(1)) == []
    for statements in (dropping(1), (aging, *dropping(2)), (aging, *dropping(52))):
        assert faults_after(db, *statements) == ["script_version_dropped_early"]
