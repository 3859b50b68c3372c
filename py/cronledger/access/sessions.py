"""Users' passwords, and the sessions that they open. The store judges each attempt."""

import secrets
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from cronledger.access.known_browsers import known_browser
from cronledger.access.tokens import digest_of, one_request
from cronledger.keys import passwords
from cronledger.keys.passwords import DerivedKeys, derive_keys, new_kdf_params, step_of_code
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor, perform


class Origin(NamedTuple):
    address: str
    browser: str


class User(NamedTuple):
    store: Store
    name: str
    token: str
    permissions: dict[str, set[str]]  # the allowed operations, in each Project that has any

    def __repr__(self) -> str:
        return f"User({self.name})"


class _NotOpened(Exception):
    """Rolls back a token that was issued for the password, when the second factor fails."""


def set_password(actor: Actor, user: str, password: str) -> None:
    """Sets a user's password, which ends their sessions and removes their second factor."""
    passwords.check_password(password)
    _put_password(actor, user, password, None, from_session=False)


def log_in(
    store: Store, user: str, password: str, code: str, origin: Origin, cookie: str = ""
) -> str:
    """Opens a session and returns its token. A refusal does not say which part was wrong."""
    user = user if user.isprintable() and len(user) <= 255 else ""
    counted_as = origin
    if (browser := known_browser(store, cookie)) and browser.user == user:
        # Its failures are counted apart from those of whoever shares its address.
        counted_as = origin._replace(address=f"{origin.address[:48]} #{browser.id}")
    # The keys are derived for an unknown name too, so that it takes as long.
    kdf_params = store.call("password_stretching", login=user).get("stretching")
    derived = derive_keys(password, kdf_params or new_kdf_params())
    token = secrets.token_urlsafe(32)
    with store.transaction():
        with suppress(_NotOpened), store.transaction():
            if not _issue(store, user, derived.secret, token, counted_as):
                raise _NotOpened
            _open(store, token, origin, _code_step(store, user, token, derived, code))
            return token
        _issue(store, user, "", token, counted_as)  # counts a failure
    raise Refusal("login_rejected")


def _code_step(store: Store, user: str, token: str, derived: DerivedKeys, code: str) -> int | None:
    store.call("present_token", token=token, token_digest=digest_of(token))
    sealed = store.call("own_password", subject_id=user)["second_factor"]
    return step_of_code(derived.open(sealed), code, store.now_ms()) if sealed else None


def _open(store: Store, token: str, origin: Origin, code_step: int | None) -> None:
    try:
        asked = {"token_digest": digest_of(token), "code_step": code_step}
        store.call("open_session", **asked, **origin._asdict())
    except Refusal as refusal:
        if refusal.code in ("second_factor_is_shown", "code_is_used_once"):
            raise _NotOpened from None
        raise


def _issue(store: Store, user: str, secret: str, token: str, origin: Origin) -> bool:
    proof = {"kind": "user", "login": user, "secret": secret, "secret_digest": digest_of(secret)}
    asked = {"token_digest": digest_of(token), "address": origin.address, "expires_by_ms": None}
    return bool(store.call("issue_token", **proof, **asked))


@contextmanager
def in_session(store: Store, token: str) -> Iterator[User]:
    with one_request(store):
        found = store.call("present_session", token=token, token_digest=digest_of(token))
        if not found:
            raise Refusal("token_is_alive")
        permissions, store.allowed = defaultdict(set), {}
        for row in store.rows("own_permissions", subject_id=found["subject_id"]):
            permissions[row["project_id"]].add(row["operation"])
            store.allowed[found["subject_id"], row["project_id"], row["operation"]] = row
        yield User(store, found["subject_id"], token, dict(permissions))


def list_sessions(user: User) -> list[Row]:
    """Lists the user's rows of the view live_sessions, each with `is_this_one`."""
    asked = {"subject_id": user.name, "token_digest": digest_of(user.token)}
    return list(user.store.rows("own_sessions", **asked))


def end_sessions(user: User, *, this_one: bool) -> None:
    """Ends the current session, or else all the user's other sessions."""
    asked = {"subject_id": user.name, "token_digest": digest_of(user.token)}
    with user.store.transaction():
        user.store.call("end_sessions", this_one=this_one, **asked)


def has_second_factor(user: User) -> bool:
    return bool(user.store.call("own_password", subject_id=user.name)["second_factor"])


def change_password(user: User, origin: Origin, password: str, new_password: str) -> None:
    """Changes the user's own password and ends every session. The second factor stays."""
    passwords.check_password(new_password)
    second_factor = _confirm_password(user, origin, password)
    _put_password(_as_actor(user), user.name, new_password, second_factor, from_session=True)


def set_second_factor(user: User, origin: Origin, password: str, key: str, code: str) -> None:
    """Sets the second factor, or removes it if the key is empty. Every session ends."""
    _confirm_password(user, origin, password)
    second_factor = passwords.second_factor_of(key) if key else None
    if second_factor and step_of_code(second_factor, code, user.store.now_ms()) is None:
        raise Refusal("code_rejected")
    _put_password(_as_actor(user), user.name, password, second_factor, from_session=True)


def _confirm_password(user: User, origin: Origin, password: str) -> bytes | None:
    """Checks the password as a login does, and returns the second factor."""
    kept = user.store.call("own_password", subject_id=user.name)
    derived = derive_keys(password, kept["stretching"])
    with user.store.transaction():
        is_right = _issue(user.store, user.name, derived.secret, user.token, origin)
    if not is_right:
        raise Refusal("password_rejected")
    return derived.open(kept["second_factor"]) if kept["second_factor"] else None


def _as_actor(user: User) -> Actor:
    return Actor(user.store, user.name, "")


def _put_password(
    actor: Actor, user: str, password: str, second_factor: bytes | None, *, from_session: bool
) -> None:
    kdf_params = new_kdf_params()
    derived = derive_keys(password, kdf_params)
    perform(
        actor,
        "set_password",
        operation="user.own_password" if user == actor.subject_id else "user.password",
        user_id=user,
        stretching=kdf_params,
        secret_digest=digest_of(derived.secret),
        second_factor=derived.seal(second_factor) if second_factor else None,
        from_session=from_session,
    )
