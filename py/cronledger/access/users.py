"""Setting up a store, and its users, Projects and roles."""

from collections.abc import Callable, Iterator
from typing import TypedDict, cast

from cronledger.keys.credentials import NewCredential, authenticate
from cronledger.keys.home import Home
from cronledger.keys.keyring import Keyring
from cronledger.ledger.checkpoints import add_first_key
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Role, Store
from cronledger.store.migrate import create_or_migrate
from cronledger.store.policy import (
    Actor,
    authorize,
    authorize_anywhere,
    authorize_in_store,
    perform,
    require_allowed,
    verdict_of,
)
from cronledger.store.readiness import require_migrated, writing

FIRST_USER = "owner"


class ProjectRow(TypedDict):
    id: str
    status: str
    version: int


class SubjectRow(TypedDict):
    name: str
    kind: str


class BindingRow(TypedDict):
    user: str
    role: str | None
    state: str
    version: int


def initialise(
    store: Store,
    home: Home,
    user: str | None,
    project_id: str,
    on_creation: Callable[[Actor], None] | None = None,
) -> tuple[Actor, bool]:
    """Makes what is missing of the schema, the first user, the Project and the keys.

    Also says whether the Project is new. `on_creation` runs in the transaction that creates it.
    """
    if not store.is_postgres:
        create_or_migrate(store)
    require_migrated(store)
    verdict = {}
    if not store.call("project", project_id=project_id):
        with store.acting_as(Role.ADMIN), writing(store, begin="begin_setup"):
            if is_new_store := not store.call("first_user"):
                first = user or FIRST_USER
                credential = NewCredential(store, home, first)
                store.call("add_first_user", subject_id=first, credential_digest=credential.digest)
                credential.save()
            if not store.call("project", project_id=project_id):  # asked again, under the lock
                creator = Actor(store, authenticate(store, home, user), project_id)
                verdict = verdict_of(creator, "create_project", operation="project.create")
                if is_new_store:
                    add_first_key(creator, home)
                if on_creation and verdict["outcome"] == "allowed":
                    on_creation(creator)
    require_allowed(verdict)
    actor = Actor(store, authenticate(store, home, user), project_id)
    Keyring(home, "decision").create_if_missing()
    return actor, bool(verdict)


def add_user(actor: Actor, home: Home, name: str, kind: str) -> None:
    with writing(actor.store):
        credential = NewCredential(actor.store, home, name)
        verdict = verdict_of(
            actor,
            "add_subject",
            operation="user.add",
            new_subject_id=name,
            kind=kind,
            credential_digest=credential.digest,
        )
        if verdict["outcome"] == "allowed":
            credential.save()
    require_allowed(verdict)


def create_project(actor: Actor) -> None:
    perform(actor, "create_project", operation="project.create")


def set_project_status(actor: Actor, status: str) -> None:
    operation = "project.restore" if status == "active" else "project.archive"
    perform(actor, "set_project_status", operation=operation, status=status)


def bind_role(actor: Actor, user: str, role: str | None) -> list[str]:
    """Grants a role, or revokes with None. Returns the users whose passwords lapse by it."""
    before = _lapsed_passwords(actor.store)
    operation = "role.grant" if role else "role.revoke"
    perform(actor, "bind_role", operation=operation, bound_subject_id=user, role=role)
    return sorted(_lapsed_passwords(actor.store) - before)


def _lapsed_passwords(store: Store) -> set[str]:
    return {row["subject_id"] for row in store.rows("lapsed_passwords")}


def recover_ownership(store: Store, project_id: str, login: str) -> None:
    """Makes a login an owner of the Project. The schema's owner calls it, and needs no role."""
    if not store.is_postgres:
        raise Refusal("recovery_needs_postgres")
    actor = Actor(store, store.call("login")["subject_id"], project_id)
    perform(actor, "recover_ownership", operation="role.recover", login=login)


def show_project(actor: Actor) -> ProjectRow:
    return cast(ProjectRow, actor.store.call("project", project_id=actor.project_id))


def list_projects(actor: Actor) -> Iterator[ProjectRow]:
    authorize_anywhere(actor, "role.read")
    return cast(Iterator[ProjectRow], actor.store.rows("own_projects", subject_id=actor.subject_id))


def list_subjects(actor: Actor) -> Iterator[SubjectRow]:
    authorize_in_store(actor, "user.list")
    return cast(Iterator[SubjectRow], actor.store.rows("subjects"))


def list_bindings(actor: Actor) -> Iterator[BindingRow]:
    """Lists each user's newest role binding."""
    authorize(actor, "role.read")
    return cast(Iterator[BindingRow], actor.store.rows("bindings", project_id=actor.project_id))
