"""What the store is told of the rows that a version changes: ids and keyed digests."""

import hmac
from collections.abc import Iterator
from typing import NamedTuple

from cronledger.model.accounts import identity_of
from cronledger.model.environment import NO_DETAILS, Bundle, EnvRow

_JUST_ADDED_MS = 60_000


class AccountChange(NamedTuple):
    """One changed row, which `note_account_changes` reads as a JSON array in this order."""

    row_id: int
    change: str  # added, enabled, edited (while enabled), disabled, removed or other
    name_digest: str
    value_digest: str
    identity_digest: str | None
    remark_digest: str | None
    created_at_ms: int | None


def account_changes(before: Bundle, after: Bundle, now_ms: int) -> list[AccountChange]:
    def digest(text: str | None) -> str:
        return hmac.digest(after.salt.encode(), ascii(text).encode(), "sha256")[:16].hex()

    return [
        AccountChange(
            row.id,
            change,
            digest(row.name),
            digest(row.value),
            digest(identity) if (identity := identity_of(row.value)) else None,
            digest(row.remark) if row.remark else None,
            _created_at_ms(before, row),
        )
        for row, change in _changed_rows(before, after, now_ms)
    ]


def _changed_rows(before: Bundle, after: Bundle, now_ms: int) -> Iterator[tuple[EnvRow, str]]:
    old, new = ({row.id: row for row in bundle.rows} for bundle in (before, after))
    taken_out = [(row, "removed") for row in before.rows if row.id not in new]
    for row in after.rows:
        if (was := old.get(row.id)) is None:
            yield row, "added"
        elif was.enabled and not row.enabled:
            taken_out.append((was, "disabled"))
        elif row.enabled and row != was:
            yield row, "edited" if was.enabled else "enabled"
        elif row != was:
            yield row, "other"
    if taken_out:
        # A tool may add the renewed cookie first, or remove a second copy of an account.
        in_use = [row for row in after.rows if row.enabled and row.id in old]
        identities = {(row.name, identity_of(row.value)) for row in in_use}
        newest_by_remark = {
            (row.name, row.remark): row.id
            for row in sorted(in_use)
            if row.remark and (_created_at_ms(after, row) or 0) > now_ms - _JUST_ADDED_MS
        }
        for row, change in taken_out:
            if identity := identity_of(row.value):
                is_superseded = (row.name, identity) in identities
            else:
                is_superseded = newest_by_remark.get((row.name, row.remark or ""), 0) > row.id
            yield row, "other" if is_superseded else change


def _created_at_ms(bundle: Bundle, row: EnvRow) -> int | None:
    return bundle.details.get(row.id, NO_DETAILS).created_at_ms
