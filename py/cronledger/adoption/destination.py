"""The home, the store and the Project that a panel is adopted into."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from cronledger.access.users import initialise
from cronledger.keys.home import Home
from cronledger.keys.secret_store import SecretStore
from cronledger.keys.vault_path import SecretsPlace
from cronledger.store.base import Role
from cronledger.store.connect import connect
from cronledger.store.location import exists
from cronledger.store.policy import Actor


class Destination(NamedTuple):
    """None of it need exist yet."""

    home: Home
    location: str
    project_id: str
    user: str | None = None
    secrets_folder: SecretsPlace | None = None


class OpenDestination(NamedTuple):
    actor: Actor
    home: Home
    secret_store: SecretStore


@contextmanager
def set_up(destination: Destination, *, dry_run: bool) -> Iterator[OpenDestination]:
    """An initialised store and home. A dry run leaves neither changed, and makes neither."""
    with ExitStack() as stack:
        home, location = destination.home, destination.location
        if dry_run and not (exists(location) and home.path.exists()):
            home = Home(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            if not exists(location):
                location = str(home.default_store)
        home.create()
        opened = connect(location, Role.MANAGER, create=True, upgrade=not dry_run)
        store = stack.enter_context(opened)
        if dry_run:
            stack.enter_context(store.transaction(keep=False, begin="begin_batch"))
        actor, _ = initialise(store, home, destination.user, destination.project_id)
        secret_store = SecretStore(store, destination.home, destination.secrets_folder)
        secret_store.require_within_reach()  # now, and not when the tasks are already there
        yield OpenDestination(actor, home, secret_store)
