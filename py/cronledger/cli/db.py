"""cronledger db"""

import click

from cronledger.cli.output import counted, print_result
from cronledger.cli.settings import Group, Settings, json_option, pass_settings
from cronledger.store import migrate as migrating
from cronledger.store.base import Role
from cronledger.store.connect import connect, engine_of
from cronledger.store.lock import engines, locked_stream, write_lock
from cronledger.store.readiness import CONTRACT, require_ready
from cronledger.store.schema_file import sqlite_schema
from cronledger.store.sqlite import SCHEMA_FILE


@click.group(cls=Group)
def db() -> None:
    """Migrate the store, and check its schema."""


@db.command()
@json_option
@pass_settings
def migrate(settings: Settings) -> None:
    """Apply the pending migrations, all or none.

    On PostgreSQL it also makes the roles and the schema if need be, and resets the grants.
    """
    if not settings.db:
        settings.home_folder.create()
    with connect(settings.location, create=True) as store:
        applied = migrating.migrate(store)
        require_ready(store)
    lines = [f"applied {name}" for name in applied]
    print_result({"applied": applied}, *lines, "The store is up to date.", as_json=settings.as_json)


@db.command()
@json_option
@pass_settings
def status(settings: Settings) -> None:
    """Check the migrations, the contract, the schema and the grants.

    Exits with 1, and names the cause, unless the store is ready. Writes nothing.
    """
    with connect(settings.location, Role.AUDITOR) as store, store.snapshot():
        require_ready(store)
        warnings = [row["warning"] for row in store.rows("warnings")]
    contract, stream = CONTRACT[store.engine], locked_stream(store.engine)
    record = {
        "status": "ready",
        "engine": store.engine,
        "migrations": [migration.name for migration in stream],
        "contract_version": len(contract),
        "capabilities": dict(contract),
        "warnings": warnings,
    }
    print_result(
        record,
        f"ready: {store.engine}, {counted(len(stream), 'migration')}, contract {len(contract)}",
        *(f"  {capability}: {version}" for capability, version in contract),
        *(f"warning: {warning}" for warning in warnings),
        as_json=settings.as_json,
    )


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
@pass_settings
def sql(settings: Settings, engine: str | None, after: int) -> None:
    """Print what `db migrate` does, as a script for psql or sqlite3.

    It connects to nothing. The script is one transaction.
    """
    print(*migrating.migration_script(engine or engine_of(settings.location), after), sep="\n\n")


@db.command()
@click.option("--check", is_flag=True, help="Only compare the files with checksums.lock.")
@json_option
@pass_settings
def lock(settings: Settings, check: bool) -> None:
    """Pin the migrations as they are now, in checksums.lock.

    For those who write migrations. Also regenerates sql/sqlite/schema.sql.
    """
    if not check:
        write_lock()
        SCHEMA_FILE.write_text(sqlite_schema(), "utf-8")
    counts = {engine: len(locked_stream(engine)) for engine in engines()}
    lines = [f"{engine}: {counted(count, 'migration')} locked" for engine, count in counts.items()]
    print_result({"locked": counts}, *lines, as_json=settings.as_json)
