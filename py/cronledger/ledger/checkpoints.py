"""Making a checkpoint. It reads outside any transaction, and leaves open writes to the next one."""

import json
import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import partial

from cronledger.keys.checkpoint_key import CheckpointKey, read_or_make_key
from cronledger.keys.home import Home
from cronledger.keys.seen_checkpoints import note_seen
from cronledger.ledger.chain import Chain, read_chain
from cronledger.ledger.digests import (
    COVERAGE,
    LOWEST_KEY,
    RowReader,
    Span,
    Sums,
    checkpoint_digest,
    marks_of,
    rows_digest,
)
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import give_notice
from cronledger.runtime.context import NODE
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor, authorize_in_store, require_allowed, verdict_of
from cronledger.store.readiness import writing

_ATTEMPTS, _WAIT_SECONDS = 3, 3
_ORIGIN: Row = {"audit_key": LOWEST_KEY - 1, "gaps_json": "[]", "digest": None}


def add_first_key(actor: Actor, home: Home) -> None:
    """Adds a new store's key. Call it in the transaction that adds the first user."""
    _add_key(actor, read_or_make_key(home), "ledger.checkpoint")
    actor.store.after_commit(partial(note_seen, home, actor.store, None))


def make_checkpoint(actor: Actor, home: Home, *, accepts_loss: bool = False) -> Row:
    """Makes a checkpoint, or returns the newest one if there is nothing new to cover."""
    operation = "ledger.accept_loss" if accepts_loss else "ledger.checkpoint"
    if actor.subject_id == NODE:
        operation = "ledger.keep"
    else:
        authorize_in_store(actor, operation)
    for _ in range(_ATTEMPTS):
        chain = read_chain(actor.store, home)
        if not accepts_loss and (newest := _newest_unless("has_news", chain, actor, home)):
            return newest
        if made := _begin_and_append(actor, home, chain, operation):
            return made
    raise Refusal("checkpoints_are_consecutive")


def make_daily_checkpoint(actor: Actor, home: Home) -> Row | None:
    """Makes a node's checkpoint. Returns None if it is not due, or another node made it."""
    chain = read_chain(actor.store, home)
    if _newest_unless("is_due", chain, actor, home):
        return None
    return _begin_and_append(actor, home, chain, "ledger.keep")


def continue_in_copy(source: Store, target: Store, home: Home, names: Mapping[str, str]) -> None:
    """Appends a checkpoint to the target of `db copy`, which vouches for the renamed users."""
    chain, made = read_chain(source, home), None
    if chain.loss or any(each["checkpoint_no"] for each in chain.standings.values()):
        chain.require_whole()
    if chain.key and chain.genuine:
        # A name that the copy has taken out of the history must not pass if it is put back.
        former_names = dict.fromkeys(names, "") | {new: old for old, new in names.items()}
        made = _append(target, home, chain, chain.key, target.call("newest_event"), former_names)
    target.after_commit(partial(note_seen, home, target, made))


def _newest_unless(reason: str, chain: Chain, actor: Actor, home: Home) -> Row | None:
    """Returns the newest checkpoint, unless that column of checkpoint_standings asks for one."""
    chain.require_whole()
    if not chain.key or chain.forged or chain.standings[chain.key.key_id][reason]:
        return None
    note_seen(home, actor.store, chain.genuine[-1])
    return chain.genuine[-1]


def _add_key(actor: Actor, key: CheckpointKey, operation: str) -> None:
    asked = {"subject_id": actor.subject_id, "operation": operation}
    actor.store.call("add_checkpoint_key", **asked, **key.shown)


def _begin_and_append(actor: Actor, home: Home, chain: Chain, operation: str) -> Row | None:
    """Audits and stores a checkpoint, or returns None if another was stored first."""
    store, key = actor.store, chain.key or read_or_make_key(home)
    follows_its_event = operation == "ledger.accept_loss"
    try:
        with writing(store):
            if not chain.key and not follows_its_event:
                _add_key(actor, key, operation)
            event = verdict_of(actor, "begin_checkpoint", operation=operation, **key.shown)
            if not chain.key and follows_its_event and event["outcome"] == "allowed":
                _add_key(actor, key, operation)
        require_allowed(event)
        made = _append(store, home, chain, key, event, {})
    except Refusal as refusal:
        if refusal.code not in ("checkpoints_are_consecutive", "checkpoint_key_is_added_once"):
            raise
        return None
    note_seen(home, store, made)
    if chain.forged:
        give_notice("warning: a checkpoint that was not made with the key is passed over.")
    if made["gaps_json"] != "[]":
        give_notice("warning: a write is not finished, and is left to a later checkpoint.")
    return made


def _append(
    store: Store,
    home: Home,
    chain: Chain,
    key: CheckpointKey,
    event: Row,
    former_names: Mapping[str, str],
) -> Row:
    earlier = chain.genuine[-1] if chain.genuine else _ORIGIN
    due = [*json.loads(earlier["gaps_json"]), (earlier["audit_key"] + 1, event["audit_key"])]
    spans, gaps = _settled_and_open(store, key, due)
    numbers = [each["checkpoint_no"] for each in chain.genuine + chain.forged]
    made: Row = {
        "key_id": key.key_id,
        "checkpoint_no": max(numbers, default=0) + 1,
        "audit_key": event["audit_key"],
        "made_at_ms": event["occurred_at_ms"],
        "accepts_loss": event["operation"] == "ledger.accept_loss",
        "coverage": COVERAGE,
        "spans_json": json.dumps(spans),
        "gaps_json": json.dumps(gaps),
        "former_names_json": json.dumps(former_names),
        "earlier_digest": earlier["digest"],
    }
    reader = RowReader(store, key)
    # The marks wait in a file, so that the store is written only once all is read.
    with tempfile.TemporaryFile("w+", dir=home.path) as waiting:

        def marked() -> Iterator[Sums]:
            for window in reader.windows(spans):
                sums = reader.sums(window)
                print(json.dumps([*window, "\n".join(marks_of(sums))]), file=waiting)
                yield sums

        made["rows_digest"] = rows_digest(key, marked())
        made["digest"] = checkpoint_digest(key, made)
        waiting.seek(0)
        with store.transaction():
            store.call("put_checkpoint", **made | key.shown)
            for first_key, last_key, marks in map(json.loads, waiting):
                window = {"first_key": first_key, "last_key": last_key, "marks": marks}
                store.call("put_checkpoint_marks", **made | key.shown, **window)
    return made


def _settled_and_open(
    store: Store, key: CheckpointKey, due: list[Span]
) -> tuple[list[Span], list[Span]]:
    """Splits the spans into those that can no longer change and those still being written."""
    if store.is_postgres and _writers_have_ended(store):
        return due, []
    spans: list[Span] = []
    gaps: list[Span] = []
    for first_key, last_key in due:
        for gap in store.rows(
            "unsettled_keys", first_key=first_key, last_key=last_key, **key.shown
        ):
            spans.append((first_key, gap["first_key"] - 1))
            gaps.append((gap["first_key"], gap["last_key"]))
            first_key = gap["last_key"] + 1
        spans.append((first_key, last_key))
    return [span for span in spans if span[0] <= span[1]], gaps


def _writers_have_ended(store: Store) -> bool:
    """Waits briefly for the current writers, who alone can hold a key below our event's."""
    deadline = time.monotonic() + _WAIT_SECONDS
    writers = {row["writer"] for row in store.rows("event_writers")}
    while writers and time.monotonic() < deadline:
        time.sleep(0.05)
        writers &= {row["writer"] for row in store.rows("event_writers")}
    return not writers
