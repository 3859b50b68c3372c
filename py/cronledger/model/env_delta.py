"""A version of the Envs, written as its difference from an earlier one: its base.

A delta holds no value but those of its own version, so it keeps nothing that was replaced.
"""

import json
import secrets
from collections.abc import Mapping
from typing import Any

from cronledger.model.environment import Bundle, EnvRow, RowDetails, stored_row

DELTA_SCHEMA = "cronledger/env-delta@v1"


def delta_bytes(base: Bundle, bundle: Bundle, *, base_version: int, rank: int) -> bytes:
    """The bundle must have its base's salt."""
    places = {row: place for place, row in enumerate(base.rows)}
    parts: list[EnvRow | list[int]] = []  # a row, or the start and the end of some of the base's
    for row in bundle.rows:
        place = places.get(row)
        if place is None:
            parts.append(row)
        elif parts and isinstance(parts[-1], list) and parts[-1][1] == place:
            parts[-1][1] += 1
        else:
            parts.append([place, place + 1])
    document = {
        "schema": DELTA_SCHEMA,
        "id": secrets.token_hex(8),
        "base": base_version,
        "rank": rank,
        "lastId": bundle.last_id,
        "rows": parts,
        "details": {
            row_id: bundle.details.get(row_id)
            for row_id in sorted(base.details.keys() | bundle.details.keys())
            if bundle.details.get(row_id) != base.details.get(row_id)
        },
    }
    return json.dumps(document, separators=(",", ":")).encode()


def is_delta(plain: bytes) -> bool:
    return plain.startswith(f'{{"schema":"{DELTA_SCHEMA}"'.encode())


def with_delta(base: Bundle, delta: Mapping[str, Any]) -> Bundle:
    rows, details = [], dict(base.details)
    for part in delta["rows"]:
        rows += base.rows[part[0] : part[1]] if len(part) == 2 else [stored_row(part)]
    for row_id, fields in delta["details"].items():
        if fields is None:
            del details[int(row_id)]
        else:
            details[int(row_id)] = RowDetails(*fields)
    return Bundle(rows, delta["lastId"], base.salt, details)
