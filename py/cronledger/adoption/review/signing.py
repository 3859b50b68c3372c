"""From a reviewer's decisions to a decision file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from cronledger.adoption.review.decision import Receipt, write_decision
from cronledger.adoption.review.dispositions import DecidedRow
from cronledger.adoption.review.sheet import Sheet
from cronledger.adoption.review.signed_file import Terms
from cronledger.adoption.tasks.history import StoredHistory
from cronledger.keys.home import Home
from cronledger.keys.keyring import Keyring
from cronledger.keys.private_files import make_private_folder
from cronledger.model.errors.refusal import Refusal
from cronledger.panel.reader import Panel
from cronledger.store.base import Store
from cronledger.store.policy import Actor

DEFAULT_LIFETIME_MS = 10 * 60_000


def new_terms(
    actor: Actor, profile: str | None = None, lifetime_ms: int = DEFAULT_LIFETIME_MS
) -> Terms:
    """The actor's terms, from now by the database's clock."""
    profiles = actor.store.profiles
    if profile and profile not in profiles:
        raise Refusal("profile_fits_engine")
    now_ms = actor.store.now_ms()
    terms = Terms(
        decision_id=str(uuid4()),
        project_id=actor.project_id,
        profile=profile or profiles[0],
        reviewer_id=actor.subject_id,
        issued_at_ms=now_ms,
        expires_at_ms=now_ms + lifetime_ms,
    )
    check_terms(actor, terms, now_ms)
    return terms


def check_lifetime(actor: Actor, terms: Terms, started_at_ms: int) -> None:
    """With the file's other checks, before the policy is asked about whoever brings it."""
    check_terms(actor, terms._replace(reviewer_id=actor.subject_id), started_at_ms)


def check_terms(actor: Actor, terms: Terms, started_at_ms: int) -> None:
    asked = {"subject_id": actor.subject_id, "started_at_ms": started_at_ms}
    actor.store.call("check_decision", **asked, **terms._asdict())


@contextmanager
def signed_in_home(home: Home, terms: Terms, *, keep: bool = True) -> Iterator[Path]:
    """Where `adopt` writes a decision. One that was refused is removed."""
    path = home.decision_file(terms.decision_id)
    make_private_folder(path.parent)
    try:
        yield path
    except Refusal as refusal:
        if refusal.code != "store_unreachable":  # which may have been committed
            keep = False
        raise
    finally:
        if not keep:
            path.unlink(missing_ok=True)


def check_batch_size(store: Store, rows: int, triggers: int = 0) -> None:
    store.call("check_batch_size", row_count=rows, trigger_count=triggers)


def sign_sheet(
    store: Store, keyring: Keyring, terms: Terms, sheet: Sheet, panel: Panel, output: Path
) -> Receipt:
    check_batch_size(store, panel.row_count)
    panel.maps_subscriptions = sheet.maps_subscriptions
    subscriptions = panel.subscriptions() if sheet.maps_subscriptions else None

    def within_limits() -> Iterator[DecidedRow]:
        triggers = 0
        for decided in sheet.decided_rows(panel, StoredHistory(store, terms.project_id, panel)):
            triggers += decided.trigger_count
            yield decided
        check_batch_size(store, panel.row_count, triggers)

    return write_decision(output, keyring, terms, sheet.timezone, within_limits(), subscriptions)
