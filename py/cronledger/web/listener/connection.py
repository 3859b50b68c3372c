"""One connection of waitress's, changed so that a request can be judged while it arrives."""

import json
import re
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any

from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser, ParsingError
from waitress.task import ErrorTask, WSGITask
from waitress.utilities import BadRequest

from cronledger.model.errors.refusal import Refusal
from cronledger.web import limits
from cronledger.web.api.cross_origin import ANY_ORIGIN
from cronledger.web.app import cross_origin
from cronledger.web.bodies import REFUSAL_KEY

_START_LINE = re.compile(rb"[^ \r]++ [^ \r]++(?: HTTP/\d\.\d)?[ \t]*+\r\n")
_LONGEST_BLANK = b" " * 256
_TABS_AS_SPACES = bytes.maketrans(b"\t\r\n", b"   ")


class IncomingRequest(HTTPRequestParser):
    """A request, from its first byte until it is answered."""

    headers: dict[str, str]
    path: str
    command: Any  # a str, whatever waitress's stubs say
    holder: str | None = None  # of its token or session. Only a large body is asked for one.
    may_be_large = False
    refusal: Refusal | None = None

    @property
    def size(self) -> int:
        """The size of the body, as far as it is known."""
        return max(self.content_length, self.body_bytes_received)

    @property
    def refusal_headers(self) -> list[tuple[str, str]]:
        """The headers of an answer that the listener gives itself, maybe before any path."""
        is_cross_origin = cross_origin().methods_at(getattr(self, "path", ""))
        return [("Content-Type", "application/json"), *([ANY_ORIGIN] if is_cross_origin else [])]

    def parse_header(self, header_plus: bytes) -> None:
        # waitress's time grows with the square of a wrong first line, and of a run of blanks.
        if not _START_LINE.match(header_plus):
            raise ParsingError("The first line is not HTTP")
        has_long_blank = _LONGEST_BLANK in header_plus.translate(_TABS_AS_SPACES)
        if has_long_blank or header_plus.count(b"\n") > limits.HEAD_LINES + 2:
            raise ParsingError("The head has too many lines or blanks")
        super().parse_header(header_plus)

    def received(self, data: bytes) -> int:
        taken = super().received(data)
        body: Any = self.body_rcv
        if self.chunked and len(body.control_line) + len(body.trailer) > limits.HEAD_BYTES:
            self.error, self.completed = BadRequest("A chunk's line is too long"), True
        return taken


class _Task(WSGITask):
    def get_environment(self) -> Any:
        request: Any = self.request
        environ = super().get_environment()
        environ[REFUSAL_KEY] = request.refusal
        return environ


class _ErrorInTheEnvelope(ErrorTask):
    """Answers in JSON a request that never reaches a handler, such as one that is not HTTP."""

    def execute(self) -> None:
        request: Any = self.request
        error = request.error
        causes = {400: "request_unreadable", 431: "head_too_large"}
        message = str(Refusal(causes[error.code])) if error.code in causes else error.reason
        body = json.dumps({"code": error.code, "message": message}).encode()
        self.status = f"{error.code} {error.reason}"
        self.response_headers = request.refusal_headers
        self.set_close_on_finish()
        self.content_length = len(body)
        self.write(body)


class Connection(HTTPChannel):
    """A connection that takes one request at a time. Only `service` runs outside the loop."""

    task_class, error_task_class = _Task, _ErrorInTheEnvelope

    def __init__(
        self,
        judge: Callable[["Connection", IncomingRequest], None],
        source: str,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        self.source = source
        self.waiting_since = time.monotonic()
        self.incoming: IncomingRequest | None = None  # until it is handed over
        self.is_paused = False  # nothing more is read for now
        self.is_being_checked = False
        self.is_idle = False  # it has had an answer, and has not begun to ask again
        self._judge = judge
        self._is_last_request = self._discards_the_rest = False
        super().__init__(*args, **kwargs)

    @property
    def current(self) -> IncomingRequest | None:
        """The request that is arriving, or is being answered."""
        handed_over: Any = self.requests[:1]
        return handed_over[0] if handed_over else self.incoming

    @property
    def waits_for_its_client(self) -> bool:
        """Whether the client has yet to send a request, or to take an answer."""
        if self.requests:
            return self.total_outbufs_len > self.adj.outbuf_high_watermark
        return not self.is_being_checked

    def in_the_loop(self, work: Callable[[], None]) -> None:
        server: Any = self.server
        server.trigger.pull_trigger(work)

    def readable(self) -> bool:
        return not (self.is_paused or self.is_being_checked) and super().readable()

    def received(self, data: bytes) -> bool:
        if self._discards_the_rest or self.will_close or self.close_when_flushed:
            return False
        if self.incoming is None and not (data := data.lstrip()):
            return True  # some clients send a line end after a body
        if self.is_idle:
            self.is_idle, self.waiting_since = False, time.monotonic()
        incoming = self.incoming = self.incoming or IncomingRequest(self.adj)
        while data and not incoming.completed:
            data = data[incoming.received(data) :]
        # Answers to requests that were sent ahead would pile up, if the client read none.
        self._is_last_request |= bool(data.strip())
        self._judge(self, incoming)
        return True

    def invite_the_body(self, incoming: IncomingRequest) -> None:
        if incoming.expect_continue:
            incoming.expect_continue = False
            self.send(b"HTTP/1.1 100 Continue\r\n\r\n")

    def hand_over(self, incoming: IncomingRequest, *, is_last: bool) -> None:
        """Makes the request ready for `service`."""
        if incoming.refusal:
            incoming.close()
            incoming.body_rcv = None
            incoming.headers.pop("CONTENT_TYPE", None)
            incoming.headers["CONTENT_LENGTH"] = "0"
        self._discards_the_rest = bool(incoming.refusal or incoming.error)
        if is_last or self._is_last_request or self._discards_the_rest:
            incoming.headers["CONNECTION"] = "close"
        self.requests, self.incoming = [incoming], None
        self.is_paused, self.is_idle = False, True

    def send(self, data: bytes, do_close: bool = True) -> int:
        sent = super().send(data, do_close)
        if sent and self.incoming is None:
            self.waiting_since = time.monotonic()
        return sent

    def handle_write(self) -> None:
        """Sends the answer, but lets a refused client finish sending, or it would not read why."""
        if self.will_close or not self._discards_the_rest:
            super().handle_write()
        elif self.close_when_flushed:
            channel: Any = self
            channel._flush_some()
            if self.connected and not self.total_outbufs_len:
                self.close_when_flushed = False
                channel.socket.shutdown(socket.SHUT_WR)

    def drop(self, status: HTTPStatus, refusal: Refusal) -> None:
        """Closes the connection now. A client that has begun a request is told why."""
        if self.incoming:
            body = json.dumps({"code": status.value, "message": str(refusal)})
            lines = (
                f"HTTP/1.1 {status.value} {status.phrase}",
                *map(": ".join, self.incoming.refusal_headers),
                f"Content-Length: {len(body)}",
                "Connection: close",
                "",
                body,
            )
            with suppress(OSError):
                self.send("\r\n".join(lines).encode(), do_close=False)
        self.handle_close()

    def handle_close(self) -> None:
        if self.incoming:
            self.incoming.close()
        super().handle_close()
