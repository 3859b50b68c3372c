"""The versions of a Project's Envs: who changed which rows, and going back."""

from collections.abc import Iterator
from functools import lru_cache

from cronledger.envs.changes import ChangedRow, row_changes, shown_changes
from cronledger.envs.undoing import undo_version
from cronledger.envs.versions import MOST_ENTRIES, Ask, EnvChange, revise, version_of
from cronledger.keys.env_chain import read_chain
from cronledger.keys.secret_ref import SecretRef
from cronledger.keys.secret_store import SECRET_NAME, SecretStore, parsed_ref
from cronledger.ledger.actors import RunAct, run_act
from cronledger.model.environment import Bundle
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.masking.masked_remarks import Remarks
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize


class HistoryRow(RunAct):
    version: int | None  # none after a rollback to no Envs at all
    operation: str
    subject: str
    occurred_at_ms: int
    event_id: str
    restored_version: int | None
    undone_version: int | None
    changes: list[ChangedRow] | None  # none if this version, or the one before, cannot be read
    unreadable: str | None  # and then the code that says why
    pruned: bool


def history(
    actor: Actor, secret_store: SecretStore, limit: int = MOST_ENTRIES, skipped: int = 0
) -> Iterator[HistoryRow]:
    """Lists the versions, newest first. Changes come from comparing each with the one before."""
    authorize(actor, "env.list")
    asked = {"project_id": actor.project_id, "most": limit, "skipped": skipped}
    entries = list(actor.store.rows("environment_history", **asked))
    # Neighbouring versions are built on the same ones.
    read = lru_cache(maxsize=8)(lambda ref: secret_store.custody.read(ref))

    @lru_cache(maxsize=2)  # each version is compared with the one on either side
    def opened(secret_ref: str | None) -> Bundle:
        return read_chain(read, parsed_ref(secret_ref))[-1].bundle if secret_ref else Bundle()

    remarks = Remarks()
    for entry in entries:
        changes, unreadable = None, None
        try:
            if entry["is_pruned"] or entry["earlier_is_pruned"]:
                raise Refusal("secret_pruned", version=version_of(entry["secret_ref"]))
            after, before = opened(entry["secret_ref"]), opened(entry["earlier_secret_ref"])
            repinned = before.pinned_ids ^ after.pinned_ids
            differences = row_changes(before.rows, after.rows, repinned)
            changes = shown_changes(differences, before, after, remarks=remarks)
        except Refusal as refusal:
            if not refusal.code.startswith(("secret_", "vault_lacks_secret")):
                raise
            unreadable = refusal.code
        restored = entry["restored_version"] or ""
        undone = entry["undone_version"]
        yield HistoryRow(
            **run_act(actor.store, entry["subject_id"]),
            version=version_of(entry["secret_ref"]),
            operation=entry["operation"],
            subject=entry["subject_id"],
            occurred_at_ms=entry["occurred_at_ms"],
            event_id=entry["event_id"],
            restored_version=int(restored) if restored.isdecimal() else None,
            undone_version=int(undone) if undone else None,
            changes=changes,
            unreadable=unreadable,
            pruned=bool(entry["is_pruned"]),
        )


def versions_after(actor: Actor, version: int) -> int:
    """Counts the entries of the history that are newer than this version."""
    secret_ref = str(SecretRef(actor.project_id, SECRET_NAME, version))
    asked = {"project_id": actor.project_id, "secret_ref": secret_ref}
    return int(actor.store.call("environments_after", **asked)["count"])


def _newest_version(actor: Actor) -> int | None:
    return version_of(actor.store.call("environment", project_id=actor.project_id)["secret_ref"])


def restore(
    actor: Actor,
    secret_store: SecretStore,
    version: int,
    ask: Ask[None] | None = None,
    *,
    after_version: int | None = None,
    dry_run: bool = False,
) -> EnvChange[None]:
    """Append a new version with the rows of an old one. One after `after_version` is a conflict."""

    def take_old_rows(bundle: Bundle) -> None:
        secret_ref, _ = _find_version(actor, version)
        if after_version is not None and after_version != (_newest_version(actor) or 0):
            raise Refusal("envs_edited_meanwhile")
        old = secret_store.open(secret_ref)
        bundle.rows, bundle.last_id = old.rows, max(old.last_id, bundle.last_id)
        bundle.details = old.details

    target = str(version)
    return revise(
        actor, secret_store, take_old_rows, "env.restore", target=target, ask=ask, dry_run=dry_run
    )


def undo(
    actor: Actor,
    secret_store: SecretStore,
    version: int,
    ask: Ask[None] | None = None,
    *,
    dry_run: bool = False,
) -> EnvChange[None]:
    """Append a new version without the change that an old one made, and with all later ones."""

    def edit(bundle: Bundle) -> None:
        secret_ref, found = _find_version(actor, version)
        if found["earlier_is_pruned"]:
            raise Refusal("secret_pruned", version=version_of(found["earlier_secret_ref"]))
        before = secret_store.open(found["earlier_secret_ref"])
        undo_version(bundle, before, secret_store.open(secret_ref), version)

    return revise(
        actor, secret_store, edit, "env.undo", target=str(version), ask=ask, dry_run=dry_run
    )


def _find_version(actor: Actor, version: int) -> tuple[str, Row]:
    secret_ref = str(SecretRef(actor.project_id, SECRET_NAME, version))
    asked = {"project_id": actor.project_id, "secret_ref": secret_ref}
    if not (found := actor.store.call("environment_version", **asked)):
        raise Refusal("env_version_unknown", version=version, project_id=actor.project_id)
    if found["is_pruned"]:
        raise Refusal("secret_pruned", version=version)
    return secret_ref, found
