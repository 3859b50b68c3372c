"""The filters that matched nothing in a pull. Like its log, the note is kept by its node."""

import json
from collections.abc import Sequence
from pathlib import Path

from cronledger.keys.home import Home
from cronledger.keys.private_files import create_private
from cronledger.store.base import Row
from cronledger.store.policy import Actor, may
from cronledger.subscriptions.fetch.choosing import Unmatched
from cronledger.subscriptions.paths import pull_log_path


def note_unmatched(home: Home, attempt: Row, unmatched: Sequence[Unmatched]) -> None:
    if unmatched:
        with create_private(_path(home, attempt), replace=True) as note:
            note.write(json.dumps(unmatched).encode())


def unmatched_filters(actor: Actor, home: Home, attempt: Row) -> list[Unmatched]:
    """Reads an attempt's unmatched filters. They name files, so only a log's reader gets them."""
    path = _path(home, attempt)
    if not (may(actor, "log.read") and path.exists()):
        return []
    return [Unmatched(*each) for each in json.loads(path.read_bytes())]


def _path(home: Home, attempt: Row) -> Path:
    return pull_log_path(home, attempt).with_suffix(".json")
