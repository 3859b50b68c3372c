"""Taking a store's secrets to another place. Each is read back there before the store is told."""

from collections.abc import Iterable
from typing import TypedDict

from cronledger.keys.envelopes import Envelopes
from cronledger.keys.kept_secrets import newest_secrets
from cronledger.keys.secret_store import LOST, Custody, SecretStore, custody_at, parsed_ref
from cronledger.keys.vault import PROOF
from cronledger.keys.vault_path import SecretsPlace
from cronledger.model.errors.refusal import Refusal, as_refusal
from cronledger.store.policy import Actor, is_allowed_anywhere, require_allowed, verdict_of
from cronledger.store.readiness import writing


class Move(TypedDict):
    status: str  # created, or existing
    place: str | None  # none for a folder
    moved: int
    unreadable: list[int]  # old versions, as those of a retired key


def move_secrets(actor: Actor, secret_store: SecretStore, place: SecretsPlace | None) -> Move:
    """Moves every secret to the place, or with none to the home. Other writers wait meanwhile."""
    store = actor.store
    if not store.is_postgres:
        raise Refusal("vault_needs_postgres")
    source, target = secret_store.custody, custody_at(store, secret_store.home, place)
    if store.call("custody") == {"place": target.place}:  # whoever has no role sees no row
        if isinstance(source, Envelopes) and source.names() and not target.names():
            raise Refusal("secrets_are_in_a_folder")
        for line in newest_secrets(store):  # "existing" must not be said of an empty folder
            target.read(parsed_ref(line["secret_ref"]))
        return Move(status="existing", place=target.place, moved=0, unreadable=[])
    with writing(store):
        if store.call("holds_secrets") and is_allowed_anywhere(actor, "secret.move"):
            secret_store.present_keys()
        verdict = verdict_of(actor, "move_secrets", operation="secret.move", place=target.place)
        if verdict["outcome"] == "allowed":
            refs = [row["secret_ref"] for row in store.rows("secrets_to_move")]
            unreadable = copy_secrets(secret_store, target, refs)
            if len(refs) > len(unreadable):
                secret_store.present_keys(target)
    require_allowed(verdict)
    try:
        for ref in map(parsed_ref, refs):
            if ref.version not in unreadable:  # whoever finds the key again may still want it
                source.remove(ref.file_name)
        source.remove(PROOF.file_name)
        list(secret_store.remove_destroyed())
    except (Refusal, OSError) as error:
        cause = as_refusal(error)
        old = source.folder if isinstance(source, Envelopes) else source.place
        raise Refusal("old_secrets_remain", place=old, cause=cause.sentence) from None
    moved = len(refs) - len(unreadable)
    return Move(status="created", place=target.place, moved=moved, unreadable=unreadable)


def copy_secrets(
    source: SecretStore, target: Custody | None, secret_refs: Iterable[str]
) -> list[int]:
    """Copies secrets, or with no target only reads them. Returns the unreadable old versions."""
    newest = [line["secret_ref"] for line in newest_secrets(source.store)]
    needed = {str(ref) for secret_ref in newest for ref in source.read_through(secret_ref)}
    # A database that was restored from a dump may not know of a copy that it depends on.
    copies = {secret_ref for secret_ref in needed if parsed_ref(secret_ref).is_whole_copy}
    unreadable = set()
    if needed and isinstance(target, Envelopes):
        target.create_keyring()
    for secret_ref in dict.fromkeys([*secret_refs, *copies]):
        ref = parsed_ref(secret_ref)
        try:
            plain = source.read(secret_ref)
        except Refusal as refusal:
            if secret_ref in needed or refusal.code not in LOST:
                raise
            unreadable.add(ref.version)
            continue
        if target and not target.has(ref):
            target.write(ref, plain)
        if target and target.read(ref) != plain:
            raise Refusal("secret_not_authentic", version=ref.version)
    return sorted(unreadable)
