"""A form: what was typed, what is wrong with it, and whether somebody else got there first.

A page carries a digest of each field as it was shown. So a save changes only the fields that were
typed in, and an edit that came in between is noticed.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from flask import Response, g, request

from cronledger.model.errors.refusal import Refusal
from cronledger.web.console.common import cookies, interrupted
from cronledger.web.console.common.errors import status_of
from cronledger.web.console.common.request_context import render

_LINE_END = re.compile(r"\r\n?")
_LARGEST_NUMBER = 2**63 - 1


class Form:
    def __init__(self, saved: Mapping[str, str]) -> None:
        """Reads the posted form. `saved` has the store's fields, with "on" for a ticked box."""
        self.saved = {name: _as_a_browser_sends(text) for name, text in saved.items()}
        is_posted = request.method == "POST"
        self.is_sent = is_posted and cookies.is_our_form()
        typed = interrupted.typed_fields() if is_posted and not self.is_sent else request.form
        self.errors: dict[str, Refusal] = {}  # by field, and under "" that of the whole form
        self.theirs: dict[str, str] = {}  # after a conflict: what somebody else has put there
        self.seen = typed.get("seen", " ".join(map(_digest, self.saved.values())))
        self._seen_of = dict(zip(self.saved, self.seen.split(), strict=False))
        sent = {name: _as_a_browser_sends(typed.get(name, "")) for name in self.saved}
        self.changed = {
            name: text
            for name, text in sent.items()
            if is_posted and _digest(text) != self._seen_of.get(name)
        }
        if is_posted and not self.is_sent:
            is_back = "context" in g and cookies.is_from_here()
            self.errors[""] = Refusal("form_is_back") if is_back else Refusal("form_is_stale")

    def __getitem__(self, name: str) -> str:
        return self.changed.get(name, self.saved[name])

    def required(self, name: str) -> str:
        if not self[name].strip():
            raise Refusal("field_missing", field=name)
        return self[name].strip()

    def require_no_edit_between(self) -> None:
        """Refuses a save over somebody else's edit, and shows that edit. A second save wins."""
        moved = {
            name: text
            for name, text in self.saved.items()
            if _digest(text) != self._seen_of.get(name)
        }
        if moved and any(text != self.saved[name] for name, text in self.changed.items()):
            self.theirs, self.seen = moved, " ".join(map(_digest, self.saved.values()))
            raise Refusal("edited_meanwhile")

    @contextmanager
    def showing_refusals(self, fields: Mapping[str, str] | None = None) -> Iterator[None]:
        """Shows a refusal beside its field. `fields` maps the starts of codes to fields."""
        try:
            yield
        except Refusal as refusal:
            store = g.context.user.store if "context" in g else None
            is_broken = store is not None and store.in_transaction and not store.can_commit
            if is_broken or refusal.code == "token_is_alive":
                raise
            self.errors[self._field_of(refusal, fields or {})] = refusal

    def _field_of(self, refusal: Refusal, fields: Mapping[str, str]) -> str:
        for start, field in fields.items():
            if refusal.code.startswith(start):
                return field
        named = refusal.details.get("field") or refusal.details.get("name")
        return str(named) if named in self.saved else ""

    def render(self, template: str, /, **values: object) -> Response:
        status = max(map(status_of, self.errors.values()), default=200)
        return render(template, status, form=self, **values)


def lines_of(text: str) -> tuple[str, ...]:
    return tuple(line.strip() for line in text.split("\n") if line.strip())


def number(name: str) -> int | None:
    """Reads a whole number from the query or the form."""
    if not (text := request.values.get(name)):
        return None
    if not (text.isascii() and text.isdigit() and len(text) < 20 and int(text) <= _LARGEST_NUMBER):
        raise Refusal("request_parameter_invalid", parameter=name)
    return int(text)


def page_number() -> int:
    return min(number("page") or 1, 100_000)


def _as_a_browser_sends(text: str) -> str:
    return _LINE_END.sub("\n", text).encode(errors="replace").decode()


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
