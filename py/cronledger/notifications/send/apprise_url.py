"""A channel that Apprise sends. Only the sender imports this, and Apprise only once it is needed.

For a service that the table has too, the table's limit splits the message and its rules judge the
answers: Apprise takes many a refusal for a success.
"""

import io
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import requests

from cronledger.notifications.send.answers import require_all_reached, require_sent
from cronledger.notifications.send.delivery import Message
from cronledger.notifications.send.failures import Undelivered
from cronledger.notifications.send.parts import SentParts, parts_of
from cronledger.notifications.send.table import Rules, services

# Below these, each part would be a text message to pay for. Apprise's default is no real limit.
_LIMITS_WORTH_SPLITTING = range(1000, 32768)
_RECIPIENTS = re.compile(r"(?<=[?&]to=)[^&]+")


class AppriseUrl:
    def __init__(self, url: str, sent: SentParts) -> None:
        self._sent = sent
        try:
            import apprise
        except ImportError:
            raise Undelivered("apprise_missing") from None
        asset = apprise.AppriseAsset(app_id="cronledger", app_desc="cronledger", async_mode=False)
        self._apprise = apprise.Apprise(asset=asset)
        self._as_text = apprise.NotifyFormat.TEXT
        url = _RECIPIENTS.sub(lambda to: re.sub("(?i)[；，]|%EF%BC%(9B|8C)", ",", to[0]), url)
        # With two, a failure of one would send the message to the other again.
        if not self._apprise.add(url) or len(self._apprise) != 1:
            raise Undelivered("url_not_accepted")
        plugin: Any = self._apprise[0]
        module = type(plugin).__module__.removeprefix("apprise.plugins.").partition(".")[0]
        service = next((each for each in services().values() if module in each.apprise), None)
        self._answer = service.answer if service else {}
        self._limit = _limit_of(plugin, service.request.get("limit") if service else None)
        if module == "dingtalk":  # Apprise escapes the signature, and requests does so again
            signature = plugin.get_signature
            plugin.get_signature = lambda: tuple(map(unquote, signature()))

    def send(self, message: Message) -> None:
        warnings = io.StringIO()
        logging.getLogger("apprise").addHandler(logging.StreamHandler(warnings))
        for part in self._sent.unsent(parts_of(message, self._limit)):
            title, body = part if part.content.strip() else ("", part.title)
            with _keeping_answers() as answers:
                is_sent = self._apprise.notify(body=body, title=title, body_format=self._as_text)
            for answer in answers if self._answer else ():
                require_all_reached(self._answer, require_sent(self._answer, answer))
            if not is_sent:
                raise Undelivered(_code_in(warnings.getvalue()))


def _limit_of(plugin: Any, ours: Rules | None) -> Rules:
    if plugin.overflow_mode != "upstream":  # the URL says how Apprise is to split or cut
        return {}
    if ours:  # Apprise escapes all that is not ASCII
        return {**ours, "unit": "ascii_json"} if ours["unit"] == "json" else ours
    if plugin.body_maxlen in _LIMITS_WORTH_SPLITTING:
        return {"text": plugin.body_maxlen, "unit": "characters"}
    return {}


@contextmanager
def _keeping_answers() -> Iterator[list[bytes]]:
    """Apprise shows no answer to its caller. This process makes no other request."""
    answers: list[bytes] = []
    send = requests.Session.send

    def send_and_keep(self: requests.Session, request: Any, **options: Any) -> requests.Response:
        answer = send(self, request, **options)
        if 200 <= answer.status_code < 300:
            answers.append(answer.content)
        return answer

    requests.Session.send = send_and_keep  # type: ignore[method-assign]
    try:
        yield answers
    finally:
        requests.Session.send = send  # type: ignore[method-assign]


def _code_in(warnings: str) -> str:
    """Apprise tells why only in its log."""
    if status := re.search(r"error=([1-5][0-9]{2})\b", warnings):
        return f"http_{status[1]}"
    return "unreachable" if "connection error" in warnings.lower() else "not_delivered"
