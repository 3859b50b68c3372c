"""The generator, on small schemas. It applies what it writes, and fails unless that is right."""

import pytest

from tests.schema.compare import wanted_schema
from tests.schema.definitions import NO_CHANGE, generated_migration
from tests.schema.statements import SchemaError, split

TABLE = "create table t (a integer, b integer);"
VIEW = "create view v as select a from t;"
SQLITE_GUARD = "create trigger guard before insert on t begin select raise(abort, 'no;'); end;"
SQLITE_BODY = """create trigger v_body instead of insert on v
begin insert into t select case when new.a then 1 end, 2; end;"""
FUNCTION = "create function f(x integer) returns integer immutable return x + 1;"


def generate(scratch, before, subject, after=None):
    wanted = wanted_schema(scratch, {"subject.sql": subject})
    later = {"later.sql": after} if after else {}
    return generated_migration(scratch, wanted, {"earlier.sql": before}, later)


def steps(text):
    """How each statement begins, up to its object's name."""
    starts = [each.text.replace("create or replace", "replace") for each in split(text)]
    words = [start.replace("(", " ").replace(";", " ").split() for start in starts]
    return [
        " ".join(each[: 4 if each[0] == "comment" else 3]) for each in words if each[0] != "set"
    ]


def test_layout_and_comments_outside_a_definition_change_nothing(scratch):
    before = f"create table t (a integer); alter table t add column b integer; {VIEW}"
    subject = f"-- Why.\n{VIEW}\ncreate table t (\n  a integer,  -- first\n  b integer\n);"
    assert generate(scratch, before, subject) == NO_CHANGE


def test_a_new_view_is_copied_with_its_comment_and_a_gone_one_is_dropped(scratch):
    new = "-- Why.\ncreate view w as\nselect b  -- not a\nfrom t;"
    text = generate(scratch, TABLE + VIEW, f"{TABLE}\n{new}")
    assert (steps(text), new in text) == (["drop view v", "create view w"], True)


@pytest.mark.parametrize(
    ("subject", "named"),
    [
        ("create table t (a integer, b text);", "table t differs"),
        ("create table t (b integer, a integer);", "table t differs"),
        ("create table t (a integer, b integer, constraint c check (a > 0));", "table t|c on t"),
        (f"{TABLE} create index i on t (a);", "index i is in the subject files"),
        ("create table u (a integer);", "table t is made by the migrations"),
        (f"{TABLE} insert into t values (1, 2);", r"row \(1, 2\) of t is in the subject files"),
    ],
)
def test_what_is_written_by_hand_is_named(scratch, subject, named):
    with pytest.raises(SchemaError, match=f"(?s)({named}).*in a migration by hand"):
        generate(scratch, TABLE, subject)


def test_a_later_migration_may_use_a_new_view_and_change_a_table(scratch):
    after = "insert into t select a, a from v; create index i on t (a);"
    text = generate(scratch, TABLE, f"{TABLE} {VIEW} create index i on t (a);", after)
    assert steps(text) == ["create view v"]


def test_a_later_migration_may_not_undo_a_definition(scratch):
    with pytest.raises(SchemaError, match="view v is in the subject files"):
        generate(scratch, TABLE, TABLE + VIEW, "drop view v;")


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        ("create view w as selec a from t;", "subject.sql:2: .*syntax error"),
        (VIEW, "subject.sql:2: view v is also at subject.sql:1"),
        ("drop view v;", "subject.sql:2: a subject file holds"),
    ],
)
def test_a_mistake_in_a_subject_file_is_placed(scratch, mistake, said):
    with pytest.raises(SchemaError, match=said):
        generate(scratch, TABLE, f"{TABLE} {VIEW}\n{mistake}")


@pytest.mark.only("sqlite")
def test_a_changed_view_gets_its_trigger_back(scratch):
    changed = VIEW.replace("a from", "a, b from")
    text = generate(scratch, TABLE + VIEW + SQLITE_BODY, SQLITE_BODY + TABLE + changed)
    expected = ["drop trigger v_body", "drop view v", "create view v", "create trigger v_body"]
    assert steps(text) == expected


@pytest.mark.only("sqlite")
def test_a_rebuilt_table_gets_its_guard_back(scratch):
    before = f"{TABLE} {SQLITE_GUARD} drop table t; {TABLE}"
    assert steps(generate(scratch, before, TABLE + SQLITE_GUARD)) == ["create trigger guard"]


@pytest.mark.only("postgres")
def test_what_can_be_replaced_is(scratch):
    subject = VIEW.replace("a from", "a, f(b) from") + TABLE + FUNCTION.replace("+ 1", "+ 2")
    text = generate(scratch, TABLE + FUNCTION + VIEW, subject)
    assert steps(text) == ["replace function f", "replace view v"]


@pytest.mark.only("postgres")
@pytest.mark.parametrize("clause", ["security definer", "set search_path = ql3, pg_temp"])
def test_a_functions_clauses_count(scratch, clause):
    subject = FUNCTION.replace("immutable", f"immutable {clause}")
    assert steps(generate(scratch, FUNCTION, subject)) == ["replace function f"]


@pytest.mark.only("postgres")
@pytest.mark.parametrize(
    ("old", "new"), [("x integer", "x integer, y text = ''"), ("returns integer", "returns bigint")]
)
def test_a_new_signature_remakes_the_function_and_what_uses_it(scratch, old, new):
    before = f"{TABLE} {FUNCTION} comment on function f is 'F.'; create view v as select f(1);"
    assert steps(generate(scratch, before, before.replace(old, new))) == [
        *("drop view v", "drop function f"),
        *("create function f", "comment on function f", "create view v"),
    ]


@pytest.mark.only("postgres")
def test_a_view_with_other_columns_is_remade_with_its_dependants(scratch):
    before = f"""{TABLE}
        create view v as select b, a from t;
        comment on column v.a is 'A.';
        create view w as select a from v;
        create function rows_of() returns setof w language sql as 'table w';"""
    assert steps(generate(scratch, before, before.replace("b, a from", "a from"))) == [
        *("drop function rows_of", "drop view w", "drop view v"),
        *("create view v", "comment on column v.a", "create view w", "create function rows_of"),
    ]


@pytest.mark.only("postgres")
def test_a_function_that_a_table_uses_is_not_dropped(scratch):
    before = f"{FUNCTION} create table t (a integer, constraint c check (f(a) > 0));"
    with pytest.raises(SchemaError, match="function f must be dropped, but constraint c on t"):
        generate(scratch, before, before.replace("x integer", "x integer, y text = ''"))


@pytest.mark.only("postgres")
def test_triggers_and_comments_are_changed_and_removed(scratch):
    before = f"""{TABLE}
        create function g() returns trigger language plpgsql as $$ begin return null; end $$;
        create trigger guard before insert on t execute function g();
        comment on table t is 'Old.';"""
    subject = before.replace("insert", "update").replace("Old", "New")
    assert steps(generate(scratch, f"{before} comment on column t.a is 'Gone.';", subject)) == [
        *("drop trigger guard", "comment on column t.a"),
        *("comment on table t", "create trigger guard"),
    ]
