"""Env rows for a sandboxed script, or for an app that was given only some variables."""

from collections.abc import Iterator
from contextlib import contextmanager

from cronledger.envs import listing
from cronledger.model.environment import Bundle
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.sandbox.grants import Grants


@contextmanager
def only_granted(bundle: Bundle, grants: Grants) -> Iterator[None]:
    """Shows the block only the granted rows, and refuses a row of any other name from it."""
    whole, details = listing.listed(bundle), bundle.details
    others = {env.row.id for env in whole if not grants.allows(env.row.name or "")}
    listing.keep_order(bundle, [env for env in whole if env.row.id not in others])
    before = listing.listed(bundle)
    yield
    for row in bundle.rows:
        if not grants.allows(row.name or ""):
            raise Refusal("variable_not_granted", name=row.name)
    if (after := listing.listed(bundle)) == before:
        bundle.rows, bundle.details = [env.row for env in whole], details
        return
    # Its rows take the places that its rows had, in their new order. Added ones go last.
    own, gone = iter(after), {env.row.id for env in before} - {env.row.id for env in after}
    staying = (env for env in whole if env.row.id not in gone)
    merged = [env if env.row.id in others else next(own) for env in staying]
    bundle.details = details | bundle.details
    listing.keep_order(bundle, sorted([*merged, *own], key=lambda env: not env.is_pinned))
