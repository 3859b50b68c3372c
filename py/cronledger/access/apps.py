"""Apps: programs that call the API with a client id and a secret. Only a digest is kept."""

import secrets
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypedDict, cast

from cronledger.access.tokens import digest_of
from cronledger.model.errors.refusal import Refusal
from cronledger.store.policy import Actor, authorize, perform


class App(TypedDict):
    name: str
    client_id: str
    scopes: list[str]
    token_days: int
    revised_by: str
    revised_at_ms: int
    token_issued_at_ms: int | None  # of its newest


class Credentials(NamedTuple):
    client_id: str
    client_secret: str

    def __repr__(self) -> str:
        return f"Credentials({self.client_id})"


def list_apps(actor: Actor, name: str | None = None) -> Iterator[App]:
    authorize(actor, "role.read")
    for row in actor.store.rows("apps_in_use", project_id=actor.project_id, name=name):
        yield cast(App, row | {"scopes": list(filter(None, row["scopes"].split(",")))})


def find_app(actor: Actor, name: str) -> App:
    if not (found := list(list_apps(actor, name))):
        raise Refusal("app_exists")
    return found[0]


def new_credentials() -> Credentials:
    return Credentials(_random_word(12), _random_word(24))


def add_app(
    actor: Actor,
    name: str,
    scopes: Iterable[str],
    credentials: Credentials | None = None,
    token_days: int | None = None,
) -> Credentials:
    credentials = credentials or new_credentials()
    _put(actor, "app.add", name, credentials, scopes, token_days)
    return credentials


def reset_app(actor: Actor, name: str, scopes: Iterable[str] | None = None) -> Credentials:
    """Gives an app a new secret, which ends its tokens."""
    authorize(actor, "app.reset", name)
    credentials = Credentials(find_app(actor, name)["client_id"], _random_word(24))
    _put(actor, "app.reset", name, credentials, scopes)
    return credentials


def remove_app(actor: Actor, name: str) -> None:
    _put(actor, "app.remove", name, None, None)


def _put(
    actor: Actor,
    operation: str,
    name: str,
    credentials: Credentials | None,
    scopes: Iterable[str] | None,
    token_days: int | None = None,
) -> None:
    perform(
        actor,
        "put_app",
        operation=operation,
        name=name,
        client_id=credentials.client_id if credentials else None,
        secret_digest=digest_of(credentials.client_secret) if credentials else None,
        scopes=None if scopes is None else ",".join(sorted(set(scopes))),
        token_days=token_days,
    )


def _random_word(length: int) -> str:
    """Returns a random word that starts with a letter, so that it never looks like an option."""
    return "c" + secrets.token_urlsafe(length)[: length - 1]
