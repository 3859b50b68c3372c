"""Where the generated migration goes."""

from tests.schema.definitions import NO_CHANGE
from tests.schema.generate import write_migrations
from tests.schema.stream import read_stream, renumber


def folder_with(folder, names):
    folder.mkdir(exist_ok=True)
    for name in names.split():
        (folder / f"{name}.sql").touch()
    return folder


def names_in(folder):
    return " ".join(sorted(path.stem for path in folder.iterdir()))


def test_it_is_found_by_name_until_it_is_released(tmp_path):
    folder_with(tmp_path, "0001_first 0002_definitions 0003_backfill")
    stream = read_stream(tmp_path, released=1)
    assert (stream.generated.stem, len(stream.later)) == ("0002_definitions", 1)
    stream = read_stream(tmp_path, released=3)
    assert (stream.generated.stem, len(stream.earlier)) == ("0004_definitions", 3)


def test_it_makes_way_for_a_migration_with_its_number(tmp_path):
    folder_with(tmp_path, "0001_first 0002_definitions 0002_tables 0003_backfill")
    renumber(tmp_path, released=1)
    assert names_in(tmp_path) == "0001_first 0002_tables 0003_definitions 0004_backfill"


def test_both_engines_have_it_or_neither(tmp_path):
    folders = {name: folder_with(tmp_path / name, "0001_first") for name in ("one", "other")}
    streams = {name: read_stream(folder, released=1) for name, folder in folders.items()}
    write_migrations({"one": "drop view v;", "other": NO_CHANGE}, streams)
    assert set(map(names_in, folders.values())) == {"0001_first 0002_definitions"}
    write_migrations({"one": NO_CHANGE, "other": NO_CHANGE}, streams)
    assert set(map(names_in, folders.values())) == {"0001_first"}
