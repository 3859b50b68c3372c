"""Apps, passwords and tokens, on either engine."""

from contextlib import contextmanager
from hashlib import sha256
from uuid import uuid4

from tests.support.sql.database import NOW


def hashed(secret):
    return sha256(secret.encode()).digest()


def put_app(db, operation="app.add", subject="admin", **changes):
    app = {
        "project_id": "p",
        "name": "tool",
        "client_id": "client",
        "secret_digest": None if operation == "app.remove" else hashed("secret"),
        "scopes": "crons",
    }
    return db.ask("put_app", subject, operation=operation, **app | changes)


def set_password(db, user_id="operator", subject="owner", secret="secret", **changes):
    password = {"user_id": user_id, "stretching": "none", "secret_digest": hashed(secret)}
    return db.ask("set_password", subject, **password | changes)


def issue(db, kind="app", login="client", secret="secret", token="token", **more):
    proof = {"secret": secret} if db.engine == "postgres" else {"secret_digest": hashed(secret)}
    db.call("issue_token", kind=kind, login=login, token_digest=hashed(token), **proof, **more)


def holders(db):
    return sorted(subject for (subject,) in db.run("select subject_id from live_tokens"))


def token_row(**changes):
    """The app's, long expired."""
    row = {"token_digest": hashed("token"), "subject_id": "app/p/tool", "revision": 1}
    return row | {"issued_at_ms": NOW, "expires_at_ms": 1} | changes


@contextmanager
def presenting(db, token="token"):
    """Gives the subject to call routines with. On PostgreSQL the token outranks that login."""
    if db.engine == "sqlite":
        yield db.value("select subject_id from live_tokens where token_digest = ?", hashed(token))
    else:
        db.call("present_token", token=token)
        yield "owner"
        db.run("set local ql3.token = ''")


def note_read(db, position=0, token="token"):
    with presenting(db, token):
        held = {"token_digest": hashed(token)} if db.engine == "sqlite" else {}
        db.call(
            "note_token_read", event_id=str(uuid4()), project_id="p", at_position=position, **held
        )


def present_step(db):
    """The half-minute that a one-time code is now for."""
    return db.value("select now_ms / 30000 from clock")


def log_in(db, user="operator", token="session", address="::1", browser="", code_step=None):
    issue(db, "user", user, token=token)
    with presenting(db, token):
        held = {"token_digest": hashed(token)} if db.engine == "sqlite" else {}
        db.call("open_session", address=address, browser=browser, code_step=code_step, **held)
