"""A form that is sent twice, by a double click or a reload, is carried out once."""

import hashlib
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from flask import Response, request

_REMEMBERED_SECONDS = 30
_LOCKS = 16


class _Answer(NamedTuple):
    request_digest: bytes
    given_at: float
    status: int
    headers: list[tuple[str, str]]
    body: bytes


@dataclass
class Turn:
    answers: dict[str, _Answer]  # each session's last
    session: str

    def first_answer(self) -> Response | None:
        last = self.answers.get(self.session)
        if last and last.request_digest == _request_digest():
            return Response(last.body, last.status, last.headers)
        return None

    def remember(self, response: Response) -> None:
        """Keeps an answer that changed something. A refused form may be sent again."""
        if response.status_code in (201, 303):
            answer = response.status_code, list(response.headers), response.get_data()
            self.answers[self.session] = _Answer(_request_digest(), time.monotonic(), *answer)


class Repeats:
    def __init__(self) -> None:
        self._locks = [threading.Lock() for _ in range(_LOCKS)]
        self._answers: dict[str, _Answer] = {}

    @contextmanager
    def turn(self, session: str) -> Iterator[Turn]:
        """Locks a session, so that its forms are handled one at a time."""
        with self._locks[hash(session) % _LOCKS]:
            for each, answer in self._answers.copy().items():
                if answer.given_at < time.monotonic() - _REMEMBERED_SECONDS:
                    self._answers.pop(each, None)
            yield Turn(self._answers, session)


def _request_digest() -> bytes:
    """Hashes the request. Each showing of a form has its own token, and so its own digest."""
    files = [file.filename for _, file in request.files.items(multi=True)]
    sent = request.full_path, list(request.form.lists()), files
    return hashlib.sha256(ascii(sent).encode()).digest()
