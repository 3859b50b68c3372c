"""Sending to a service whose request the table describes."""

import hmac
import json
import re
import time
from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import Any

import requests

from cronledger.notifications.send.answers import require_all_reached, require_sent
from cronledger.notifications.send.delivery import Message
from cronledger.notifications.send.failures import PARTLY_DELIVERED, Undelivered
from cronledger.notifications.send.parts import SentParts, joined, parts_of
from cronledger.notifications.send.setting import Setting
from cronledger.notifications.send.table import Rules
from cronledger.notifications.send.templates import fill
from cronledger.notifications.send.transport import exchange


class WebService:
    def __init__(self, setting: Setting, sent: SentParts) -> None:
        self._sent = sent
        self._service, self._values = setting.service, setting.values()

    def send(self, message: Message) -> None:
        request = self._request_for(self._values)
        values, limit = self._values | self._fetched(request.get("first")), request.get("limit", {})
        failures, recipients = [], self._recipients(request.get("for_each"))
        for recipient in recipients:
            try:
                unsent = self._sent.unsent(parts_of(message, limit), recipient)
                self._send_parts(unsent, limit.get("pause", 0), values | recipient)
            except Undelivered as failure:
                failures.append(failure)
        if len(failures) == len(recipients):
            raise failures[0]
        if failures:
            raise Undelivered(PARTLY_DELIVERED)

    def _send_parts(self, parts: Iterable[Message], pause: float, values: dict[str, str]) -> None:
        answers: list[Any] = []
        for part in parts:
            time.sleep(pause if answers else 0)
            texts = values | _texts_of(part)
            answers.append(self._ask(self._request_for(texts), texts))
        for answer in answers:
            require_all_reached(self._service.answer, answer)

    def _recipients(self, for_each: Rules | None) -> list[dict[str, str]]:
        if not for_each:
            return [{}]
        found = re.finditer(for_each["pattern"], self._values[for_each["within"]])
        return [each.groupdict() for each in found]

    def _fetched(self, first: Rules | None) -> dict[str, str]:
        if not first:
            return {}
        if not (kept := self._ask(first, self._values).get(first["keeps"])):
            raise Undelivered("answer_unexpected")
        return {first["keeps"]: str(kept)}

    def _request_for(self, values: Mapping[str, str]) -> Rules:
        request = dict(self._service.request)
        for case in self._service.cases:
            patterns = case["when"].items()
            if all(re.fullmatch(each, values.get(name, ""), re.DOTALL) for name, each in patterns):
                for key, change in case.items():
                    is_table = isinstance(change, dict)
                    request[key] = request.get(key, {}) | change if is_table else change
        return request

    def _ask(self, request: Rules, values: dict[str, str]) -> Any:
        if "signature" in request:
            values = values | _signed(request["signature"], values)
        parts = {key: fill(request.get(key), values) for key in _PARTS_OF_A_REQUEST}
        body = exchange(_prepared(**parts), fill(request.get("proxy"), values))
        return require_sent(self._service.answer, body)


_PARTS_OF_A_REQUEST = ("method", "url", "query", "headers", "login", "json", "form", "body")


def _texts_of(message: Message) -> dict[str, str]:
    """A service that has both a title and a content may refuse a blank one."""
    title = " ".join(message.title.split()) or " ".join(message.content.split())[:15] or "-"
    content = message.content if message.content.strip() else title
    return {"title": title, "content": content, "text": joined(message) or title}


def _signed(signature: Rules, values: dict[str, str]) -> dict[str, str]:
    now = time.time()
    times = {"seconds": str(int(now)), "milliseconds": str(int(now * 1000))}
    key, text = (fill(signature[part], values | times).encode() for part in ("key", "of"))
    return times | {"signature": b64encode(hmac.digest(key, text, "sha256")).decode()}


def _prepared(**parts: Any) -> requests.PreparedRequest:
    # As bytes, since Latin-1 is all that a text could hold there.
    headers = {name: text.encode() for name, text in (parts["headers"] or {}).items()}
    login = parts["login"] and tuple(each.encode() for each in parts["login"])
    request = requests.Request(
        parts["method"] or "POST", parts["url"], headers, params=parts["query"], auth=login
    )
    if parts["json"]:
        request.headers["Content-Type"] = "application/json"
        request.data = as_text(parts["json"]).encode()
    elif parts["form"]:
        request.data = {name: as_text(each) for name, each in parts["form"].items()}
    elif parts["body"]:
        request.data = parts["body"].encode()
    try:
        return request.prepare()
    except ValueError:  # such as a host that cannot be one
        raise Undelivered("unreachable") from None


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
