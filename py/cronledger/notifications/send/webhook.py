"""The panel's `webhook`: a request whose URL and body are templates of $title and $content.

A template is parsed first and filled in afterwards, so no text can change a request's shape.
"""

import json
import re
from collections.abc import Callable
from urllib.parse import quote, unquote_to_bytes, urlsplit

import requests
from requests.auth import HTTPBasicAuth

from cronledger.notifications.send.answers import require_sent
from cronledger.notifications.send.delivery import Message
from cronledger.notifications.send.failures import Undelivered
from cronledger.notifications.send.setting import is_web_url
from cronledger.notifications.send.table import services
from cronledger.notifications.send.transport import exchange
from cronledger.notifications.send.web_service import as_text

_JSON, _FORM = "application/json", "application/x-www-form-urlencoded"
_MULTIPART, _TEXT = "multipart/form-data", "text/plain"
_PLACE = re.compile(r"\$(title|content)")
_FIELD_START = re.compile(r"(?m)^[ \t]*([\w.-]+):")
_HEADER = re.compile(r"\s*([A-Za-z0-9_.-]+)\s*:\s*([^\0-\x1f]*?)\s*")
_BARE_PERCENT = re.compile(r"%(?![0-9A-Fa-f]{2})")


class Webhook:
    def __init__(self, address: str) -> None:
        try:
            fields = {name: text for name, text in json.loads(address).items() if text}
        except (ValueError, RecursionError):
            raise Undelivered("webhook_not_json") from None
        if not all(isinstance(text, str) for text in fields.values()):
            raise Undelivered("webhook_not_json")
        self._method: str = fields.get("webhookMethod", "POST").upper()
        self._type: str = fields.get("webhookContentType", _JSON)
        self._body: str = "" if self._method == "GET" else fields.get("webhookBody", "")
        self._url, self._login = _without_login(fields.get("webhookUrl", "").strip())
        self._headers = _headers_of(fields.get("webhookHeaders", ""))
        if self._method not in ("GET", "POST", "PUT", "PATCH"):
            raise Undelivered("webhook_method_unknown")
        if self._type not in (_JSON, _FORM, _MULTIPART, _TEXT):
            raise Undelivered("webhook_type_unknown")
        template = self._body if self._type == _TEXT else json.dumps(_fields_of(self._body))
        if not _PLACE.search(f"{self._url} {template}"):
            raise Undelivered("webhook_has_no_text")

    def send(self, message: Message) -> None:
        """Any status of success will do, unless the URL is that of a service in the table."""
        known = (each.answer for each in services().values() if "at" in each.answer)
        rules = next((each for each in known if re.search(each["at"], self._url)), None)
        try:
            request = self._request(message)
        except requests.RequestException:
            raise Undelivered("unreachable") from None
        body = exchange(request, None, reads=bool(rules))
        if rules:
            require_sent(rules, body)

    def _request(self, message: Message) -> requests.PreparedRequest:
        url = _filled(self._url, message, lambda text: quote(text, safe=""))
        request = requests.Request(self._method, url, auth=self._login)
        if self._body:
            self._add_body(request, message)
        prepared = request.prepare()
        prepared.url = url  # preparing takes a title of ".." for a step up the path
        prepared.headers.update(self._headers)
        return prepared

    def _add_body(self, request: requests.Request, message: Message) -> None:
        if self._type == _TEXT:
            request.headers["Content-Type"] = f"{_TEXT}; charset=utf-8"
            request.data = _filled(self._body, message).encode()
            return
        fields = {name: _fill(value, message) for name, value in _fields_of(self._body).items()}
        if self._type == _JSON:
            request.headers["Content-Type"] = _JSON
            request.data = json.dumps(fields, ensure_ascii=False).encode()
        elif self._type == _FORM:
            request.data = {name: as_text(value) for name, value in fields.items()}
        else:
            request.files = {name: (None, as_text(value)) for name, value in fields.items()}


def _without_login(url: str) -> tuple[str, HTTPBasicAuth | None]:
    """The URL, and its user and password."""
    if not is_web_url(url):
        raise Undelivered("webhook_url_invalid")
    parts = urlsplit(_BARE_PERCENT.sub("%25", url))  # or the text would be escaped twice
    login, _, host = parts.netloc.rpartition("@")
    user, _, password = unquote_to_bytes(login).partition(b":")
    return parts._replace(netloc=host).geturl(), HTTPBasicAuth(user, password) if login else None


def _headers_of(lines: str) -> dict[str, str]:
    headers = {}
    for line in filter(str.strip, lines.splitlines()):
        if not (header := _HEADER.fullmatch(line)):
            raise Undelivered("webhook_header_invalid")
        headers[header[1]] = header[2].encode().decode("latin-1")  # so that UTF-8 is sent
    return headers


def _fields_of(body: str) -> dict[str, object]:
    """Lines of NAME: VALUE, where a value may be JSON and may go on; or one JSON object."""
    if isinstance(whole := _json_or_text(body), dict):
        return whole
    _, *pieces = _FIELD_START.split(body)
    pairs = zip(pieces[::2], pieces[1::2], strict=True)
    return {name: _json_or_text(value.strip()) for name, value in pairs}


def _json_or_text(text: str) -> object:
    try:
        return json.loads(text, parse_constant=str)
    except ValueError:
        return text


def _fill(value: object, message: Message) -> object:
    if isinstance(value, dict):
        return {name: _fill(each, message) for name, each in value.items()}
    if isinstance(value, list):
        return [_fill(each, message) for each in value]
    return _filled(value, message) if isinstance(value, str) else value


def _filled(template: str, message: Message, escape: Callable[[str], str] = str) -> str:
    """Fills a template in one pass, so that a title which says $content stays as it is."""
    return _PLACE.sub(lambda place: escape(message._asdict()[place[1]]), template)
