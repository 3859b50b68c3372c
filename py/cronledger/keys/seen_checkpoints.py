"""The newest checkpoint that a home has seen of each store, so that its loss is noticed."""

import os
from typing import NamedTuple

from cronledger.keys.envelopes import Envelopes
from cronledger.keys.home import Home
from cronledger.keys.private_files import read_document, write_document
from cronledger.model.errors.catalog import Phrase
from cronledger.store.base import Row, Store

SEEN_FILE, _SCHEMA = "checkpoints.json", "cronledger/seen-checkpoints@v1"


class Seen(NamedTuple):
    key_id: str
    digest: str
    made_at_ms: int


def last_seen(home: Home, store: Store) -> Seen | None:
    return _read(home).get(_place_of(home, store))


def note_seen(home: Home, store: Store, checkpoint: Row | None) -> None:
    """Remembers a store's newest checkpoint. None forgets the former store in its place."""
    seen = Seen(*(checkpoint[name] for name in Seen._fields)) if checkpoint else None
    if seen == last_seen(home, store) or not os.access(home.path, os.W_OK):
        return
    with home.locked():
        known = {**_read(home), _place_of(home, store): seen}
        stores = {place: each._asdict() for place, each in known.items() if each}
        write_document(home.path / SEEN_FILE, _SCHEMA, {"stores": stores}, replace=True)


def _read(home: Home) -> dict[str, Seen]:
    if not os.path.lexists(home.path / SEEN_FILE):
        return {}
    with read_document(home.path / SEEN_FILE, _SCHEMA, Phrase("settings_file")) as document:
        return {place: Seen(**each) for place, each in dict(document["stores"]).items()}


def _place_of(home: Home, store: Store) -> str:
    """Names a store by its place, since whoever deletes its checkpoints could change its id too."""
    if not store.is_postgres:
        return Envelopes(store, home).store_name
    server = store.connection.info
    return f"{server.host}:{server.port}/{server.dbname}"
