"""cronledger db"""

import click

from cronledger.cli.common.global_options import (
    GlobalOptions,
    Group,
    pass_options,
    pass_options_without_json,
)
from cronledger.cli.common.output import counted, print_result
from cronledger.cli.upkeep.db_copy import copy
from cronledger.store import migrate as migrating
from cronledger.store.base import Role
from cronledger.store.connect import connect, connect_as_any
from cronledger.store.location import engine_of
from cronledger.store.lock import engines, locked_stream, write_lock
from cronledger.store.readiness import require_ready
from cronledger.store.schema_file import sqlite_schema, sqlite_seed
from cronledger.store.sqlite import SCHEMA_FILE, SEED_FILE
from cronledger.store.status import status_of
from cronledger.store.steps import grant_script
from cronledger.upkeep.discarding import discard_batches


@click.group(cls=Group)
def db() -> None:
    """Migrate the store, and check its schema."""


db.add_command(copy)


@db.command()
@pass_options
def migrate(options: GlobalOptions) -> None:
    """Apply the pending migrations, all or none.

    On PostgreSQL it also makes the roles and the schema if need be, and resets the grants and any
    sequence that lags.
    On SQLite it first keeps a copy beside the store.
    """
    if not options.db:
        options.home_folder.create()
    with connect(options.location, create=True, upgrade=False) as store:
        applied = migrating.migrate(store)
        require_ready(store)
    lines = [f"applied {name}" for name in applied]
    print_result({"applied": applied}, *lines, "The store is up to date.", as_json=options.as_json)


@db.command()
@pass_options
def status(options: GlobalOptions) -> None:
    """Check the migrations, the contract, the schema and the grants.

    Exits with 1, and names the cause, unless the store is ready. Writes nothing.
    """
    roles = Role.AUDITOR, Role.MONITOR, Role.OWNER
    with connect_as_any(options.location, *roles, upgrade=False) as store:
        found = status_of(store)
    migrations = counted(len(found.migrations), "migration")
    print_result(
        {"status": "ready", **found._asdict()},
        f"ready: {found.engine}, {migrations}, contract {found.contract_version}",
        *(f"  {capability}: {version}" for capability, version in found.capabilities.items()),
        *(f"warning: {warning}" for warning in found.warnings),
        as_json=options.as_json,
    )


@db.command()
@pass_options
def discard(options: GlobalOptions) -> None:
    """Remove what raw SQL committed to the Project without a seal.

    Its tasks are then as they were before. Only SQLite can hold such a batch.
    """
    with options.actor(Role.MANAGER) as actor:
        discarded = discard_batches(actor)
    lines = [f"discarded {batch}" for batch in discarded]
    done = f"Project {actor.project_id} has no batch without a seal."
    print_result({"discarded": discarded}, *lines, done, as_json=options.as_json)


@db.command()
@click.option(
    "--engine", type=click.Choice(["sqlite", "postgres"]), help="Default: the engine of --db."
)
@click.option(
    "--after",
    type=click.IntRange(0),
    default=0,
    metavar="N",
    help="For a store that already has the first N migrations.",
)
@click.option(
    "--part",
    type=click.Choice(["roles", "database", "privileges"]),
    help="Only that one of PostgreSQL's grant scripts, as a restore needs.",
)
@pass_options_without_json
def sql(options: GlobalOptions, engine: str | None, after: int, part: str | None) -> None:
    """Print what `db migrate` does, as a script for psql or sqlite3.

    It connects to nothing. The script is one transaction.
    """
    if part:
        print(grant_script(part), end="")
        return
    print(*migrating.migration_script(engine or engine_of(options.location), after), sep="\n\n")


@db.command()
@click.option("--check", is_flag=True, help="Only compare the files with checksums.lock.")
@click.option("--release", is_flag=True, help="Also mark them all as released, for good.")
@pass_options
def lock(options: GlobalOptions, check: bool, release: bool) -> None:
    """Pin the migrations as they are now, in checksums.lock.

    For those who write migrations. A released one is never pinned again. Also regenerates
    sql/sqlite/schema.sql and seed.sql.
    """
    if check and release:
        raise click.UsageError("--check writes nothing, so it cannot go with --release")
    if not check:
        write_lock(release=release)
        SCHEMA_FILE.write_text(sqlite_schema(), "utf-8")
        SEED_FILE.write_text(sqlite_seed(), "utf-8")
    counts = {engine: len(locked_stream(engine)) for engine in engines()}
    lines = [f"{engine}: {counted(count, 'migration')} locked" for engine, count in counts.items()]
    print_result({"locked": counts}, *lines, as_json=options.as_json)
