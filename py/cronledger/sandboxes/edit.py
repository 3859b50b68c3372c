"""Granting and revoking variables, files and trust. Each change is one audit event."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cronledger.keys.grant_key import GrantKey
from cronledger.keys.kept_secrets import put_secret
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.context import NODE
from cronledger.runtime.sandbox.grants import can_be_granted
from cronledger.runtime.sandbox.project_layout import is_withheld, own_files
from cronledger.sandboxes.read import grant_key_of
from cronledger.store.policy import Actor, authorize, performing

_NAME_OR_PATTERN = re.compile(r"[A-Za-z_*][A-Za-z0-9_*]{0,254}")


class Grant(NamedTuple):
    holder: str
    kind: str  # variable, read, write or trust
    text: str  # a name, a pattern or a path
    is_granted: bool


def grant_variables(
    actor: Actor, secret_store: SecretStore, holder: str, names: Iterable[str], *, is_granted: bool
) -> bool:
    """Grants or revokes variables, which need not exist yet. Returns whether anything changed."""
    grants = [Grant(holder, "variable", name, is_granted) for name in dict.fromkeys(names)]
    for grant in grants:
        if not _NAME_OR_PATTERN.fullmatch(grant.text):
            raise Refusal("grant_name_invalid")
        if not (can_be_granted(grant.text) or holder.startswith("app/")):
            raise Refusal("variable_is_the_sandboxes_own", name=grant.text)
    return _set(actor, secret_store, holder, grants)


def allow_paths(
    actor: Actor, secret_store: SecretStore, holder: str, paths: Mapping[str, str | None]
) -> bool:
    """Opens paths to a sandbox. Each has `read`, `write`, or None to take it back."""
    grants = []
    for path, access in paths.items():
        real = os.path.realpath(os.path.expanduser(path))
        if access and not os.path.exists(real):
            raise Refusal("allowed_path_missing", path=path)
        if access and (
            real == "/" or is_withheld(real, own_files(secret_store), secret_store.home)
        ):
            raise Refusal("allowed_path_is_ours", path=path)
        grants += [Grant(holder, kind, real, kind == access) for kind in ("read", "write")]
    return _set(actor, secret_store, holder, grants)


def trust(actor: Actor, secret_store: SecretStore, holder: str, *, is_trusted: bool) -> bool:
    return _set(actor, secret_store, holder, [Grant(holder, "trust", "", is_trusted)])


def _set(actor: Actor, secret_store: SecretStore, holder: str, grants: list[Grant]) -> bool:
    authorize(actor, "grant.set", holder)
    return put_grants(actor, secret_store, "grant.set", holder, grants)


class _Unchanged(Exception):
    """Rolls back the event of a change that has turned out to be none."""


def put_grants(
    actor: Actor, secret_store: SecretStore, operation: str, target: str, grants: list[Grant]
) -> bool:
    store, project = actor.store, {"project_id": actor.project_id}
    try:
        with performing(actor, "begin_secret_change", operation=operation, target=target):
            has_names = any(grant.kind == "variable" for grant in grants)
            key = _kept_key(actor, secret_store) if has_names else GrantKey.new()
            before = store.call("grant_count", **project)
            store.call("put_grants", grants_json=json.dumps([_row(key, each) for each in grants]))
            if store.call("grant_count", **project) == before:
                raise _Unchanged
    except _Unchanged:
        return False
    return True


def _row(key: GrantKey, grant: Grant) -> list[object]:
    if grant.kind != "variable":
        return [*grant, None]
    return [*grant._replace(text=key.digest(grant.text)), key.seal(grant.text)]


def _kept_key(actor: Actor, secret_store: SecretStore) -> GrantKey:
    """Returns the key for names, and stores it if need be. A node makes do with the Envs' salt."""
    found = grant_key_of(actor, secret_store)
    if found and (found.is_kept or actor.subject_id == NODE):
        return found
    key = found or GrantKey.new()
    put_secret(actor, secret_store, "grant", "key", key.secret)
    return key
