"""Backups and their schedule, in raw SQL."""

from uuid import uuid4

SCHEDULE = {
    "schedule": "0 4 * * *",
    "timezone": "UTC",
    "folder": "/backups",
    "keep": 7,
    "passphrase_id": "0123456789abcdef",
}


def put_schedule(db, subject="owner", **changes):
    return db.ask("put_backup_schedule", subject, **SCHEDULE | changes)


def claim(db, after_key=None):
    """The key of the backup that it has begun, or None."""
    newest = db.value("select newest_key from backup_state")
    db.call(
        "claim_backup", event_id=str(uuid4()), after_key=newest if after_key is None else after_key
    )
    key = db.value("select newest_key from backup_state")
    return None if key == newest else key


def report(db, key, state, error=None, **more):
    db.call("report_backup", audit_key=key, state=state, error=error, left_out=None, **more)
