"""How one version of the Envs differs from another, row by row."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypedDict

from cronledger.model.environment import Bundle, EnvRow
from cronledger.runtime.masking.masked_remarks import Remarks

_Key = tuple[int, str | None]


class ChangedRow(TypedDict):
    """What may be shown of a change: never a value."""

    id: int
    name: str | None
    what: list[str]
    remark: str  # masked


class RowChange(NamedTuple):
    row: EnvRow  # as it was, unless it is new
    what: tuple[str, ...]  # added, removed, value, remark, disabled, enabled, moved, details

    @property
    def is_loss(self) -> bool:
        if "remark" in self.what and self.row.remark:
            return True
        return not {"removed", "value", "disabled"}.isdisjoint(self.what)


def shown_changes(
    changes: Sequence[RowChange], *versions: Bundle, remarks: Remarks | None = None
) -> list[ChangedRow]:
    """Describes changes, with remarks masked by the values of those versions or of the rows."""
    remarks = remarks or Remarks()
    versions = versions or (Bundle([change.row for change in changes]),)
    return [
        ChangedRow(id=row.id, name=row.name, what=list(what), remark=remarks.of(row, *versions))
        for row, what in changes
    ]


def row_changes(
    before: list[EnvRow], after: list[EnvRow], repinned: Collection[int] = ()
) -> list[RowChange]:
    # With the name, since after a rollback an id may come to stand for another variable.
    old = {(row.id, row.name): row for row in before}
    new = {(row.id, row.name): row for row in after}
    old_order, new_order = [key for key in old if key in new], [key for key in new if key in old]
    moved = set() if old_order == new_order else _places(old_order) - _places(new_order)
    moved_keys = {key for key, _ in moved}
    changes = []
    for key, row in old.items():
        if key not in new:
            changes.append(RowChange(row, ("removed",)))
            continue
        has_moved = key in moved_keys or row.id in repinned
        if has_moved or row != new[key]:
            changes.append(RowChange(row, _differences(row, new[key], has_moved=has_moved)))
    return changes + [RowChange(row, ("added",)) for key, row in new.items() if key not in old]


def losses(changes: list[RowChange]) -> list[RowChange]:
    return [change for change in changes if change.is_loss]


def _places(keys: list[_Key]) -> set[tuple[_Key, int]]:
    """Pairs each row with its place among the rows of its name."""
    counts: Counter[str | None] = Counter()
    places = set()
    for row_id, name in keys:
        counts[name] += 1
        places.add(((row_id, name), counts[name]))
    return places


def _differences(old: EnvRow, new: EnvRow, *, has_moved: bool) -> tuple[str, ...]:
    found = {
        "value": old.value != new.value,
        "remark": (old.remark or "") != (new.remark or ""),
        "disabled": old.enabled and not new.enabled,
        "enabled": new.enabled and not old.enabled,
        "moved": has_moved,
    }
    what = tuple(word for word, differs in found.items() if differs)
    return what or ("details",)  # its labels, or where it came from
