"""Env rows for a token that may add and update them, but may read no value."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from cronledger.envs.listing import ListedEnv
from cronledger.model.environment import Bundle
from cronledger.model.errors.refusal import Refusal


def without_value(env: ListedEnv) -> ListedEnv:
    """Hides the value, and the time of change, which would tell whether an update differed."""
    return env._replace(row=env.row._replace(value=""), changed_at_ms=env.created_at_ms)


@contextmanager
def values_hidden(bundle: Bundle) -> Iterator[None]:
    """Replaces each value with a random word for the block, so no refusal confirms a guess.

    It may not remove a row, nor rename one, which would hand its value to another script.
    """
    before, word = {row.id: row for row in bundle.rows}, secrets.token_hex(16)
    bundle.rows = [row._replace(value=f"{word}{row.id}") for row in bundle.rows]
    yield
    names = {row.id: row.name for row in bundle.rows}
    if any(row.id not in names or names[row.id] != row.name for row in before.values()):
        raise Refusal("env_change_needs_reading")
    # A client that sends back the empty value that it was shown does not mean to erase it.
    bundle.rows = [
        row._replace(value=before[row.id].value)
        if row.id in before and row.value in ("", f"{word}{row.id}")
        else row
        for row in bundle.rows
    ]
