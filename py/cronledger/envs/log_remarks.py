"""A log names an Env row by its id. Its remark tells the reader whose account that is."""

from cronledger.envs.versions import newest
from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import EnvRow
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.masking.remarks import LABEL, annotated, remarks_of
from cronledger.store.policy import Actor


def with_remarks(actor: Actor, secret_store: SecretStore, log: str) -> str:
    """Each `[NAME #12]` is followed by that row's remark, if it still has one."""
    if not LABEL.search(log):
        return log
    return annotated(log, remarks_of(_newest_rows(actor, secret_store)))


def _newest_rows(actor: Actor, secret_store: SecretStore) -> list[EnvRow]:
    try:
        return newest(actor, secret_store, with_values=False).rows
    except Refusal as refusal:
        if refusal.code.startswith("store_"):
            raise
        return []  # a log is needed most while the secrets are out of reach


def account_labels(actor: Actor, secret_store: SecretStore) -> dict[int, tuple[str, str]]:
    """Each row's name and remark, by its id."""
    rows = _newest_rows(actor, secret_store)
    remarks = remarks_of(rows)
    return {row.id: (row.name or "", remarks.get(row.id, "")) for row in rows}
