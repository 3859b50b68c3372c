"""What becomes of a request as it arrives: it is read on, held, refused, or given to a thread."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from cronledger.model.errors.refusal import Refusal
from cronledger.web import limits
from cronledger.web.address import Network
from cronledger.web.gateway import Gateway
from cronledger.web.listener.connection import Arrival, Connection
from cronledger.web.listener.credentials import holder_of, is_from_a_known_browser
from cronledger.web.listener.turns import Turns
from cronledger.web.proxies import forwarded_for, is_proxy
from cronledger.web.visitors import source_of

_ANSWERING_THREADS = 3
_LOG_TREES = ("open/logs", "api/logs")

Found = TypeVar("Found")


class Admission:
    """Its methods run in the listener's loop, which must never wait for the store."""

    def __init__(
        self,
        gateway: Gateway,
        proxies: Sequence[Network],
        connections: Callable[[], list[Connection]],
    ) -> None:
        self._gateway, self._proxies, self._connections = gateway, proxies, connections
        self._answers, self._checks = Turns(_ANSWERING_THREADS), Turns(1)
        self._logins = Turns(1)  # each takes 32 MiB and much time, and anyone may try
        self._log_trees = Turns(1)  # each looks at every log's file
        self._held: list[Connection] = []  # large bodies, behind others of the same holder

    def judge(self, connection: Connection, arrival: Arrival) -> None:
        """After each piece of a request."""
        forwarded = forwarded_for(arrival.headers.get("X_FORWARDED_FOR", ""))
        if forwarded and is_proxy(self._proxies, connection.addr[0]):
            connection.source = source_of(forwarded)
        if arrival.error:
            self._answer(connection, arrival)
        elif arrival.size > limits.MAX_BODY_BYTES:
            self._answer(connection, arrival, Refusal("body_too_large"))
        elif arrival.size > limits.SMALL_BODY_BYTES and not arrival.may_be_large:
            self._ask(connection, arrival, holder_of, self._hold)
        elif not arrival.completed:
            connection.invite_the_body(arrival)
        elif (arrival.command, arrival.path.strip("/")) == ("POST", "login"):
            self._ask(connection, arrival, is_from_a_known_browser, self._queue_login)
        elif arrival.command in ("GET", "HEAD") and arrival.path.strip("/") in _LOG_TREES:
            connection.hand_over(arrival, is_last=self._is_full())
            self._log_trees.add(connection, connection.service)
        else:
            self._answer(connection, arrival)

    def release_held_bodies(self) -> None:
        if not self._held:
            return
        under_way = (each.current for each in self._connections())
        holders = [each.holder for each in under_way if each and each.may_be_large]
        held, self._held = self._held, []
        for connection in held:
            if not (connection.connected and (arrival := connection.arrival)):
                continue
            if holders.count(arrival.holder) >= limits.LARGE_BODIES_OF_A_HOLDER:
                self._held.append(connection)
                continue
            holders.append(arrival.holder)
            arrival.may_be_large, connection.is_paused = True, False
            self.judge(connection, arrival)

    def _ask(
        self,
        connection: Connection,
        arrival: Arrival,
        question: Callable[[Gateway, Mapping[str, str]], Found],
        then: Callable[[Connection, Arrival, Found], None],
    ) -> None:
        """Nothing more is read until the store has answered."""

        def go_on(step: Callable[[], None]) -> None:
            connection.is_being_checked = False
            step()

        def check() -> None:
            try:
                step = partial(then, connection, arrival, question(self._gateway, arrival.headers))
            except Refusal as refusal:
                step = partial(self._answer, connection, arrival, refusal)
            connection.in_the_loop(partial(go_on, step))

        connection.is_being_checked = True
        self._checks.add(connection, check)

    def _hold(self, connection: Connection, arrival: Arrival, holder: str | None) -> None:
        if holder is None:
            self._answer(connection, arrival, Refusal("body_needs_a_login"))
        else:
            arrival.holder, connection.is_paused = holder, True
            self._held.append(connection)

    def _queue_login(self, connection: Connection, arrival: Arrival, is_known: bool) -> None:
        connection.hand_over(arrival, is_last=self._is_full())
        self._logins.add(connection, connection.service, goes_first=is_known)
        if (last := self._logins.take_out_beyond(limits.WAITING_LOGINS)) and last.current:
            self._gateway.crowding.note("logins_crowded", last.source)
            self._answer(last, last.current, Refusal("too_many_logins"))

    def _answer(
        self, connection: Connection, arrival: Arrival, refusal: Refusal | None = None
    ) -> None:
        """The application says a refusal, so that a browser gets it as a page."""
        arrival.refusal = refusal
        connection.hand_over(arrival, is_last=self._is_full())
        self._answers.add(connection, connection.service)

    def _is_full(self) -> bool:
        return len(self._connections()) >= limits.CONNECTIONS
