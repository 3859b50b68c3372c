"""Bringing variables in after the migration, from the panel again."""

from collections import defaultdict
from collections.abc import Iterable

from cronledger.adoption.review.env_decision import by_name, skipping
from cronledger.model.environment import Bundle, EnvRow

NAMELESS = "(no name)"


def sync(bundle: Bundle, panel_rows: list[EnvRow], skipped: Iterable[str] = ()) -> dict[str, str]:
    """Make the panel's variables what they are in the panel. Says how each name changed.

    Nothing is removed: a row that the panel has lost, or whose name it takes over, is disabled.
    """
    before = list(bundle.rows)
    known = {row.origin: row.id for row in before if row.origin}
    names = {*skipped, *(row.name for row in before if row.skipped and row.name)}
    mirrored = skipping(panel_rows, names)
    origins = {row.origin for row in mirrored}
    taken = by_name(mirrored).keys() - {row.name for row in before if row.origin}

    synced = Bundle([], bundle.last_id)
    for row in mirrored:
        if row.origin in known:
            synced.rows.append(row._replace(id=known[row.origin]))
        else:
            synced.add(row)
    synced.rows += [
        row._replace(enabled=False) if row.origin or row.name in taken else row
        for row in before
        if row.origin not in origins
    ]

    old, new, in_panel = _grouped(before), _grouped(synced.rows), _grouped(mirrored)
    changes = {
        name: _change(old.get(name, []), in_panel.get(name, []))
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    }
    if changes:
        bundle.rows, bundle.last_id = synced.rows, synced.last_id
    return changes


def _change(stored: list[EnvRow], in_panel: list[EnvRow]) -> str:
    if not stored:
        return "new"
    if not in_panel:
        return "gone from the panel"
    if not by_name(in_panel) and by_name(stored):
        return "will be disabled"
    is_known = {row.origin for row in stored} & {row.origin for row in in_panel}
    return "changed" if is_known else "replaced by rows that are all new: is this the same panel?"


def _grouped(rows: list[EnvRow]) -> dict[str, list[EnvRow]]:
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.name or NAMELESS].append(row)
    return dict(grouped)
