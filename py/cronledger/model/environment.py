"""A Project's Env rows, and the variables that a task gets from them."""

import json
import os
import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cronledger.model.canonical import is_storable
from cronledger.model.errors.catalog import Listed
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.task_line import is_shell_identifier
from cronledger.model.text import JS_SPACE

MAX_ROWS = 100_000
MAX_ROW_BYTES = 4 * 1024 * 1024
MAX_EFFECTIVE_BYTES = 1024 * 1024
MAX_VARIABLE_BYTES = 131_071  # Linux starts nothing with a longer NAME=value

_SCHEMA = "cronledger/env-bundle@v1"
_WITHHELD = (b"CRONLEDGER_", b"PG")


class EnvRow(NamedTuple):
    """One account. A byte that was not UTF-8 is kept as a lone surrogate."""

    id: int
    name: str | None
    value: str | None
    remark: str | None
    enabled: bool
    labels: str | None = None
    skipped: bool = False  # by the reviewer, so that a sync leaves it disabled
    # With its createdAt, the panel's id tells a row seen before.
    origin: tuple[int, str | None] | None = None

    @property
    def is_active(self) -> bool:
        return self.enabled and is_shell_identifier(self.name or "")

    def __repr__(self) -> str:
        return f"EnvRow({self.id})"


class RowDetails(NamedTuple):
    """What only the API shows of a row."""

    position: int | None = None
    is_pinned: bool = False
    created_at_ms: int | None = None
    changed_at_ms: int | None = None


NO_DETAILS = RowDetails()


def size_of(*texts: str | None) -> int:
    return sum(len(text.encode(errors="surrogateescape")) for text in texts if text)


def is_too_long_for_exec(name: str, value: str) -> bool:
    may_be = (
        4 * (len(name) + len(value)) >= MAX_VARIABLE_BYTES
    )  # 4 is the most bytes of a character
    return may_be and size_of(name, "=", value) > MAX_VARIABLE_BYTES


def variables(rows: Iterable[EnvRow]) -> dict[str, str]:
    """The active rows of each name, joined and trimmed as the panel does for bash."""
    parts = defaultdict(list)
    for row in rows:
        if row.is_active:
            parts[str(row.name)].append(row.value or "")
    return {name: "&".join(values).strip(JS_SPACE) for name, values in parts.items()}


def check_row_totals(count: int, size: int) -> None:
    if count > MAX_ROWS or size > MAX_ROW_BYTES:
        raise Refusal("env_rows_within_limit", count=count, size=size)


def check_variables(rows: Iterable[EnvRow], most_bytes: int = MAX_EFFECTIVE_BYTES) -> int:
    """Refuse, by name, what no task could be given. Returns the bytes in all."""
    sizes = {}
    for name, value in variables(rows).items():
        if not is_storable(value):
            raise Refusal("env_value_invalid", name=name)
        sizes[name] = size_of(name, "=", value)
    if (total := sum(sizes.values())) > most_bytes:
        names = _largest(sizes, total - most_bytes)
        raise Refusal(
            "env_total_too_large",
            total=total,
            most=most_bytes,
            name=names[0],
            size=sizes[names[0]],
            skips=" ".join(f"--skip-env {name}" for name in names),
            enables=Listed(f"`env enable {name}`" for name in names),
        )
    return total


def _largest(sizes: Mapping[str, int], excess: int) -> list[str]:
    """The fewest names that make up the excess."""
    names = []
    for name in sorted(sizes, key=lambda name: sizes[name], reverse=True):
        if excess > 0:
            names.append(name)
            excess -= sizes[name]
    return names


@dataclass
class Bundle:
    """One version of the secret: every row, in the order in which they are joined."""

    rows: list[EnvRow] = field(default_factory=list)
    last_id: int = 0  # an id is never used twice
    # For the digests over names and values, which could otherwise be guessed.
    salt: str = field(default_factory=lambda: secrets.token_hex(32), repr=False)
    details: dict[int, RowDetails] = field(default_factory=dict)  # by id

    @property
    def pinned_ids(self) -> set[int]:
        return {row_id for row_id, details in self.details.items() if details.is_pinned}

    def note_changes(self, before: Iterable[EnvRow], now_ms: int) -> None:
        old = {row.id: row for row in before}
        kept = self.details
        self.details = {}
        for row in self.rows:
            details = kept.get(row.id, NO_DETAILS)
            if row.id not in old and not (row.origin or details.created_at_ms):
                details = details._replace(created_at_ms=now_ms)
            if row != old.get(row.id):
                details = details._replace(changed_at_ms=now_ms)
            if details != NO_DETAILS:
                self.details[row.id] = details

    def take_details(self, in_panel: Mapping[int, RowDetails]) -> None:
        """Gives the panel's details to the rows that came from there, by their ids in the panel."""
        for row in self.rows:
            if row.origin and row.origin[0] in in_panel:
                self.details[row.id] = in_panel[row.origin[0]]

    def add(self, row: EnvRow) -> EnvRow:
        """The row keeps its id if that has never been used."""
        added = row._replace(id=max(row.id, self.last_id + 1))
        self.last_id = added.id
        self.rows.append(added)
        return added

    def copy(self) -> "Bundle":
        return Bundle(list(self.rows), self.last_id, self.salt, dict(self.details))

    def check(self) -> None:
        size = sum(size_of(row.name, row.value, row.remark) for row in self.rows)
        check_row_totals(len(self.rows), size)
        check_variables(self.rows)

    def to_bytes(self) -> bytes:
        document = {"schema": _SCHEMA, "salt": self.salt, "lastId": self.last_id, "rows": self.rows}
        if self.details:
            document["details"] = self.details
        return json.dumps(document, separators=(",", ":")).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Bundle":
        return cls.from_document(json.loads(data))

    @classmethod
    def from_document(cls, document: Mapping[str, Any]) -> "Bundle":
        if document["schema"] != _SCHEMA:
            raise Refusal("store_secret_is_newer", schema=document["schema"])
        rows = [stored_row(row) for row in document["rows"]]
        details = {int(key): RowDetails(*each) for key, each in document.get("details", {}).items()}
        return cls(rows, document["lastId"], document["salt"], details)


def stored_row(fields: list[Any]) -> EnvRow:
    row_id, name, value, remark, enabled, labels, skipped, origin = fields
    origin = tuple(origin) if origin else None  # JSON has only lists
    return EnvRow(row_id, name, value, remark, enabled, labels, skipped, origin)


def child_environment(
    project_variables: Mapping[str, str], *, without_vaults: bool = False
) -> dict[bytes, bytes]:
    """Our own environment, less our settings and libpq's, under the Project's variables."""
    withheld = (*_WITHHELD, b"VAULT_") if without_vaults else _WITHHELD
    inherited = {
        name: value for name, value in os.environb.items() if not name.startswith(withheld)
    }
    return inherited | {name.encode(): value.encode() for name, value in project_variables.items()}
