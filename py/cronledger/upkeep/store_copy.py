"""`db copy`: all of a SQLite store into an empty PostgreSQL one, in one transaction."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypedDict

from cronledger.keys.secret_store import SecretStore, custody_at
from cronledger.keys.vault_path import SecretsPlace, VaultPath
from cronledger.ledger.checkpoints import continue_in_copy
from cronledger.model.errors.catalog import Phrase, Phrases
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.node.node_files import node_files
from cronledger.store.policy import Actor, is_allowed_anywhere
from cronledger.store.readiness import require_ready, writing
from cronledger.store.sqlite import SqliteStore
from cronledger.upkeep.secret_moves import copy_secrets

if TYPE_CHECKING:
    from cronledger.store.postgres import PostgresStore

_NAMING_USERS = """audit_events checkpoint_keys password_revisions role_bindings subjects tokens
    used_codes""".split()
_ABOUT_A_USER = ("user.", "role.grant", "role.revoke")
_STAYING = (
    "capabilities clock_mark newest_write operations schema_migrations secret_envelopes".split()
)


class CopyResult(TypedDict):
    status: str
    rows: dict[str, int]  # by table
    logins: dict[str, str]  # by user
    secrets: int
    unreadable: list[int]  # old versions of secrets, as those of a retired key
    left_behind: list[str]  # tables that are not ours


def require_owner(actor: Actor) -> None:
    """Requires the right to back up. The source is only read, so a refusal is not audited."""
    if not is_allowed_anywhere(actor, "store.backup"):
        raise Refusal("owner_required", operation="store.copy", subject_id=actor.subject_id)


def copy_store(
    source: SqliteStore,
    secret_store: SecretStore,
    target: "PostgresStore",
    chosen_logins: Mapping[str, str],
    place: SecretsPlace | None,
    *,
    dry_run: bool = False,
) -> CopyResult:
    """Copies the store. A dry run does all but write the secrets, and is rolled back."""
    with writing(target, keep=not dry_run):
        with source.snapshot():
            require_ready(source)
            state = source.call("copied_state")
            target.call("begin_copy")
            logins = _logins(source, target, chosen_logins)
            _require_no_obstacle(source, secret_store, target, logins, chosen_logins)
            names = _new_names(logins)
            rows = dict(_copy_tables(source, target, names))
            renamings = [f"{user} as {login}" for user, login in logins.items()]
            vault_path = str(place) if isinstance(place, VaultPath) else None
            target.call("finish_copy", renamings=renamings, place=vault_path, **state)
            continue_in_copy(source, target, secret_store.home, names)
            SecretStore(target, secret_store.home, place).require_within_reach()
            custody = custody_at(target, secret_store.home, place)
            refs = [row["secret_ref"] for row in target.rows("living_secrets")]
            unreadable = copy_secrets(secret_store, None if dry_run else custody, refs)
            if len(refs) > len(unreadable) and not dry_run:
                target.call("present_keys", proofs=custody.key_proofs())
            tables = {row["name"] for row in source.rows("table_names")}
        if source.call("copied_state") != state:
            raise Refusal("copy_source_was_used")
    return CopyResult(
        status="created",
        rows=rows,
        logins=logins,
        secrets=len(refs) - len(unreadable),
        unreadable=unreadable,
        left_behind=sorted(tables - {*rows, *_STAYING}),
    )


def _logins(
    source: SqliteStore, target: "PostgresStore", chosen: Mapping[str, str]
) -> dict[str, str]:
    """Maps users to logins. By default the first gets the copying login, and others their names."""
    users = [row["subject_id"] for row in source.rows("users_to_map")]
    logins = {user: chosen.get(user, user) for user in users}
    logins[users[0]] = chosen.get(users[0], target.call("login")["subject_id"])
    return logins


def _new_names(logins: Mapping[str, str]) -> dict[str, str]:
    """Maps old names to new. A refused stranger who bore a login's name is renamed too."""
    names = {login: f"{login}/unknown" for login in logins.values()} | dict(logins)
    return {old: new for old, new in names.items() if old != new}


def _require_no_obstacle(
    source: SqliteStore,
    secret_store: SecretStore,
    target: "PostgresStore",
    logins: Mapping[str, str],
    chosen: Mapping[str, str],
) -> None:
    known = {row["login"] for row in target.rows("logins")}
    obstacles = [Phrase("copy_user_unknown", user=user) for user in chosen if user not in logins]
    for user in source.rows("users_to_map"):
        name, login = user["subject_id"], logins[user["subject_id"]]
        if user["has_a_role"] and login not in known:
            obstacles.append(Phrase("copy_login_missing", name=name, login=login))
        sharing = [each for each in logins if logins[each] == login]
        if sharing.index(name) == 1:  # said once for a login, at its second user
            obstacles.append(Phrase("copy_login_shared", name=name, login=login))
    obstacles += [
        Phrase("copy_batch_unsealed", batch=row["mutation_id"])
        for row in source.rows("unsealed_batches")
    ]
    if any(file.is_alive for file in node_files(secret_store.home, source)):
        obstacles.append(Phrase("copy_node_at_work"))
    if obstacles:
        raise Refusal("copy_is_hindered", obstacles=Phrases(obstacles))


def _copy_tables(
    source: SqliteStore, target: "PostgresStore", logins: Mapping[str, str]
) -> Iterator[tuple[str, int]]:
    for table in list(target.rows("tables_to_fill")):
        name = table["table_name"]
        theirs = {row["name"] for row in source.rows("column_names", table_name=name)}
        columns = [column for column in table["column_names"] if column in theirs]
        try:
            with closing(source.whole_table(name, columns)) as rows:
                renamed = _renamed(rows, columns, logins) if name in _NAMING_USERS else rows
                count = target.load(name, columns, renamed)
        except Refusal as refusal:
            if refusal.category == "unavailable" and refusal.code != "store_failed":
                raise
            cause = refusal.details.get("cause") or Phrase("breaks_rule", rule=refusal.code)
            raise Refusal("copy_row_refused", table=name, cause=cause) from None
        yield name, count


def _renamed(
    rows: Iterator[Sequence[Any]], columns: list[str], logins: Mapping[str, str]
) -> Iterator[Sequence[Any]]:
    for values in rows:
        row = dict(zip(columns, values, strict=True))
        row["subject_id"] = logins.get(row["subject_id"], row["subject_id"])
        if row.get("operation", "").startswith(_ABOUT_A_USER):
            row["target"] = logins.get(row["target"], row["target"])
        yield list(row.values())
