"""The one editor of Env rows. Each function changes a bundle, which `versions.revise` then keeps.

The store holds no name or value, so the rules about them are kept here and not in SQL.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from cronledger.envs import listing
from cronledger.envs.listing import RowChoice
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.task_line import is_shell_identifier


class Fields(NamedTuple):
    """The fields to set in a row. None leaves a field as it is."""

    name: str | None = None
    value: str | None = None
    remark: str | None = None
    labels: Sequence[str] | None = None
    enabled: bool | None = None


def add(bundle: Bundle, wanted: Iterable[Fields]) -> list[EnvRow]:
    before = list(bundle.rows)
    blank = EnvRow(0, None, None, "", enabled=True)
    added = [bundle.add(_with(blank, fields)) for fields in wanted]
    if not added:
        raise Refusal("nothing_to_add")
    _check(before, bundle.rows)
    listing.keep_order(bundle, listing.listed(bundle))
    return added


def update(bundle: Bundle, choice: RowChoice, fields: Fields) -> list[EnvRow]:
    rows = [_with(row, fields) for row in choice.find(bundle)]
    if fields.enabled and not all(row.is_active for row in rows):
        raise Refusal("env_name_invalid")
    return _replace(bundle, rows)


def relabel(
    bundle: Bundle, choice: RowChoice, change: Callable[[list[str]], list[str]]
) -> list[EnvRow]:
    rows = choice.find(bundle)
    return _replace(
        bundle, [_with(row, Fields(labels=change(listing.labels_of(row)))) for row in rows]
    )


def set_variable(bundle: Bundle, fields: Fields) -> list[EnvRow]:
    """Make the value the whole variable. Returns its row, and then the rows that were disabled."""
    rows = [row for row in bundle.rows if row.name == fields.name]
    enabled = [row for row in rows if row.enabled]
    candidates = [row for row in (*enabled, *rows) if row.value == fields.value] + enabled
    if not candidates:
        return add(bundle, [fields])
    kept = _with(candidates[0], fields._replace(enabled=True))
    others = [row._replace(enabled=False) for row in enabled if row.id != kept.id]
    return _replace(bundle, [kept, *others])


def remove(bundle: Bundle, choice: RowChoice) -> list[EnvRow]:
    removed = choice.find(bundle)
    if gone := {row.id for row in removed}:
        staying = [env for env in listing.listed(bundle) if env.row.id not in gone]
        listing.keep_order(bundle, staying)
    return removed


def _with(row: EnvRow, fields: Fields) -> EnvRow:
    labels = row.labels
    if fields.labels is not None and (fields.labels or labels not in (None, "[]")):
        labels = json.dumps(list(fields.labels), ensure_ascii=False, separators=(",", ":"))
    enabled = row.enabled if fields.enabled is None else fields.enabled
    return row._replace(
        name=row.name if fields.name is None else fields.name,
        value=row.value if fields.value is None else fields.value,
        remark=row.remark if fields.remark in (None, row.remark or "") else fields.remark,
        labels=labels,
        enabled=enabled,
        skipped=row.skipped and not enabled,
    )


def _replace(bundle: Bundle, rows: list[EnvRow]) -> list[EnvRow]:
    """Replaces rows by their ids, each in its place."""
    before, by_id = bundle.rows, {row.id: row for row in rows}
    bundle.rows = [by_id.get(row.id, row) for row in before]
    _check(before, bundle.rows)
    return rows


def _check(before: list[EnvRow], after: list[EnvRow]) -> None:
    """Refuses a new bad name or duplicate. One that came from a panel may stay."""
    old = {row.id: row for row in before}
    rewritten, pairs = [], set()
    for row in after:
        was = old.get(row.id)
        if (not was or row.name != was.name) and not is_shell_identifier(row.name or ""):
            raise Refusal("env_name_invalid")
        if was and (row.name, row.value) == (was.name, was.value):
            pairs.add((row.name, row.value))
        else:
            rewritten.append(row)
    for row in rewritten:
        if (row.name, row.value) in pairs:
            raise Refusal("env_row_is_unique")
        pairs.add((row.name, row.value))
