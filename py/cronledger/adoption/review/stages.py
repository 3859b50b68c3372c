"""Reviewing and signing by hand, for tasks and for Envs."""

from pathlib import Path

from cronledger.adoption.destination import Destination
from cronledger.adoption.envs.plan import has_tasks, most_bytes
from cronledger.adoption.export.returning import require_no_row_of_ours
from cronledger.adoption.fencing import fenced
from cronledger.adoption.review.decision import Receipt
from cronledger.adoption.review.dispositions import History
from cronledger.adoption.review.env_decision import write_env_decision
from cronledger.adoption.review.sheet import Sheet, write_sheet
from cronledger.adoption.review.signed_file import Terms
from cronledger.adoption.review.signing import check_batch_size, sign_sheet
from cronledger.adoption.review.summary import Choices, Summary
from cronledger.adoption.tasks.history import StoredHistory
from cronledger.keys.credentials import authenticate
from cronledger.keys.keyring import Keyring
from cronledger.model.environment import EnvRow
from cronledger.model.progress import Progress, unwatched
from cronledger.panel.reader import open_panel
from cronledger.panel.source import PanelLocation
from cronledger.store.base import Role, Store
from cronledger.store.connect import connect
from cronledger.store.location import exists
from cronledger.store.policy import Actor, authorize
from cronledger.store.readiness import require_migrated


def review_tasks(
    source: PanelLocation,
    destination: Destination,
    choices: Choices,
    output: Path,
    progress: Progress = unwatched,
) -> Summary:
    """Write a sheet. With no store yet, no row has been adopted before."""
    location, project_id = destination.location, destination.project_id
    if not exists(location):
        with open_panel(source, progress) as panel:
            return write_sheet(output, panel, project_id, choices, History())
    with connect(location, Role.MANAGER) as store:
        require_migrated(store)
        if store.call("project", project_id=project_id):  # the sheet tells what it has adopted
            reviewer = authenticate(store, destination.home, destination.user)
            authorize(Actor(store, reviewer, project_id), "ledger.read")
        with fenced(store, source, progress) as panel:
            check_batch_size(store, panel.row_count)
            require_no_row_of_ours(panel, store, project_id)
            history = StoredHistory(store, project_id, panel)
            return write_sheet(output, panel, project_id, choices, history)


def sign_tasks(
    store: Store,
    keyring: Keyring,
    terms: Terms,
    sheet: Sheet,
    source: PanelLocation,
    output: Path,
    progress: Progress = unwatched,
) -> Receipt:
    with fenced(store, source, progress) as panel:
        return sign_sheet(store, keyring, terms, sheet, panel, output)


def sign_envs(
    actor: Actor,
    keyring: Keyring,
    terms: Terms,
    rows: list[EnvRow],
    skipped: set[str],
    output: Path,
) -> None:
    limit = most_bytes(actor.store, has_tasks=has_tasks(actor))
    write_env_decision(output, keyring, terms, rows, skipped, limit)
