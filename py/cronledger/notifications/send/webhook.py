"""The panel's `webhook`: a request whose URL and body are templates of $title and $content.

A template is parsed first and filled in afterwards, so no text can change a request's shape.
"""

import base64
import http.client
import json
import re
import secrets
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable
from urllib.parse import quote, unquote_to_bytes, urlencode, urlsplit

from cronledger.notifications.send.delivery import Message
from cronledger.notifications.send.failures import Undelivered

_JSON, _FORM = "application/json", "application/x-www-form-urlencoded"
_MULTIPART, _TEXT = "multipart/form-data", "text/plain"
_PLACE = re.compile(r"\$(title|content)")
_FIELD_START = re.compile(r"(?m)^[ \t]*([\w.-]+):")
_HEADER = re.compile(r"\s*([A-Za-z0-9_.-]+)\s*:\s*([^\0-\x1f]*?)\s*")
_URL_MARKS = "%/:?#[]@!$&'()*+,;="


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
        self._url, login = _without_login(fields.get("webhookUrl", "").strip())
        self._headers = login | _headers_of(fields.get("webhookHeaders", ""))
        if self._method not in ("GET", "POST", "PUT", "PATCH"):
            raise Undelivered("webhook_method_unknown")
        if self._type not in (_JSON, _FORM, _MULTIPART, _TEXT):
            raise Undelivered("webhook_type_unknown")
        template = self._body if self._type == _TEXT else json.dumps(_fields_of(self._body))
        if not _PLACE.search(f"{self._url} {template}"):
            raise Undelivered("webhook_has_no_text")

    def send(self, message: Message) -> None:
        url = _filled(self._url, message, lambda text: quote(text, safe=""))
        request = urllib.request.Request(url, method=self._method)
        request.add_header("User-Agent", "cronledger")
        if self._body:
            content_type, body = self._encoded_body(message)
            request.data = body.encode()
            request.add_header("Content-Type", content_type)
        for name, value in self._headers.items():
            request.add_header(name, value.encode().decode("latin-1"))
        try:
            urllib.request.build_opener(_NoRedirects).open(request).close()
        except urllib.error.HTTPError as error:
            raise Undelivered(f"http_{error.code}") from None
        except (OSError, http.client.HTTPException) as error:
            is_untrusted = isinstance(getattr(error, "reason", None), ssl.SSLCertVerificationError)
            raise Undelivered("certificate_rejected" if is_untrusted else "unreachable") from None

    def _encoded_body(self, message: Message) -> tuple[str, str]:
        if self._type == _TEXT:
            return f"{_TEXT}; charset=utf-8", _filled(self._body, message)
        fields = {name: _fill(value, message) for name, value in _fields_of(self._body).items()}
        if self._type == _JSON:
            return _JSON, json.dumps(fields, ensure_ascii=False)
        texts = {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in fields.items()
        }
        if self._type == _FORM:
            return _FORM, urlencode(texts)
        boundary = secrets.token_hex(16)
        parts = (
            f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{text}\r\n'
            for name, text in texts.items()
        )
        return f"{_MULTIPART}; boundary={boundary}", f"{''.join(parts)}--{boundary}--\r\n"


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would drop the body, and then report success."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _without_login(url: str) -> tuple[str, dict[str, str]]:
    """The URL, and the header that stands for its user and password."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise Undelivered("webhook_url_invalid")
    login, _, host = parts.netloc.rpartition("@")
    path, query = quote(parts.path, _URL_MARKS), quote(parts.query, _URL_MARKS)
    bare = parts._replace(netloc=host, path=path, query=query).geturl()
    if not login:
        return bare, {}
    return bare, {"Authorization": f"Basic {base64.b64encode(unquote_to_bytes(login)).decode()}"}


def _headers_of(lines: str) -> dict[str, str]:
    headers = {}
    for line in filter(str.strip, lines.splitlines()):
        if not (header := _HEADER.fullmatch(line)):
            raise Undelivered("webhook_header_invalid")
        headers[header[1]] = header[2]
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
    """In one pass, so that a title which says $content stays as it is."""
    return _PLACE.sub(lambda place: escape(message._asdict()[place[1]]), template)
