"""What `serve` does about a store that is missing, empty or new."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cronledger.access import users
from cronledger.access.setup_link import Stage, issue_setup_link, setup_stage
from cronledger.keys.credentials import authenticate
from cronledger.keys.home import Home
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.scripts.data_folder import set_up_data_folder
from cronledger.scripts.libraries.usual import give_usual_libraries
from cronledger.store.base import Role
from cronledger.store.connect import connect
from cronledger.store.location import engine_of, exists, path_of
from cronledger.store.policy import Actor
from cronledger.store.readiness import require_migrated
from cronledger.upkeep.plain_copies import panel_beside

# A home with any of these has had a store. `init` makes the store's file before all of them.
_SIGNS_OF_A_STORE = ("keyrings/*", "credentials/*", "secrets/*", "logs/*", "*.sqlite*")
_CONSOLE_MARK = "serves-console"  # an empty file in a home that a bare `serve` has set up
_NO_PROJECT = (
    "warning: the store has no Project, and this node does not set it up: {cause} Check --db, or"
    " run `cronledger init` or `adopt` with a login that has ql3_admin."
)


class Setup(NamedTuple):
    home: Home
    location: str
    user: str | None
    project_id: str
    scripts: Path | None  # if the owner has named the folder


@dataclass
class FirstStart:
    """What `serve` has found and done before it listens, and the lines that tell of it."""

    setup: Setup
    stage: Stage | None = None
    lines: list[str] = field(default_factory=list)

    @property
    def serves_the_console_unasked(self) -> bool:
        return (self.setup.home.path / _CONSOLE_MARK).exists()

    def prepare(self, *, has_addresses: bool) -> None:
        """Sets up an empty home. With no --listen, that home serves its console from now on."""
        setup = self.setup
        self.stage = stage_of(setup)
        if self.stage == "empty":
            self._set_up()
            if self.stage != "empty" and not has_addresses:
                (setup.home.path / _CONSOLE_MARK).touch(0o600)
        elif self.stage == "new":
            with suppress(Refusal):  # a node needs no credential, and no role but its own
                finish_setting_up(setup)
        scripts = setup.scripts or setup.home.scripts_folder(setup.project_id)
        if self.stage == "new" and (data := panel_beside(scripts)):
            self.lines.append(
                f"There is a panel in {data}, and none of its tasks runs here yet."
                f" `cronledger adopt {data}` brings them. Then stop the panel."
            )

    def _set_up(self) -> None:
        setup = self.setup
        if engine_of(setup.location) == "postgres" and has_had_a_store(setup.home):
            self.lines.append(_NO_PROJECT.format(cause="Its home has the keys of another store."))
            return
        try:
            user, _, scripts = set_up(setup)
        except Refusal as refusal:
            if refusal.code != "database_role_missing":
                raise
            self.lines.append(_NO_PROJECT.format(cause=refusal.sentence))
            return
        self.stage = "new"
        self.lines.append(
            f"created: Project {setup.project_id}, for the user {user}."
            f" The home is {setup.home.path}; the scripts go in {scripts}."
        )


def stage_of(setup: Setup) -> Stage | None:
    """Says how far the store is set up, or None if it cannot say. A lost store is refused."""
    home, location = setup.home, setup.location
    if not exists(location):
        if any(any(home.path.glob(sign)) for sign in _SIGNS_OF_A_STORE):
            raise Refusal("store_is_missing", path=location, home=home.path)
        if path_of(location).absolute() != home.default_store.absolute():  # it may be mistyped
            raise Refusal("not_initialised", what=Phrase("the_store_at", path=location))
        return "empty"
    stage: Stage | None = None
    with suppress(Refusal), connect(location, Role.RUNTIME) as store:
        if not store.is_postgres and store.call("store_kind")["kind"] == "empty":
            stage = "empty"
        else:
            require_migrated(store)
            stage = setup_stage(store)
    if stage == "empty" and engine_of(location) == "sqlite" and has_had_a_store(home):
        raise Refusal("store_is_missing", path=location, home=home.path)
    return stage


def has_had_a_store(home: Home) -> bool:
    """Says whether the home has a keyring. A setup that was killed before its commit left none."""
    return home.is_set_up or (home.path / "keyrings/secret.json").exists()


def set_up(setup: Setup) -> tuple[str, bool, Path]:
    """Makes what is missing. Returns who acted, whether the Project is new, and its scripts."""
    home, project_id = setup.home, setup.project_id
    home.create()
    with connect(setup.location, Role.ADMIN, create=True) as store:
        actor, is_new = users.initialise(store, home, setup.user, project_id, give_usual_libraries)
    return actor.subject_id, is_new, set_up_data_folder(home, project_id, setup.scripts)


def finish_setting_up(setup: Setup) -> None:
    """Finishes a new store's setup, which a kill may have cut short. It adds no second Project."""
    with connect(setup.location, Role.ADMIN) as store:
        owner = Actor(store, authenticate(store, setup.home, setup.user), "")
        project_id = next(each["id"] for each in list(users.list_projects(owner)))
    remembered = setup.home.scripts_folder(project_id)
    in_use = setup.scripts or remembered
    if not (setup.home.is_set_up and remembered and in_use and in_use.exists()):
        set_up(setup._replace(project_id=project_id))


def new_link(setup: Setup) -> str:
    """Issues a setup link for whoever `serve` acts as, who must own the new store."""
    with connect(setup.location, Role.ADMIN) as store:
        return issue_setup_link(Actor(store, authenticate(store, setup.home, setup.user), ""))
