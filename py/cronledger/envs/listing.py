"""A Project's Env rows as the panel lists them: pinned first, and then by falling position.

The order of the bundle's rows is the truth, since that is how accounts are joined. A position is
kept only so that a client sees the same one again, and is made anew where it no longer fits.
"""

import fnmatch
import json
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote

from cronledger.model.environment import NO_DETAILS, Bundle, EnvRow
from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.instants import panel_instant_ms

_TOP, _STEP = 4_500_000_000_000_000, 10_000_000_000
_LIKE_AS_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


class ListedEnv(NamedTuple):
    row: EnvRow
    position: int
    is_pinned: bool
    created_at_ms: int
    changed_at_ms: int


class RowChoice(NamedTuple):
    """The rows of a variable, or those of some ids, or those that are both."""

    name: str | None = None
    ids: Collection[int] | None = None
    skips_unknown: bool = False  # as the panel's calls on many ids do

    def find(self, bundle: Bundle) -> list[EnvRow]:
        ids = None if self.ids is None else set(self.ids)
        found = [
            row
            for row in bundle.rows
            if self.name in (None, row.name) and (ids is None or row.id in ids)
        ]
        if ids is None and not found:
            raise Refusal("env_unknown", name=self.name)
        if ids and not self.skips_unknown and (unknown := ids - {row.id for row in found}):
            raise Refusal("env_row_unknown", row=min(unknown))
        return found


def one_row(row_id: int) -> RowChoice:
    return RowChoice(ids=[row_id])


def labels_of(row: EnvRow) -> list[str]:
    if row.labels not in (None, "[]"):
        with suppress(ValueError):
            if isinstance(labels := json.loads(row.labels), list):
                return labels
    return []


def listed(bundle: Bundle) -> list[ListedEnv]:
    found: list[ListedEnv] = []
    for row in bundle.rows:
        kept = bundle.details.get(row.id, NO_DETAILS)
        above = found[-1] if found else None
        is_pinned = kept.is_pinned and (above is None or above.is_pinned)
        ceiling = above.position if above and above.is_pinned == is_pinned else None
        position = kept.position
        if position is None or (ceiling is not None and position >= ceiling):
            position = (_TOP if ceiling is None else ceiling) - _STEP
        created = kept.created_at_ms or panel_instant_ms(row.origin[1] if row.origin else None)
        found.append(ListedEnv(row, position, is_pinned, created, kept.changed_at_ms or created))
    return found


def matching(envs: Iterable[ListedEnv], search: str) -> list[ListedEnv]:
    """Filters the rows as SQL's LIKE would, by the text or by its percent-encoded form."""
    forms = {search, quote(search, safe=";,/?:@&=+$!*'()#")}
    globs = (fnmatch.translate(f"*{form.translate(_LIKE_AS_GLOB)}*") for form in forms)
    matches = re.compile("|".join(globs), re.IGNORECASE | re.ASCII).match
    return [
        env
        for env in envs
        if any(matches(text or "") for text in (env.row.name, env.row.value, env.row.remark))
    ]


def pin(bundle: Bundle, choice: RowChoice, *, is_pinned: bool) -> None:
    before, ids = listed(bundle), {row.id for row in choice.find(bundle)}
    envs = [env._replace(is_pinned=is_pinned) if env.row.id in ids else env for env in before]
    if envs != before:
        keep_order(bundle, sorted(envs, key=lambda env: (not env.is_pinned, -env.position)))


def move(bundle: Bundle, row_id: int, index: int) -> list[EnvRow]:
    """Moves a row to an index of the whole list, but keeps pinned rows above the others."""
    envs = listed(bundle)
    (row,) = one_row(row_id).find(bundle)
    moved = envs[bundle.rows.index(row)]
    pinned = [env for env in envs if env.is_pinned]
    peers = [env for env in envs if env.is_pinned == moved.is_pinned and env != moved]
    place = max(0, min(index - (0 if moved.is_pinned else len(pinned)), len(peers)))
    if 0 < place < len(peers):
        position = (peers[place - 1].position + peers[place].position) // 2
    elif peers:
        position = peers[-1].position - _STEP if place else peers[0].position + _STEP
    else:
        return [row]
    peers.insert(place, moved._replace(position=position))
    arranged = peers + envs[len(pinned) :] if moved.is_pinned else pinned + peers
    if [env.row for env in arranged] != bundle.rows:
        keep_order(bundle, arranged)
    return [row]


def put_before(bundle: Bundle, row_id: int, other_id: int) -> None:
    """Moves a row above another, unless it is above it already."""
    RowChoice(ids=[row_id, other_id]).find(bundle)
    ids = [row.id for row in bundle.rows]
    if ids.index(row_id) > ids.index(other_id):
        pin(bundle, one_row(row_id), is_pinned=other_id in bundle.pinned_ids)
        ids = [row.id for row in bundle.rows if row.id != row_id]
        move(bundle, row_id, ids.index(other_id))


def keep_order(bundle: Bundle, envs: list[ListedEnv]) -> None:
    bundle.rows = [env.row for env in envs]
    bundle.details = {
        env.row.id: bundle.details.get(env.row.id, NO_DETAILS)._replace(
            position=env.position, is_pinned=env.is_pinned
        )
        for env in envs
    }
