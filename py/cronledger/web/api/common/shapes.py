"""Checking a request's shape, with the words that the panel's validator uses."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from flask import request

from cronledger.model.canonical import is_storable
from cronledger.model.errors.catalog import Phrase, PhrasedError
from cronledger.model.errors.refusal import Refusal
from cronledger.web.bodies import load_json

Where = tuple[str | int, ...]
Shape = Callable[[Any, Where], Any]  # gives the value as the handler wants it

_LARGEST_NUMBER = 2**53 - 1
_NUMERAL = re.compile(r"\s*-?[0-9]{1,400}\s*")


class Misshapen(Exception):
    def __init__(self, where: Where, complaint: str) -> None:
        label = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in where)
        self.key = ".".join(map(str, where))
        self.message = f'"{label.removeprefix(".") or "value"}" {complaint}'
        self.source = "body"


def text(value: Any, where: Where) -> str:
    if any_text(value, where) == "":
        raise Misshapen(where, "is not allowed to be empty")
    return str(value)


def any_text(value: Any, where: Where) -> str:
    if not is_storable(string(value, where)):
        raise Misshapen(where, "must be text, with no NUL")
    return str(value)


def string(value: Any, where: Where) -> str:
    """Accepts any string, even one that a script has cut in the middle of an emoji."""
    if not isinstance(value, str):
        raise Misshapen(where, "must be a string")
    return value


def or_number(shape: Shape) -> Shape:
    """Extends a shape of text to accept a number as its text."""
    return lambda value, where: shape(str(value) if type(value) in (int, float) else value, where)


def number(value: Any, where: Where) -> int:
    """Accepts a whole number, also as text, which is how some clients send ids."""
    if isinstance(value, str) and _NUMERAL.fullmatch(value):
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise Misshapen(where, "must be a number")
    if not abs(value) <= _LARGEST_NUMBER:
        raise Misshapen(where, "must be a safe number")
    if value != int(value):
        raise Misshapen(where, "must be an integer")
    return int(value)


def anything(value: Any, _: Where) -> Any:
    return value


def or_null(shape: Shape) -> Shape:
    return lambda value, where: None if value is None else shape(value, where)


def list_of(shape: Shape, *, may_be_empty: bool = True) -> Shape:
    def check(value: Any, where: Where) -> list[Any]:
        if not isinstance(value, list):
            raise Misshapen(where, "must be an array")
        if not (value or may_be_empty):
            raise Misshapen(where, "does not contain 1 required value(s)")
        return [shape(item, (*where, place)) for place, item in enumerate(value)]

    return check


def fields(
    required: Mapping[str, Shape], optional: Mapping[str, Shape] = {}, *, is_open: bool = False
) -> Shape:
    """Returns an object's shape. It refuses an unknown key, unless `is_open`."""

    def check(value: Any, where: Where) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise Misshapen(where, "must be of type object")
        checked = {}
        for key, shape in {**required, **optional}.items():
            if key in value:
                checked[key] = shape(value[key], (*where, key))
            elif key in required:
                raise Misshapen((*where, key), "is required")
        if not is_open:
            for key in value:
                if key not in checked:
                    raise Misshapen((*where, key[:100]), "is not allowed")
        return checked

    return check


def as_json(shape: Shape) -> Shape:
    """Returns the shape of a query parameter that holds JSON."""

    def check(value: Any, where: Where) -> Any:
        try:
            parsed = load_json(value or "null")
        except ValueError:
            raise Misshapen(where, "must be JSON") from None
        return or_null(shape)(parsed, where)

    return check


IDS = list_of(number, may_be_empty=False)
MAYBE_TEXT = or_null(any_text)


def cleared_if_null(sent: Mapping[str, Any], key: str) -> str | None:
    """Returns None for a missing key, which an edit keeps, and for null the empty text."""
    if key not in sent:
        return None
    return sent[key] or ""


def body(shape: Shape) -> Any:
    """Checks the request's body: a form, or else JSON whatever its content type says."""
    is_multipart = request.mimetype == "multipart/form-data"
    data = b"" if is_multipart else request.get_data()
    is_form = request.mimetype == "application/x-www-form-urlencoded"
    if not data or (is_form and not data.lstrip().startswith((b"{", b"["))):
        return shape(request.form.to_dict(), ())
    return shape(parsed_json(data), ())


def parsed_json(data: bytes) -> Any:
    try:
        return load_json(data.decode(json.detect_encoding(data), "surrogatepass"))
    except PhrasedError as error:
        raise Refusal("json_invalid", cause=error) from None
    except json.JSONDecodeError as error:
        raise Refusal(
            "json_invalid", cause=Phrase("fault_at_position", fault=error.msg, position=error.pos)
        ) from None
    except ValueError:
        raise Refusal("json_invalid", cause=Phrase("body_not_utf8")) from None


def query(required: Mapping[str, Shape] = {}, optional: Mapping[str, Shape] = {}) -> Any:
    """Checks the query's parameters, and ignores others, such as the `t` that defeats caches."""
    return _from("query", fields(required, optional, is_open=True), request.args.to_dict())


def id_in_path(word: str) -> int:
    return int(_from("params", fields({"id": number}), {"id": word})["id"])


def _from(source: str, shape: Shape, value: Any) -> Any:
    try:
        return shape(value, ())
    except Misshapen as error:
        error.source = source
        raise
