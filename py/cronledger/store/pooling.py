"""Noticing a pooler that gives one session to many clients, before anything is left in it.

A command's role, its settings and some locks belong to the session, and would reach others.
"""

import selectors
from collections.abc import Callable
from contextlib import closing
from typing import Any

import psycopg

from cronledger.model.errors.refusal import Refusal

_ROUNDS, _WAIT_SECONDS = 3, 2


def require_own_session(
    connection: psycopg.Connection[Any], connect: Callable[[], psycopg.Connection[Any]], query: str
) -> None:
    """Refuses a pooled session. `query` gives the backend's id, which no two sessions share."""
    ours = _backend(connection, query)
    if ours == connection.info.backend_pid:  # which a pooler makes up
        return
    with closing(connect()) as other:
        for _ in range(_ROUNDS):
            theirs = _backend(other, query, _WAIT_SECONDS)
            if theirs == ours or _backend(connection, query) != ours:
                raise Refusal("store_is_pooled")
            if theirs is None:  # the pool is used up, and has not lent ours
                return


def _backend(
    connection: psycopg.Connection[Any], query: str, seconds: float | None = None
) -> int | None:
    """Returns the backend's process id, or None if there is no answer in time."""
    line = connection.pgconn
    line.send_query(query.encode())
    with selectors.PollSelector() as waiting:  # select() takes no descriptor above 1,023
        waiting.register(line.socket, selectors.EVENT_READ)
        if not waiting.select(seconds):
            return None
    answer, *_ = iter(line.get_result, None)
    if answer.status != psycopg.pq.ExecStatus.TUPLES_OK:
        raise psycopg.OperationalError(answer.error_message.decode(errors="replace"))
    return int(answer.get_value(0, 0) or 0)
