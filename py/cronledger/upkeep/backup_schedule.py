"""Setting the schedule of backups, making one for `serve`, and how they are doing."""

import hmac
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from cronledger.keys import backup_passphrase as passphrases
from cronledger.keys.home import Home
from cronledger.model.backup_schedule import next_backup_ms
from cronledger.model.errors.refusal import Refusal
from cronledger.model.pull_schedule import checked_schedule
from cronledger.runtime.context import NODE, NodeContext
from cronledger.settings.values import project_zone
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor, authorize_in_store, perform
from cronledger.upkeep.backup import Backup, lost_secrets, recording, write_backup
from cronledger.upkeep.backup_files import dated_path, remove_older, require_folder

_USUAL_SCHEDULE, _USUAL_KEEP = "0 4 * * *", 7
_FIELDS = ("schedule", "timezone", "folder", "keep", "passphrase_id")


class BackupStatus(TypedDict):
    made_at_ms: int | None  # of the newest, by hand or by `serve`
    age_ms: int | None
    left_out: int  # the files that it could not take
    schedule: str | None
    next_at_ms: int | None
    is_running: bool
    error: str | None  # of the schedule's last attempt


class Schedule(BackupStatus):
    timezone: str | None
    folder: str | None
    keep: int | None
    passphrase_file: str | None


def backup_status(store: Store) -> BackupStatus:
    """Says how the backups are doing. The caller must be allowed to read a Project."""
    state, now_ms = store.recall("backup_state"), store.now_ms()
    return BackupStatus(
        made_at_ms=state["made_at_ms"],
        age_ms=state["made_at_ms"] and max(0, now_ms - state["made_at_ms"]),
        left_out=state["left_out"] or 0,
        schedule=state["schedule"],
        next_at_ms=next_backup_ms(state, now_ms),
        is_running=(state["lease_until_ms"] or 0) > now_ms,
        error=state["error"],
    )


def read_schedule(actor: Actor, home: Home) -> Schedule:
    authorize_in_store(actor, "store.backup")
    state = actor.store.recall("backup_state")
    file = state["passphrase_id"] and passphrases.passphrase_file(home, state["passphrase_id"])
    return Schedule(
        **backup_status(actor.store),
        timezone=state["timezone"],
        folder=state["folder"],
        keep=state["keep"],
        passphrase_file=str(file) if file else None,
    )


def set_schedule(
    actor: Actor,
    home: Home,
    passphrase: Callable[[], str],
    *,
    schedule: str | None,
    folder: Path | None,
    keep: int | None,
    is_new_passphrase: bool,
) -> None:
    """Changes what is not None. The owner gives the passphrase each time, to show they have it."""
    authorize_in_store(actor, "backup.schedule")
    before = actor.store.recall("backup_state")
    try:
        schedule = checked_schedule(schedule or before["schedule"] or _USUAL_SCHEDULE)
    except Refusal as refusal:
        raise Refusal("backup_schedule_invalid", cause=refusal.details["cause"]) from None
    if not (folder or before["folder"]):
        raise Refusal("backup_needs_a_folder")
    old_id = None if is_new_passphrase else before["passphrase_id"]
    given = passphrase()
    if old_id:
        kept = passphrases.read_passphrase(home, old_id)
        if not hmac.compare_digest(given.encode(), kept.encode()):
            raise Refusal("passphrase_is_another")
    if folder:
        _require_writable_folder(folder)
    _put(
        actor,
        home,
        before,
        {
            "schedule": schedule,
            "timezone": project_zone(actor).key,
            "folder": str(folder or before["folder"]),
            "keep": keep or before["keep"] or _USUAL_KEEP,
            "passphrase_id": old_id or passphrases.keep_passphrase(home, given),
        },
    )


def end_schedule(actor: Actor, home: Home) -> None:
    """Turns the schedule off. The backups stay."""
    authorize_in_store(actor, "backup.schedule")
    before = actor.store.recall("backup_state")
    if before["schedule"]:
        _put(actor, home, before, dict.fromkeys(_FIELDS))


def _put(actor: Actor, home: Home, before: Row, fields: Row) -> None:
    perform(actor, "put_backup_schedule", operation="backup.schedule", **fields)
    if before["passphrase_id"] not in (None, fields["passphrase_id"]):
        passphrases.passphrase_file(home, before["passphrase_id"]).unlink(missing_ok=True)


def _require_writable_folder(folder: Path) -> None:
    require_folder(folder)
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from None


def make_scheduled(store: Store, node_context: NodeContext, audit_key: int) -> Backup | None:
    """Makes a backup for `serve`. Returns None if the schedule was turned off meanwhile.

    It makes no backup that lacks a secret, since that would push out those which have it.
    """
    with recording(store, audit_key) as report:
        state = store.recall("backup_state")
        if not state["schedule"]:
            report("cancelled", None)
            return None
        passphrase = passphrases.read_passphrase(node_context.home, state["passphrase_id"])
        secret_store = node_context.secret_store_of(store)
        for refusal in lost_secrets(secret_store):
            raise refusal
        path = dated_path(store, Path(state["folder"]))
        node = Actor(store, NODE, "")  # a backup is of no one Project
        done = write_backup(
            node, secret_store, node_context.scripts_of, path, passphrase, audit_key
        )
        done["removed"] = remove_older(store, path, state["keep"])
        report("made", len(done["left_out"]))
    return done
