"""The stylesheet, the script and the icon."""

import zlib
from functools import cache
from importlib.resources import files

from flask import Response, url_for

from cronledger.model.errors.refusal import Refusal
from cronledger.web.console.common import pages
from cronledger.web.console.common.pages import Needs
from cronledger.web.gateway import Gateway

_TYPES = {
    "console.css": "text/css",
    "console.js": "text/javascript",
    "icon.svg": "image/svg+xml",
    "manifest.json": "application/manifest+json",
}


@cache
def _read(name: str) -> tuple[bytes, int]:
    """Returns an asset and its checksum. The features' files are joined, common first."""
    static = files("cronledger.web.console") / "static"
    if name.startswith("console."):
        parts = list((static / name.removeprefix("console.")).iterdir())
        parts.sort(key=lambda part: (not part.name.startswith("common."), part.name))
    else:
        parts = [static / name]
    data = b"\n".join(part.read_bytes() for part in parts)
    return data, zlib.crc32(data)


def asset(name: str) -> str:
    """Returns an asset's URL, which changes with its content, so a browser may cache it."""
    return url_for("common.assets.static_file", name=name, v=_read(name)[1])


@pages.show("/static/<name>", Needs.NOTHING)
def static_file(_: Gateway, name: str) -> Response:
    if name not in _TYPES:
        raise Refusal("page_unknown")
    headers = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(_read(name)[0], headers=headers, mimetype=_TYPES[name])
