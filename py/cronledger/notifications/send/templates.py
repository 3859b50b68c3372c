"""Filling the table's templates, in which {name} or {name|filter} stands for a value.

A text with a blank value in it is left out whole, with its key. A text that is only one place may
become a number or a list. Values are never searched for places, so no message changes a request.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from html import escape
from typing import Any
from urllib.parse import quote, unquote

_PLACE = re.compile(r"\{(\w+)(?:\|(\w+))?\}")
_MAY_BE_BLANK = ("any", "login")


def as_html(text: str) -> str:
    return re.sub(r"\r?\n", "<br>", escape(text, quote=False))


def _as_header(text: str) -> str:
    """RFC 2047."""
    return text if text.isascii() else f"=?UTF-8?B?{b64encode(text.encode()).decode()}?="


_FILTERS: dict[str | None, Callable[[str], object]] = {
    None: str,
    "any": str,
    "lower": str.lower,
    "start": lambda text: text[:120],
    "html": as_html,
    "encoded": _as_header,
    "number": int,
    "list": lambda text: text.split(";"),
    "numbers": lambda text: [int(each) for each in text.split(";")],
    # Into a URL.
    "base": lambda url: url.rstrip("/"),
    "quoted": lambda text: quote(text, safe=":"),
    "login": lambda text: text and f"{quote(unquote(text.removesuffix('@')), safe=':')}@",
    # Out of a URL's path.
    "bars": lambda path: unquote(path).replace("/", "|"),
    "semicolons": lambda path: path.replace("/", ";"),
}


def fill(template: Any, values: Mapping[str, str]) -> Any:
    """Fills a template. Returns None if a blank value leaves it out."""
    if isinstance(template, dict):
        filled = {name: fill(each, values) for name, each in template.items()}
        return {name: each for name, each in filled.items() if each is not None}
    if isinstance(template, list):
        items = [fill(each, values) for each in template]
        return None if None in items else items
    if not isinstance(template, str):
        return template
    if any(
        not values.get(name) and how not in _MAY_BE_BLANK for name, how in _PLACE.findall(template)
    ):
        return None

    def value_of(place: re.Match[str]) -> object:
        return _FILTERS[place[2]](values.get(place[1], ""))

    if only := _PLACE.fullmatch(template):
        return value_of(only)
    return _PLACE.sub(lambda place: str(value_of(place)), template)
