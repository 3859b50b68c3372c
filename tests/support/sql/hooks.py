"""Hooks and channels, by raw SQL on either engine."""

from tests.support.sql.env_steps import keep
from tests.support.sql.plans import secret_ref


def begin(db, operation="hook.set", subject="admin"):
    return db.ask("begin_secret_change", subject, project_id="p", operation=operation, target=None)


def put_hook(db, version, name="config.sh", kind="hook"):
    db.call("put_secret", kind=kind, name=name, secret_ref=keep(db, secret_ref(version)))


def put_channel(db, version, name="phone"):
    begin(db, "channel.set")
    db.call("put_secret", kind="channel", name=name, secret_ref=keep(db, secret_ref(version)))
