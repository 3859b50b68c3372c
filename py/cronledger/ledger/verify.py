"""Recompute a store's digests and counts, open its newest secrets, and check its chain."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from cronledger.keys.credentials import authenticate
from cronledger.keys.home import Home
from cronledger.keys.kept_secrets import newest_secrets
from cronledger.keys.secret_store import SecretStore
from cronledger.ledger.chain import read_chain
from cronledger.ledger.chain_faults import chain_faults
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Store
from cronledger.store.policy import Actor, authorize_anywhere
from cronledger.store.readiness import require_migrated, schema_changes

FAULTS_KEPT = 100


@dataclass
class Verification:
    batches: int = 0
    tasks: int = 0
    triggers: int = 0
    secrets: int = 0
    checkpoints: int = 0
    fault_count: int = 0
    faults: list[dict[str, str]] = field(default_factory=list)

    def report(self, fault: str, item: str) -> None:
        self.fault_count += 1
        if self.fault_count <= FAULTS_KEPT:
            self.faults.append({"fault": fault, "item": item})


def require_reader(store: Store, home: Home, user: str | None, project_id: str) -> None:
    """Requires `ledger.read`, except of the schema's owner or of a SQLite file with no home."""
    require_migrated(store)
    if store.is_postgres:
        reads_it_all = bool(store.call("owns_schema"))
    else:
        reads_it_all = not (user or (home.path / "credentials").exists())
    # With no Project there is no role, and with a changed table or view the policy means nothing.
    if reads_it_all or _changes_meaning(schema_changes(store)) or not store.call("any_project"):
        return
    authorize_anywhere(Actor(store, authenticate(store, home, user), project_id), "ledger.read")


def verify(
    store: Store, secret_store: SecretStore | None, home: Home, against: str | None
) -> Verification:
    """Checks the whole store. With no secret store, it opens no secret."""
    result = Verification()
    with store.snapshot():
        require_migrated(store)
        changes = schema_changes(store)
        for change in changes:
            result.report("schema_changed", str(change))
        if _changes_meaning(changes):
            return result  # the queries below would not mean what they say
        for found in store.rows("faults"):
            result.report(found["fault"], found["item"])
        result = replace(result, **store.call("adoption_totals"))
        if secret_store:
            _open_secrets(secret_store, result)
    # What a checkpoint covers never changes, so this long part holds no snapshot.
    chain = read_chain(store, home)
    for fault, item in chain_faults(store, chain, against):
        result.report(fault, str(item))
    result.checkpoints = len(chain.genuine)
    return result


def _changes_meaning(changes: Iterable[Phrase]) -> bool:
    return any(str(change.details["name"]).startswith(("table", "view")) for change in changes)


def _open_secrets(secret_store: SecretStore, result: Verification) -> None:
    for line in newest_secrets(secret_store.store):
        try:
            secret_store.read_through(line["secret_ref"])
            result.secrets += 1
        except Refusal as refusal:
            result.report(refusal.code, f"Project {line['project_id']}: {refusal.sentence}")
