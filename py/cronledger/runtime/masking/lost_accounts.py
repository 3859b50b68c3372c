"""Names the accounts that a script or an app took out. The store knows only their rows' ids."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypedDict

from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import Bundle
from cronledger.model.errors.catalog import Listed, Phrase, Phrases
from cronledger.model.errors.refusal import Refusal
from cronledger.model.text import printable
from cronledger.runtime.masking.masked_remarks import Remarks
from cronledger.store.base import Row

_NAMED_IN_A_MESSAGE, _LONGEST_NAME = 20, 60
_PHRASES = {
    ("task", "disabled"): "task_disabled_accounts",
    ("task", "removed"): "task_removed_accounts",
    ("app", "disabled"): "app_disabled_accounts",
    ("app", "removed"): "app_removed_accounts",
}


class LostAccount(TypedDict):
    id: int
    name: str | None  # none if the version that had it cannot be read
    remark: str  # masked
    change: str  # disabled, or removed
    occurred_at_ms: int
    by_task_name: str | None
    by_run: int | None
    by_app: str | None


def named_losses(secret_store: SecretStore, losses: Sequence[Row]) -> Iterator[LostAccount]:
    """Yields the account that each row of the view loss_overview is about."""
    remarks = Remarks()
    for secret_ref, of_version in groupby(losses, lambda loss: loss["naming_ref"]):
        version = _opened(secret_store, secret_ref)
        rows = {row.id: row for row in version.rows}
        for loss in of_version:
            row = rows.get(loss["row_id"])
            yield LostAccount(
                id=loss["row_id"],
                name=row.name if row else None,
                remark=remarks.of(row, version) if row else "",
                change=loss["change"],
                occurred_at_ms=loss["occurred_at_ms"],
                by_task_name=loss["task_name"],
                by_run=loss["run_id"],
                by_app=loss["app"],
            )


def losses_in_words(secret_store: SecretStore, losses: Sequence[Row], most: int) -> Phrase:
    """Words the losses, as in "the task Check disabled ann (COOKIE #3), bob (COOKIE #7)"."""
    labels = defaultdict(list)
    for account in named_losses(secret_store, losses[:most]):
        key = _PHRASES["app" if account["by_app"] else "task", account["change"]]
        label = f"{printable(account['name'] or '')[:_LONGEST_NAME]} #{account['id']}".lstrip()
        labels[key, account["by_app"] or account["by_task_name"]].append(
            f"{account['remark']} ({label})" if account["remark"] else label
        )
    phrases = [Phrase(key, who=who, accounts=Listed(each)) for (key, who), each in labels.items()]
    if len(losses) > most:
        phrases.append(Phrase("more_accounts", count=len(losses) - most))
    return Phrases(phrases)


def with_account_names(secret_store: SecretStore, notification: Row) -> Row:
    """Adds the accounts' names to a notification about lost accounts, as it is being sent."""
    if notification["kind"] != "accounts_lost":
        return notification
    losses = list(secret_store.store.rows("losses_of_message", **notification))
    text = losses_in_words(secret_store, losses, _NAMED_IN_A_MESSAGE).text(notification["language"])
    return notification | {"detail": text[:1].upper() + text[1:]}


def _opened(secret_store: SecretStore, secret_ref: str | None) -> Bundle:
    """Opens a version, or returns an empty one: a loss is worth telling even without names."""
    try:
        return secret_store.open(secret_ref)
    except Refusal as refusal:
        if refusal.code.startswith("store_"):
            raise
        return Bundle()
