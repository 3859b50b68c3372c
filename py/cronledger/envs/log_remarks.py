"""A log names an Env row by its id. Its remark tells the reader whose account that is."""

import re

from cronledger.envs.versions import newest
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.store.policy import Actor

_LABEL = re.compile(r"\[[^\[\]\n]{0,200} #([0-9]{1,18})\]")
_LONGEST_REMARK = 60


def with_remarks(actor: Actor, secret_store: SecretStore, log: str) -> str:
    """Each `[NAME #12]` is followed by that row's remark, if it still has one."""
    if not _LABEL.search(log):
        return log
    try:
        rows = newest(actor, secret_store, with_values=False).rows
    except Refusal as refusal:
        if refusal.code.startswith("store_"):
            raise
        return log  # a log is needed most while the secrets are out of reach
    remarks = {row.id: " ".join((row.remark or "").split())[:_LONGEST_REMARK] for row in rows}

    def annotated(label: re.Match[str]) -> str:
        remark = remarks.get(int(label[1]))
        return f"{label[0]}({remark})" if remark else label[0]

    return _LABEL.sub(annotated, log)
