"""Env rows for the holder of a token, as far as its scopes go. Values that it sees are audited."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

from cronledger.access.tokens import digest_of
from cronledger.envs import listing
from cronledger.envs.granted import only_granted
from cronledger.envs.listing import ListedEnv
from cronledger.envs.steering import require_no_steering
from cronledger.envs.versions import EnvChange, revise
from cronledger.envs.write_only import values_hidden, without_value
from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.sandbox.grants import Grants, grants_of
from cronledger.store.policy import Actor, auditing, authorize, holder_of, may, perform
from cronledger.store.targets import Target

_Result = TypeVar("_Result")


class TokenEnvs:
    def __init__(self, actor: Actor, secret_store: SecretStore, token: str, target: Target) -> None:
        self._target = target  # of a refusal
        self._actor, self._secret_store, self._token = actor, secret_store, token
        self._may_read = may(actor, "env.read")
        self._grants: Grants | None = None  # none if it has every variable
        if holder := holder_of(actor):
            project = actor.store.recall("project_sandboxes", project_id=actor.project_id)
            self._grants = grants_of(secret_store, project, holder)

    def search(self, text: str | None) -> list[ListedEnv]:
        envs = self._shown(_listed(self._read()))
        return listing.matching(envs, text) if text else envs

    def find(self, row_id: int) -> ListedEnv:
        if not (found := self._shown([e for e in _listed(self._read()) if e.row.id == row_id])):
            raise Refusal("env_row_unknown", row=row_id)
        return found[0]

    def _shown(self, envs: list[ListedEnv]) -> list[ListedEnv]:
        if grants := self._grants:
            envs = [env for env in envs if grants.allows(env.row.name or "")]
        return envs if self._may_read else list(map(without_value, envs))

    def _read(self) -> Bundle:
        """Opens the newest version. Bots poll, so a token's reading is audited once a version."""
        actor = self._actor
        authorize(actor, "env.list", self._target)
        digest = digest_of(self._token)
        newest = actor.store.call(
            "environment_for_token", project_id=actor.project_id, token_digest=digest
        )
        if self._may_read and not newest["has_read"]:
            reading = {"token_digest": digest, "position": newest["position"]}
            perform(actor, "note_token_read", operation="env.read", **reading)
        return self._secret_store.open(newest["secret_ref"])

    def revise(self, edit: Callable[[Bundle], _Result]) -> EnvChange[_Result]:
        """Applies an edit within the token's scopes and grants."""
        actor = self._actor

        def within_its_scopes(bundle: Bundle) -> _Result:
            with (
                only_granted(bundle, self._grants) if self._grants else nullcontext(),
                nullcontext() if self._may_read else values_hidden(bundle),
            ):
                before = list(bundle.rows)
                result = edit(bundle)
                # What a sandbox may write is only its own code, and a variable reaches all.
                if self._grants or not may(actor, "code.write"):
                    require_no_steering(before, bundle.rows)
            return result

        authorize(actor, "env.edit", self._target)
        with (
            auditing(actor, "env_name_steers_code", "code.write", self._target),
            auditing(actor, "env_change_needs_reading", "env.read", self._target),
        ):
            return revise(actor, self._secret_store, within_its_scopes, warns=False)

    def revise_and_show(self, edit: Callable[[Bundle], list[EnvRow]]) -> list[ListedEnv]:
        """Applies an edit, and returns its rows as they are afterwards."""
        done = self.revise(lambda bundle: (bundle, edit(bundle)))
        bundle, rows = done.result
        if rows and done.version is None:  # it shows values, and has left no event of its own
            self._read()
        ids = {row.id for row in rows}
        return self._shown([env for env in listing.listed(bundle) if env.row.id in ids])


_last_listed: tuple[Bundle, list[ListedEnv]] | None = None


def _listed(bundle: Bundle) -> list[ListedEnv]:
    """Lists a bundle's rows, and caches the result, since bots poll the same version."""
    global _last_listed
    last = _last_listed
    if last is None or last[0] != bundle:
        last = _last_listed = bundle, listing.listed(bundle)
    return last[1]
