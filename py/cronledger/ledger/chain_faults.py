"""Checking the history against the chain of checkpoints, and naming what differs."""

import json
import re
from collections.abc import Iterator
from itertools import islice

from cronledger.ledger.chain import Chain
from cronledger.ledger.digests import LOWEST_KEY, RowReader, marks_of, rows_digest
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.store.base import Row, Store

_MOST_NAMED = 100  # of one checkpoint's differences
_MARK = re.compile(r"(-?[0-9]{1,18}) (\w+) \w+")
_DIGEST = re.compile(r"(?:digest:\s*)?([0-9a-f]{64})")

Fault = tuple[str, object]


def parse_digest(text: str) -> str:
    """Parses a pasted digest, so that a slip in copying is not reported as a fault."""
    if not (found := _DIGEST.fullmatch(text.strip().lower())):
        raise Refusal("digest_malformed")
    return found[1]


def chain_faults(store: Store, chain: Chain, against: str | None) -> Iterator[Fault]:
    ours = chain.key.key_id if chain.key else None
    others = sum(
        each["checkpoint_no"] for key_id, each in chain.standings.items() if key_id != ours
    )
    if others and against is not None and not chain.key:
        raise Refusal("checkpoint_key_missing")
    if others:
        give_notice(
            f"warning: {others:,} checkpoint(s) were not checked: this home lacks their key."
        )
    if chain.loss:
        yield chain.loss.code, f"{chain.loss.sentence} {chain.loss.advice}"
    digests = {checkpoint["digest"] for checkpoint in chain.genuine}
    if against is not None and against not in digests:
        yield "digest_not_in_chain", Phrase("digest_not_in_chain")
    for checkpoint in chain.forged:
        yield "checkpoint_forged", Phrase("checkpoint_forged", number=checkpoint["checkpoint_no"])
    if chain.key:
        yield from _faults_of_history(RowReader(store, chain.key), chain.genuine)


def _faults_of_history(reader: RowReader, checkpoints: list[Row]) -> Iterator[Fault]:
    copy = next((each for each in checkpoints if each["former_names_json"] != "{}"), None)
    reader = reader._replace(renamed_at_key=copy["audit_key"] if copy else None)
    if copy:
        # Whoever has the key could vouch for any renaming, so it is never silent.
        names = json.loads(copy["former_names_json"]).items()
        renamed = ", ".join(f"{old} as {new}" for new, old in names if old and "/" not in new)
        give_notice(f"Checkpoint {copy['checkpoint_no']} vouches that `db copy` took {renamed}.")
    earlier_digest = None
    for checkpoint in checkpoints:
        number = checkpoint["checkpoint_no"]
        if checkpoint["earlier_digest"] != earlier_digest:
            yield "checkpoint_removed", Phrase("checkpoint_removed", number=number)
        earlier_digest = checkpoint["digest"]
        reader = reader._replace(coverage=checkpoint["coverage"])
        if checkpoint is copy:
            reader = reader._replace(renamed_at_key=None)
        windows = reader.windows(json.loads(checkpoint["spans_json"]))
        if rows_digest(reader.key, map(reader.sums, windows)) != checkpoint["rows_digest"]:
            yield "checkpoint_differs", Phrase("checkpoint_differs", number=number)
            yield from islice(_differences(reader, checkpoint["audit_key"]), _MOST_NAMED)


def _differences(reader: RowReader, checkpoint_key: int) -> Iterator[Fault]:
    """Names the events that differ from a checkpoint's marks, which may be damaged too."""
    store, asked = reader.store, {"audit_key": checkpoint_key, **reader.key.shown}
    first_key = LOWEST_KEY
    while window := store.call("next_checkpoint_marks", first_key=first_key, **asked):
        then = set(window["marks"].splitlines())
        now = set(marks_of(reader.sums((window["first_key"], window["last_key"]))))
        gone, come = _places(then - now), _places(now - then)
        for audit_key, table in sorted(gone | come):
            fault = "history_changed"
            if (audit_key, table) not in gone & come:
                fault = "history_removed" if (audit_key, table) in gone else "history_inserted"
            caption = store.call("event_caption", audit_key=audit_key).get("caption")
            event = f"{audit_key} ({caption})" if caption else audit_key
            yield fault, Phrase(fault, event=event, table=table)
        first_key = max(window["first_key"], window["last_key"]) + 1
        if first_key > checkpoint_key:
            return


def _places(marks: set[str]) -> set[tuple[int, str]]:
    found = filter(None, map(_MARK.fullmatch, marks))
    return {(int(mark[1]), mark[2]) for mark in found}
