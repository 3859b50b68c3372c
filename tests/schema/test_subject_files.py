"""The subject files say what the migrations make."""

from cronledger.store.lock import migrations_folder, releases
from tests.schema.compare import differences, wanted_schema
from tests.schema.definitions import NO_CHANGE
from tests.schema.generate import text_for
from tests.schema.stream import read_stream, scripts_of
from tests.schema.subjects import statements_of, subject_files

ENGINES = ("sqlite", "postgres")
RELATIONS_AND_ROUTINES = ("table ", "view ", "function ")


def files_by_name(engine):
    """A routine is a view on SQLite and a function on PostgreSQL, so the kind is left out."""
    return {
        each.key.split()[1]: each.place.partition(":")[0]
        for each in statements_of(subject_files(engine))
        if each.key and each.key.startswith((*RELATIONS_AND_ROUTINES, "index "))
    }


def test_they_equal_the_stream_and_the_generated_migration_is_current(scratch):
    wanted = wanted_schema(scratch, subject_files(scratch.engine))
    folder = migrations_folder(scratch.engine)
    with scratch.empty():
        scratch.migrate(scripts_of(sorted(folder.glob("*.sql"))))
        assert list(differences(scratch, wanted).values()) == [], "run `make generated`"
    stream = read_stream(folder, max(releases()))
    written = stream.generated.read_text("utf-8") if stream.generated.exists() else NO_CHANGE
    assert written == text_for(scratch, wanted, stream), "run `make generated`"


def test_both_engines_have_the_same_files():
    sqlite, postgres = (migrations_folder(engine).parent for engine in ENGINES)
    for pattern in ("schema/**/*.sql", "queries/*.sql", "migrations/*.sql"):
        assert {path.relative_to(sqlite) for path in sqlite.glob(pattern)} == {
            path.relative_to(postgres) for path in postgres.glob(pattern)
        }


def test_an_object_is_in_the_same_file_on_both_engines():
    sqlite, postgres = map(files_by_name, ENGINES)
    assert [name for name in sqlite if postgres.get(name, sqlite[name]) != sqlite[name]] == []


def test_each_postgres_table_view_and_routine_has_a_comment():
    keys = {each.key for each in statements_of(subject_files("postgres")) if each.key}
    objects = [key for key in keys if key.startswith(RELATIONS_AND_ROUTINES)]
    assert sorted(key for key in objects if f"comment on {key}" not in keys) == []
