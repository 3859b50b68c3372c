"""Whose account a cookie is."""

import re
from urllib.parse import unquote

from cronledger.model.text import PADDING

# A field that says whose cookie this is, and stays when it is renewed.
IDENTITY = re.compile(
    r"(?<![\w-])(?:pt_pin|pin|unb|uid|uin|(?:dede)?user_?(?:id|name)?|account|phone|mobile|email)"
    r"=([^;&\s]+)",
    re.IGNORECASE | re.ASCII,
)

_FIELD_VALUE = r"([^;；&\n]*?)(?=[;；&\n]|[\s,#|][\w.-]++=|$)"


def accounts_named(value: str, key: str) -> list[str]:
    """Finds what follows each `KEY=` in the value. It is decoded, as only some tools encode it."""
    found = re.findall(rf"(?ai)(?<![\w.-]){re.escape(key)}[=＝]{_FIELD_VALUE}", value)
    return [name for each in found if (name := _decoded(each))]


def identity_keys(value: str) -> set[str]:
    return {found[0].partition("=")[0].lower() for found in IDENTITY.finditer(value)}


def identity_of(value: str | None) -> str | None:
    return ";".join(sorted(set(map(_decoded, IDENTITY.findall(value or ""))))) or None


def _decoded(text: str) -> str:
    return unquote(text, errors="surrogateescape").strip(PADDING + "\"'“”‘’")
