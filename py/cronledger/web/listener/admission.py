"""What becomes of a request as it arrives: it is read on, held, refused, or given to a thread."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

from cronledger.model.errors.refusal import Refusal
from cronledger.web import limits
from cronledger.web.address import Network
from cronledger.web.gateway import Gateway
from cronledger.web.listener.connection import Connection, IncomingRequest
from cronledger.web.listener.credentials import holder_of, is_from_a_known_browser
from cronledger.web.listener.fair_queue import FairQueue
from cronledger.web.proxies import is_proxy
from cronledger.web.visitors import forwarded_for, source_of

_ANSWERING_THREADS = 3
_LOG_TREES = ("open/logs", "api/logs")

Found = TypeVar("Found")


class Admission:
    """Routes arriving requests. It runs in the listener's loop, so it never waits for the store."""

    def __init__(
        self,
        gateway: Gateway,
        proxies: Sequence[Network],
        connections: Callable[[], list[Connection]],
    ) -> None:
        self._gateway, self._proxies, self._connections = gateway, proxies, connections
        self._answers, self._checks = FairQueue(_ANSWERING_THREADS), FairQueue(1)
        self._logins = FairQueue(1)  # each takes 32 MiB and much time, and anyone may try
        self._log_trees = FairQueue(1)  # each looks at every log's file
        self._held: list[Connection] = []  # large bodies, behind others of the same holder

    def judge(self, connection: Connection, incoming: IncomingRequest) -> None:
        """Decides what to do with a request, after each piece of it has arrived."""
        forwarded = forwarded_for(incoming.headers.get("X_FORWARDED_FOR", ""))
        if forwarded and is_proxy(self._proxies, connection.addr[0]):
            connection.source = source_of(forwarded)
        if incoming.error:
            self._answer(connection, incoming)
        elif incoming.size > limits.MAX_BODY_BYTES:
            self._answer(connection, incoming, Refusal("body_too_large"))
        elif incoming.size > limits.SMALL_BODY_BYTES and not incoming.may_be_large:
            self._ask(connection, incoming, holder_of, self._hold)
        elif not incoming.completed:
            connection.invite_the_body(incoming)
        elif (incoming.command, incoming.path.strip("/")) == ("POST", "login"):
            self._ask(connection, incoming, is_from_a_known_browser, self._queue_login)
        elif incoming.command in ("GET", "HEAD") and incoming.path.strip("/") in _LOG_TREES:
            connection.hand_over(incoming, is_last=self._is_full())
            self._log_trees.add(connection, connection.service)
        else:
            self._answer(connection, incoming)

    def release_held_bodies(self) -> None:
        if not self._held:
            return
        under_way = (each.current for each in self._connections())
        holders = [each.holder for each in under_way if each and each.may_be_large]
        held, self._held = self._held, []
        for connection in held:
            if not (connection.connected and (incoming := connection.incoming)):
                continue
            if holders.count(incoming.holder) >= limits.LARGE_BODIES_OF_A_HOLDER:
                self._held.append(connection)
                continue
            holders.append(incoming.holder)
            incoming.may_be_large, connection.is_paused = True, False
            self.judge(connection, incoming)

    def _ask(
        self,
        connection: Connection,
        incoming: IncomingRequest,
        question: Callable[[Gateway, Mapping[str, str]], Found],
        then: Callable[[Connection, IncomingRequest, Found], None],
    ) -> None:
        """Asks the store in a thread, and reads no more of the request until it has answered."""

        def go_on(step: Callable[[], None]) -> None:
            connection.is_being_checked = False
            step()

        def check() -> None:
            try:
                step = partial(
                    then, connection, incoming, question(self._gateway, incoming.headers)
                )
            except Refusal as refusal:
                step = partial(self._answer, connection, incoming, refusal)
            connection.in_the_loop(partial(go_on, step))

        connection.is_being_checked = True
        self._checks.add(connection, check)

    def _hold(self, connection: Connection, incoming: IncomingRequest, holder: str | None) -> None:
        if holder is None:
            self._answer(connection, incoming, Refusal("body_needs_a_login"))
        else:
            incoming.holder, connection.is_paused = holder, True
            self._held.append(connection)

    def _queue_login(
        self, connection: Connection, incoming: IncomingRequest, is_known: bool
    ) -> None:
        connection.hand_over(incoming, is_last=self._is_full())
        self._logins.add(connection, connection.service, goes_first=is_known)
        if (last := self._logins.take_out_beyond(limits.WAITING_LOGINS)) and last.current:
            self._gateway.crowding.note("logins_crowded", last.source)
            self._answer(last, last.current, Refusal("too_many_logins"))

    def _answer(
        self, connection: Connection, incoming: IncomingRequest, refusal: Refusal | None = None
    ) -> None:
        """Queues the request. The application renders a refusal, so a browser gets a page."""
        incoming.refusal = refusal
        connection.hand_over(incoming, is_last=self._is_full())
        self._answers.add(connection, connection.service)

    def _is_full(self) -> bool:
        return len(self._connections()) >= limits.CONNECTIONS
