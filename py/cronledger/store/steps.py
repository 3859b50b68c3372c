"""The scripts of a migrating transaction, whoever runs them."""

from cronledger.model.resources import SQL, engine_queries
from cronledger.store.base import Store
from cronledger.store.lock import Migration


def scripts_before(engine: str) -> list[str]:
    if engine == "sqlite":
        return []
    return [
        grant_script("roles"),
        grant_script("database"),
        *engine_queries(engine)["become_owner"],
    ]


def scripts_after(engine: str) -> list[str]:
    if engine == "sqlite":
        return []
    return [grant_script("privileges"), *engine_queries(engine)["after_migrating"]]


def run_migration(store: Store, migration: Migration) -> None:
    store.run_script(migration.path.read_text("utf-8"))
    store.call("record_migration", **history_row(migration))


def history_row(migration: Migration) -> dict[str, object]:
    return {"position": migration.position, "name": migration.name, "checksum": migration.checksum}


def grant_script(name: str) -> str:
    return (SQL / "postgres" / "grants" / f"{name}.sql").read_text("utf-8")
