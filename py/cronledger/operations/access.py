"""Setting up a store, and its users, Projects and roles."""

from cronledger.keys.credentials import NewCredential, authenticate
from cronledger.keys.home import Home
from cronledger.keys.keyring import Keyring
from cronledger.store.base import Role, Store
from cronledger.store.migrate import migrate
from cronledger.store.policy import Actor, perform, require_allowed, verdict_of
from cronledger.store.readiness import require_migrated, writing

FIRST_USER = "owner"


def initialise(store: Store, home: Home, user: str | None, project_id: str) -> tuple[Actor, bool]:
    """Make what is missing of the schema, the first user, the Project and the keyring.

    Also says whether the Project is new.
    """
    if not store.is_server:
        migrate(store)
    require_migrated(store)
    verdict = {}
    if not store.call("project", project_id=project_id):
        with store.acting_as(Role.ADMIN), writing(store, begin="begin_setup"):
            if not store.call("first_user"):
                first = user or FIRST_USER
                credential = NewCredential(store, home, first)
                store.call("add_first_user", subject_id=first, credential_digest=credential.digest)
                credential.save()
            if not store.call("project", project_id=project_id):  # asked again, under the lock
                creator = Actor(store, authenticate(store, home, user), project_id)
                verdict = verdict_of(creator, "create_project")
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
            new_subject_id=name,
            kind=kind,
            credential_digest=credential.digest,
        )
        if verdict["outcome"] == "allowed":
            credential.save()
    require_allowed(verdict)


def create_project(actor: Actor) -> None:
    perform(actor, "create_project")


def set_project_status(actor: Actor, status: str) -> None:
    perform(actor, "set_project_status", status=status)


def bind_role(actor: Actor, user: str, role: str | None) -> None:
    """No role revokes."""
    perform(actor, "bind_role", bound_subject_id=user, role=role)
