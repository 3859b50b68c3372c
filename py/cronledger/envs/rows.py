"""Env rows by their ids, with their values, for the holder of a token."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from cronledger.access.tokens import digest_of
from cronledger.envs import listing
from cronledger.envs.listing import ListedEnv
from cronledger.envs.versions import revise
from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.errors.refusal import Refusal
from cronledger.store.policy import Actor, authorize, perform


class Fields(NamedTuple):
    """None leaves a thing as it is."""

    name: str | None = None
    value: str | None = None
    remark: str | None = None
    labels: Sequence[str] | None = None
    enabled: bool | None = None


class EnvRows:
    """Each change is one new version, whole or not at all."""

    def __init__(self, actor: Actor, secret_store: SecretStore, token: str) -> None:
        self._actor, self._secret_store, self._token = actor, secret_store, token

    def search(self, text: str | None) -> list[ListedEnv]:
        envs = _listed(self._read())
        return listing.matching(envs, text) if text else envs

    def find(self, row_id: int) -> ListedEnv:
        return listing.find(_listed(self._read()), row_id)

    def add(self, rows: Iterable[Fields]) -> list[ListedEnv]:
        blank = EnvRow(0, None, None, "", enabled=True)
        return self._revise(lambda bundle: listing.append(bundle, [_with(blank, f) for f in rows]))

    def update(self, row_id: int, fields: Fields) -> ListedEnv:
        def edit(bundle: Bundle) -> list[int]:
            if not listing.edit(bundle, {row_id}, lambda row: _with(row, fields)):
                raise Refusal("env_id_unknown", row=row_id)
            return [row_id]

        return self._revise(edit)[0]

    def update_many(self, ids: Collection[int], fields: Fields) -> None:
        """An unknown id is passed over, here and below."""
        chosen = set(ids)
        self._revise(lambda bundle: listing.edit(bundle, chosen, lambda row: _with(row, fields)))

    def relabel(
        self, ids: Collection[int], change: Callable[[list[str]], list[str]]
    ) -> list[ListedEnv]:
        def relabelled(row: EnvRow) -> EnvRow:
            return _with(row, Fields(labels=change(listing.labels_of(row))))

        return self._revise(lambda bundle: listing.edit(bundle, set(ids), relabelled))

    def remove(self, ids: Collection[int]) -> None:
        self._revise(lambda bundle: listing.remove(bundle, set(ids)))

    def pin(self, ids: Collection[int], *, is_pinned: bool) -> None:
        self._revise(lambda bundle: listing.pin(bundle, set(ids), is_pinned=is_pinned))

    def move(self, row_id: int, index: int) -> ListedEnv:
        def edit(bundle: Bundle) -> list[int]:
            listing.move(bundle, row_id, index)
            return [row_id]

        return self._revise(edit)[0]

    def _read(self) -> bytes | None:
        """Bots poll, so only a token's first reading of each version is audited."""
        actor = self._actor
        authorize(actor, "env.read")
        newest = actor.store.call("environment", project_id=actor.project_id)
        reading = {"token_digest": digest_of(self._token), "position": newest["position"]}
        if not actor.store.call("token_has_read", project_id=actor.project_id, **reading):
            perform(actor, "note_token_read", **reading)
        return self._secret_store.read(newest["secret_ref"]) if newest["secret_ref"] else None

    def _revise(self, edit: Callable[[Bundle], list[int] | None]) -> list[ListedEnv]:
        """The rows whose ids the edit returns, as they are afterwards."""
        done = revise(self._actor, self._secret_store, lambda bundle: (bundle, edit(bundle)))
        bundle, ids = done.result
        if ids and done.version is None:  # it shows values, and has left no event of its own
            self._read()
        wanted = set(ids or ())
        return [env for env in listing.listed(bundle) if env.row.id in wanted]


@lru_cache(maxsize=1)  # bots poll, and nearly always find the same version
def _listed(plain: bytes | None) -> list[ListedEnv]:
    return listing.listed(Bundle.from_bytes(plain)) if plain else []


def _with(row: EnvRow, fields: Fields) -> EnvRow:
    labels = row.labels
    if fields.labels is not None and (fields.labels or labels not in (None, "[]")):
        labels = json.dumps(list(fields.labels), ensure_ascii=False, separators=(",", ":"))
    enabled = row.enabled if fields.enabled is None else fields.enabled
    return row._replace(
        name=row.name if fields.name is None else fields.name,
        value=row.value if fields.value is None else fields.value,
        remark=row.remark if fields.remark is None else fields.remark,
        labels=labels,
        enabled=enabled,
        skipped=row.skipped and not enabled,
    )
