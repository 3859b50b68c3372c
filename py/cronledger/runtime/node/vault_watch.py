"""How a node keeps its Vault token alive, and tells of an outage before a run fails of it."""

import os
from collections.abc import Callable
from contextlib import suppress

from cronledger.keys.secret_store import LOST, SecretStore
from cronledger.keys.vault import VaultSecrets
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.context import NodeContext
from cronledger.runtime.node.node_problems import NodeProblems
from cronledger.runtime.wakeup import uptime
from cronledger.store.base import Store

OUT_OF_REACH = "secrets_out_of_reach"
_LOOK_SECONDS = 14
_NOT_RENEWED = (
    "vault_token_not_renewed: Vault does not renew the token. If it expires, runs will fail."
    " Use a periodic token, whose policy allows auth/token/renew-self."
)


class VaultWatch:
    def __init__(
        self, node_context: NodeContext, problems: NodeProblems, say: Callable[[str], None]
    ) -> None:
        self._node_context, self._problems, self._say = node_context, problems, say
        # The channels' addresses by SecretRef, kept so that an outage of Vault can be reported.
        self._addresses: dict[str, bytes] = {}
        self._look_at, self._is_renewed = 0.0, True
        self._failure: str | None = None
        self._told: str | None = ""  # no code, so that the first look ends an older node's alert

    def address_of(self, store: Store, secret_ref: str) -> str:
        """Returns a channel's address, from memory if Vault has given it before."""
        kept = self._addresses.get(secret_ref)
        return (kept or self._node_context.secret_store_of(store).read(secret_ref)).decode()

    def step(self, store: Store) -> None:
        if not store.is_postgres:
            return
        secrets = self._node_context.secret_store_of(store)
        try:
            if uptime() >= self._look_at:
                self._look(store, secrets)
            if not self._failure:
                self._renew(secrets)
        except Refusal as refusal:
            if refusal.code.startswith("store_"):
                raise
            # Asking a Vault that does not answer holds up the scheduler. A refusal comes at once.
            pause = _LOOK_SECONDS if refusal.code == "vault_unreachable" else 0
            self._failure, self._look_at = refusal.code, uptime() + pause
        self._problems.note("secrets", self._failure and f"{OUT_OF_REACH}:{self._failure}")
        if self._failure != self._told:
            with store.transaction():
                store.call("note_secrets", machine=os.uname().nodename, failure=self._failure)
            self._told = self._failure

    def _look(self, store: Store, secrets: SecretStore) -> None:
        secrets.require_within_reach()
        _present_keys(secrets)
        rows = list(store.rows("channel_secrets")) if secrets.is_external else []
        addresses = {}
        for ref in (row["secret_ref"] for row in rows):
            try:
                addresses[ref] = self._addresses.get(ref) or secrets.read(ref)
            except Refusal as refusal:  # one that is lost is that channel's failure alone
                if refusal.code not in (*LOST, "secret_not_authentic"):
                    raise
        self._addresses, self._failure = addresses, None
        self._look_at = uptime() + _LOOK_SECONDS

    def _renew(self, secrets: SecretStore) -> None:
        if isinstance(vault := secrets.custody, VaultSecrets):
            is_renewed = vault.renew_token()
            if is_renewed is not None:
                if self._is_renewed and not is_renewed:
                    self._say(_NOT_RENEWED)
                    self._look_at = 0  # it may have been revoked
                self._is_renewed = is_renewed


def _present_keys(secrets: SecretStore) -> None:
    """Presents this node's keys to the store, so that their holders may write secrets."""
    proofs = []
    # There is no key before the first secret, and a run that lacks one says so itself.
    with suppress(Refusal, OSError):
        proofs = secrets.custody.key_proofs() if secrets.store.call("store_identity") else []
    if proofs:
        secrets.store.call("present_keys", proofs=proofs)
