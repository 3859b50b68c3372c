"""Taking one version's change out of the newest rows, field by field."""

from collections import Counter
from typing import NamedTuple

from cronledger.envs import listing
from cronledger.model.environment import NO_DETAILS, Bundle, EnvRow
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.masking.masked_remarks import Remarks

# What a person sets, each with the phrase for a later change of it.
_FIELDS = {
    "name": "since_renamed",
    "value": "since_new_value",
    "remark": "since_new_remark",
    "enabled": "since_switched",
    "labels": "since_new_labels",
}


class _Conflict(Exception):
    def __init__(self, row: EnvRow, phrase: str) -> None:
        self.row, self.phrase = row, phrase


class _Rows(NamedTuple):
    """The rows of three versions, each by id and in their order."""

    before: dict[int, EnvRow]
    after: dict[int, EnvRow]
    now: dict[int, EnvRow]


def undo_version(bundle: Bundle, before: Bundle, after: Bundle, version: int) -> None:
    """Undoes one version's change in the bundle, or refuses if a later change conflicts."""
    rows = _Rows(*({row.id: row for row in each.rows} for each in (before, after, bundle)))
    try:
        order = _earlier_order(rows)
        undone = _with_removed_rows(rows, [row for each in order if (row := _undone(rows, each))])
        _require_no_new_duplicate(rows, undone)
    except _Conflict as conflict:
        row = conflict.row
        remark = Remarks().of(row, before, after, bundle)
        account = f"{remark} ({row.name} #{row.id})" if remark else f"{row.name} #{row.id}"
        raise Refusal(
            "env_changed_since", version=version, account=account, cause=Phrase(conflict.phrase)
        ) from None
    for row in undone:
        was, became = (each.details.get(row.id, NO_DETAILS) for each in (before, after))
        details = bundle.details.get(row.id, was)
        if row.id in rows.before and was.is_pinned != became.is_pinned:
            details = details._replace(is_pinned=was.is_pinned)
        bundle.details[row.id] = details
    bundle.rows = sorted(undone, key=lambda row: not bundle.details[row.id].is_pinned)
    listing.keep_order(bundle, listing.listed(bundle))


def _undone(rows: _Rows, row_id: int) -> EnvRow | None:
    """Returns one of the newest rows without the change, or None if the change added it."""
    was, became, row = rows.before.get(row_id), rows.after.get(row_id), rows.now[row_id]
    if became is None or was == became:
        return row
    # After a rollback an id may stand for another variable.
    if row.name != became.name and row.value != became.value and row != was:
        raise _Conflict(became, _FIELDS["name"])
    for field, phrase in _FIELDS.items():
        new, present = getattr(became, field) or None, getattr(row, field) or None
        old = (getattr(was, field) or None) if was else None
        if present != new and (was is None or old not in (new, present)):
            raise _Conflict(row, phrase)
    if was is None:
        return None
    changed = (field for field in EnvRow._fields if getattr(was, field) != getattr(became, field))
    return row._replace(**{field: getattr(was, field) for field in changed})


def _earlier_order(rows: _Rows) -> list[int]:
    """Returns the newest rows' ids, with those that the change moved back in their places."""
    common = rows.before.keys() & rows.after.keys() & rows.now.keys()
    old, new = ([each for each in ids if each in common] for ids in (rows.before, rows.after))
    moved = {one for one, other in zip(old, new, strict=True) if one != other}
    old, new, present = ([each for each in ids if each in moved] for ids in rows)
    if present not in (old, new):
        row_id = next(one for one, other in zip(present, new, strict=True) if one != other)
        raise _Conflict(rows.now[row_id], "since_moved")
    places = iter(old)
    return [next(places) if each in moved else each for each in rows.now]


def _with_removed_rows(rows: _Rows, staying: list[EnvRow]) -> list[EnvRow]:
    """Puts back each row that the change removed, below the row that was above it."""
    behind: dict[int | None, list[EnvRow]] = {None: [], **{row.id: [] for row in staying}}
    above = None
    for row in rows.before.values():
        if row.id in rows.now:
            above = row.id
            if row.id not in rows.after and rows.now[row.id].name != row.name:
                raise _Conflict(row, _FIELDS["name"])
        elif row.id not in rows.after:
            behind[above].append(row)
        elif rows.after[row.id] != row:
            raise _Conflict(row, "since_removed")
    return behind[None] + [each for row in staying for each in (row, *behind[row.id])]


def _require_no_new_duplicate(rows: _Rows, undone: list[EnvRow]) -> None:
    before, now, result = (
        Counter((row.name, row.value) for row in each)
        for each in (rows.before.values(), rows.now.values(), undone)
    )
    for row in undone:
        pair = row.name, row.value
        if result[pair] > max(1, before[pair], now[pair]):
            raise _Conflict(row, "since_added_again")
