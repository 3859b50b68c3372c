"""Parsing forms and JSON in memory that is a small multiple of their size."""

import json
import re
from io import BytesIO
from typing import IO, Any
from urllib.parse import unquote_to_bytes

from flask import Flask, Request, request
from werkzeug.datastructures import FileStorage, MultiDict
from werkzeug.formparser import FormDataParser

from cronledger.model.errors.catalog import PhrasedError
from cronledger.model.errors.refusal import Refusal
from cronledger.web import limits

REFUSAL_KEY = "cronledger.refusal"  # in the environ of a request that the listener has refused

_PIECE = re.compile(rb"(?s).{1,16384}[^%]{0,2}")  # which never ends inside an escape
_BLANK_LINE = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_UP_TO_A_JSON_MARK = re.compile(r'(?s)(?>[^"\[\]{},]+|"(?>[^"\\]+|\\.)*+"?)*+(.?)')


def bound_bodies(app: Flask) -> None:
    app.request_class = _Request
    app.config.update(
        MAX_CONTENT_LENGTH=limits.MAX_BODY_BYTES,
        MAX_FORM_MEMORY_SIZE=limits.MAX_BODY_BYTES,
        MAX_FORM_PARTS=limits.FORM_FIELDS,
    )

    @app.before_request
    def say_the_listeners_refusal() -> None:
        if refusal := request.environ.get(REFUSAL_KEY):
            raise refusal


def load_json(text: str) -> Any:
    """Parses JSON, and raises PhrasedError if it is too deep or has too many values."""
    depth = values = 0
    for found in _UP_TO_A_JSON_MARK.finditer(text):
        mark = found[1]
        depth += (mark in ("[", "{")) - (mark in ("]", "}"))
        values += mark in ("[", "{", ",")
        if depth <= 0:
            break
        if depth > limits.JSON_DEPTH:
            raise PhrasedError("json_nested_beyond", most=limits.JSON_DEPTH)
        if values > limits.JSON_VALUES:
            raise PhrasedError("json_too_many_values", most=f"{limits.JSON_VALUES:,}")
    return json.loads(text)


class _FormParser(FormDataParser):
    """Limits the fields of a plain form and the headers of a part, which Werkzeug does not."""

    def parse(
        self,
        stream: IO[bytes],
        mimetype: str,
        content_length: int | None,
        options: dict[str, str] | None = None,
    ) -> tuple[IO[bytes], MultiDict[str, str], MultiDict[str, FileStorage]]:
        if mimetype == "application/x-www-form-urlencoded":
            return stream, self.cls(_fields_of(stream.read())), self.cls()
        if mimetype == "multipart/form-data":
            data = stream.read()
            _check_parts(data, (options or {}).get("boundary", ""))
            stream = BytesIO(data)
        return super().parse(stream, mimetype, content_length, options)


class _Request(Request):
    form_data_parser_class = _FormParser


def _fields_of(data: bytes) -> list[tuple[str, str]]:
    if data.count(b"&") >= limits.FORM_FIELDS:
        raise Refusal("form_has_too_many_fields")
    try:
        data.decode()
    except UnicodeError:
        raise Refusal("request_unreadable") from None
    pairs = (field.partition(b"=") for field in data.split(b"&") if field)
    return [(_unquoted(name), _unquoted(value)) for name, _, value in pairs]


def _unquoted(data: bytes) -> str:
    """Decodes a form's text in pieces, since urllib may take fifty times its size."""
    pieces = (unquote_to_bytes(each[0]) for each in _PIECE.finditer(data.replace(b"+", b" ")))
    return b"".join(pieces).decode(errors="werkzeug.url_quote")


def _check_parts(data: bytes, boundary: str) -> None:
    if not 0 < len(boundary) <= 200:
        raise Refusal("request_unreadable")
    starts = re.finditer(b"--%b[^\\S\r\n]*+(?:\r\n?|\n)" % re.escape(boundary.encode()), data)
    for count, start in enumerate(starts, 1):
        if count > limits.FORM_FIELDS:
            raise Refusal("form_has_too_many_fields")
        if not _BLANK_LINE.search(data, start.end(), start.end() + limits.PART_HEAD_BYTES):
            raise Refusal("request_unreadable")
