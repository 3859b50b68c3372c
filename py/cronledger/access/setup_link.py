"""The one-time link at which the owner of a new store picks a password. The store judges it."""

import secrets
from collections.abc import Mapping
from typing import Literal
from uuid import uuid4

from cronledger.access.sessions import Origin, in_session, log_in
from cronledger.access.tokens import digest_of
from cronledger.keys.passwords import check_password, derive_keys, new_kdf_params
from cronledger.model.errors.refusal import Refusal
from cronledger.settings.values import set_settings
from cronledger.store.base import Store
from cronledger.store.policy import Actor
from cronledger.store.readiness import writing

Stage = Literal["empty", "new", "in_use"]


def setup_stage(store: Store) -> Stage:
    stage: Stage = store.call("setup_stage")["stage"]
    return stage


def issue_setup_link(actor: Actor) -> str:
    """Issues a link and returns its token. Any earlier link ends."""
    token = secrets.token_urlsafe(24)
    with writing(actor.store):
        actor.store.call(
            "issue_setup_link", subject_id=actor.subject_id, token_digest=digest_of(token)
        )
    return token


def owner_of_link(store: Store, token: str) -> Actor:
    """Returns the owner for whom the link was issued, or refuses a link that has ended."""
    if found := store.call("find_setup_link", token=token, token_digest=digest_of(token)):
        return Actor(store, found["subject_id"], found["project_id"])
    raise Refusal("setup_link_is_alive")


def use_setup_link(
    store: Store,
    token: str,
    password: str,
    settings: Mapping[str, str],
    origin: Origin,
    console_url: str | None,
) -> str:
    """Sets the password and the settings and logs the owner in, or does none of it.

    Returns the session's token. `console_url` is taken only if the store has none, and allows it.
    """
    # The link is checked first, since anyone may call this and stretching a password is slow.
    owner = owner_of_link(store, token)
    check_password(password)
    kdf_params = new_kdf_params()
    secret = derive_keys(password, kdf_params).secret
    with writing(store):
        store.call(
            "use_setup_link",
            event_id=str(uuid4()),
            token=token,
            token_digest=digest_of(token),
            stretching=kdf_params,
            secret_digest=digest_of(secret),
        )
        session = log_in(store, owner.subject_id, password, "", origin)
        with in_session(store, session):
            set_settings(owner, settings)
            known = store.call("setting", project_id=owner.project_id, name="console-url")
            if console_url and not known["is_set"]:
                try:
                    set_settings(owner, {"console-url": console_url})
                except Refusal as refusal:
                    if refusal.code != "console_url_is_plain":
                        raise
    return session
