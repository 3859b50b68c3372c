"""A log names an Env row by its id. Its remark tells the reader whose account that is."""

from cronledger.envs.versions import ignoring_unreadable_secrets, newest
from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import Bundle
from cronledger.runtime.masking.remarks import LABEL, annotated, remarks_of
from cronledger.store.policy import Actor


def with_remarks(actor: Actor, secret_store: SecretStore, log: str) -> str:
    """Adds the row's remark after each `[NAME #12]` in a log."""
    if not LABEL.search(log):
        return log
    return annotated(log, remarks_of(newest_if_readable(actor, secret_store).rows))


def newest_if_readable(actor: Actor, secret_store: SecretStore) -> Bundle:
    with ignoring_unreadable_secrets():
        return newest(actor, secret_store, with_values=False)
    return Bundle()  # a log is needed most while the secrets are out of reach
