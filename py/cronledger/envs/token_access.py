"""Env rows with their values, for the holder of a token. What it is shown is audited."""

from collections.abc import Callable
from functools import lru_cache

from cronledger.access.tokens import digest_of
from cronledger.envs import listing
from cronledger.envs.listing import ListedEnv
from cronledger.envs.versions import revise
from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import Bundle, EnvRow
from cronledger.store.policy import Actor, authorize, perform


class TokenEnvs:
    def __init__(self, actor: Actor, secret_store: SecretStore, token: str) -> None:
        self._actor, self._secret_store, self._token = actor, secret_store, token

    def search(self, text: str | None) -> list[ListedEnv]:
        _, envs = _listed(self._read())
        return listing.matching(envs, text) if text else envs

    def find(self, row_id: int) -> ListedEnv:
        bundle, envs = _listed(self._read())
        (row,) = listing.one_row(row_id).find(bundle)
        return envs[bundle.rows.index(row)]

    def _read(self) -> bytes | None:
        """Bots poll, so only a token's first reading of each version is audited."""
        actor = self._actor
        authorize(actor, "env.read")
        newest = actor.store.call("environment", project_id=actor.project_id)
        reading = {"token_digest": digest_of(self._token), "position": newest["position"]}
        if not actor.store.call("token_has_read", project_id=actor.project_id, **reading):
            perform(actor, "note_token_read", **reading)
        return self._secret_store.read(newest["secret_ref"]) if newest["secret_ref"] else None

    def revise(self, edit: Callable[[Bundle], object]) -> None:
        """For a call whose answer shows no row."""
        revise(self._actor, self._secret_store, edit)

    def revise_and_show(self, edit: Callable[[Bundle], list[EnvRow]]) -> list[ListedEnv]:
        """The rows that the edit returns, as they are afterwards."""
        done = revise(self._actor, self._secret_store, lambda bundle: (bundle, edit(bundle)))
        bundle, rows = done.result
        if rows and done.version is None:  # it shows values, and has left no event of its own
            self._read()
        ids = {row.id for row in rows}
        return [env for env in listing.listed(bundle) if env.row.id in ids]


@lru_cache(maxsize=1)  # bots poll, and nearly always find the same version
def _listed(plain: bytes | None) -> tuple[Bundle, list[ListedEnv]]:
    bundle = Bundle.from_bytes(plain) if plain else Bundle()
    return bundle, listing.listed(bundle)
