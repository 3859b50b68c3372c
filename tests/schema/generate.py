"""Write the generated migration, the lock and the whole schemas: python -m tests.schema.generate"""

import sys

from cronledger.store.lock import migrations_folder, releases, write_lock
from cronledger.store.schema_file import sqlite_schema, sqlite_seed
from cronledger.store.sqlite import SCHEMA_FILE, SEED_FILE
from tests.schema.compare import wanted_schema
from tests.schema.definitions import NO_CHANGE, generated_migration
from tests.schema.postgres import PostgresScratch
from tests.schema.postgres_files import write_postgres_files
from tests.schema.sqlite import SqliteScratch
from tests.schema.statements import SchemaError
from tests.schema.stream import read_stream, renumber, scripts_after, scripts_of
from tests.schema.subjects import subject_files
from tests.support.server import HASTY, Server


def text_for(scratch, wanted, stream):
    return generated_migration(scratch, wanted, scripts_of(stream.earlier), scripts_after(stream))


def write_migrations(texts, streams):
    """Both engines get the file or neither does. One with later migrations keeps their place."""
    is_needed = set(texts.values()) != {NO_CHANGE} or any(each.later for each in streams.values())
    for engine, stream in streams.items():
        if is_needed:
            stream.generated.write_text(texts[engine], "utf-8")
        else:
            stream.generated.unlink(missing_ok=True)


def generate(server):
    released, streams, texts = max(releases()), {}, {}
    scratches = [SqliteScratch(), PostgresScratch(server.url("postgres"))]
    for engine in (scratch.engine for scratch in scratches):
        for path in renumber(migrations_folder(engine), released):
            print(f"{engine}: renumbered to {path.name}")
        streams[engine] = read_stream(migrations_folder(engine), released)
    _require_same_names(*streams.values())
    for scratch in scratches:
        try:
            wanted = wanted_schema(scratch, subject_files(scratch.engine))
            texts[scratch.engine] = text_for(scratch, wanted, streams[scratch.engine])
        except SchemaError as error:
            raise SchemaError(f"In sql/{scratch.engine}:\n{error}") from None
    write_migrations(texts, streams)
    write_lock()
    SCHEMA_FILE.write_text(sqlite_schema(), "utf-8")
    SEED_FILE.write_text(sqlite_seed(), "utf-8")
    write_postgres_files(server)


def _require_same_names(*streams):
    one, other = ({path.name for path in each.earlier + each.later} for each in streams)
    if one != other:
        raise SchemaError(
            f"Only one engine has {', '.join(sorted(one ^ other))}."
            " Give the other a file of that name, if only with a comment."
        )


if __name__ == "__main__":
    with Server(**HASTY) as started:
        try:
            generate(started)
        except SchemaError as error:
            sys.exit(str(error))
