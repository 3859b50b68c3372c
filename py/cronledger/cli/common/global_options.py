"""The global options, which may stand before or after a command, and what they open."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

from cronledger.keys.credentials import authenticate
from cronledger.keys.home import Home
from cronledger.keys.keyring import Keyring
from cronledger.keys.secret_store import SecretStore
from cronledger.keys.vault_path import SecretsPlace, secrets_place
from cronledger.model.canonical import is_storable
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Role, Store
from cronledger.store.connect import connect, connect_on_a_full_disk
from cronledger.store.policy import Actor
from cronledger.store.readiness import require_migrated

DEFAULT_PROJECT = "default"

_GLOBAL_OPTIONS = {
    "home": ("DIR", "The private folder for keys and the default store."),
    "db": ("STORE", "A SQLite file, or a libpq URL or string. Default: store.sqlite in the home."),
    "project": ("NAME", f"The Project. Default: {DEFAULT_PROJECT}."),
    "scripts": ("DIR", "The tasks' scripts. Default: the folder that `init` or `adopt` chose."),
    "secrets": (
        "PLACE",
        "For PostgreSQL, a folder or vault://MOUNT/PATH. Default: where they are, or in the home.",
    ),
    "user": ("NAME", "On SQLite, whose credential to use. Default: the first user's."),
}


@dataclass
class GlobalOptions:
    """The global options. Each is None unless it was given."""

    home: str | None = None
    db: str | None = None
    project: str | None = None
    user: str | None = None
    scripts: str | None = None
    secrets: str | None = None
    as_json: bool = False

    @property
    def home_folder(self) -> Home:
        return Home(Path(self.home or click.get_app_dir("cronledger")).expanduser())

    @property
    def location(self) -> str:
        return self.db or str(self.home_folder.default_store.absolute())

    @property
    def project_id(self) -> str:
        return self.project or DEFAULT_PROJECT

    @property
    def secrets_folder(self) -> SecretsPlace | None:
        return secrets_place(self.secrets) if self.secrets else None

    @contextmanager
    def store(self, role: Role, *, on_a_full_disk: bool = False) -> Iterator[Store]:
        opener = connect_on_a_full_disk if on_a_full_disk else connect
        with opener(self.location, role) as store:
            require_migrated(store)
            yield store

    @contextmanager
    def actor(
        self, role: Role, project_id: str | None = None, *, on_a_full_disk: bool = False
    ) -> Iterator[Actor]:
        with self.store(role, on_a_full_disk=on_a_full_disk) as store:
            subject_id = authenticate(store, self.home_folder, self.user)
            yield Actor(store, subject_id, project_id or self.project_id)

    @contextmanager
    def signer(self, project_id: str) -> Iterator[tuple[Actor, Keyring]]:
        """Yields the reviewer of a sheet for this Project, and their keyring."""
        if self.project not in (None, project_id):
            raise Refusal(
                "project_mismatch", what=Phrase("a_sheet"), theirs=project_id, ours=self.project
            )
        with self.actor(Role.MANAGER, project_id) as actor:
            if actor.store.is_postgres:  # a reviewer's own machine may never have run `init`
                self.home_folder.create()
                Keyring(self.home_folder, "decision").create_if_missing()
            yield actor, Keyring(self.home_folder, "decision")

    def scripts_folder(self, project_id: str) -> Path | None:
        if self.scripts:
            return Path(self.scripts).expanduser().absolute()
        return self.home_folder.scripts_folder(project_id)

    def secret_store(self, store: Store) -> SecretStore:
        return SecretStore(store, self.home_folder, self.secrets_folder)


class _Text(click.ParamType[str]):
    name = "name"

    def __init__(self, *, may_be_empty: bool) -> None:
        self.may_be_empty = may_be_empty

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if not is_storable(value) or not (value or self.may_be_empty):
            self.fail("it is empty, or not UTF-8", param, ctx)
        return value


NAME, TEXT = _Text(may_be_empty=False), _Text(may_be_empty=True)
pass_options_without_json = click.make_pass_decorator(GlobalOptions, ensure=True)


def _remember(ctx: click.Context, option: click.Parameter, value: object) -> None:
    if value:
        setattr(ctx.ensure_object(GlobalOptions), str(option.name), value)


def pass_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the option --json, and passes it the global options."""
    return click.option(
        "--json",
        "as_json",
        is_flag=True,
        expose_value=False,
        callback=_remember,
        help="Print JSON.",
    )(pass_options_without_json(command))


class Command(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Only the root reads the variables, or they would override an option given to it.
        is_root = self.name == "cronledger"
        for name, (metavar, text) in _GLOBAL_OPTIONS.items():
            option = click.Option(
                [f"--{name}"],
                type=NAME if metavar == "NAME" else str,
                metavar=metavar,
                envvar=f"CRONLEDGER_{name.upper()}" if is_root else None,
                show_envvar=is_root,
                hidden=not is_root,
                expose_value=False,
                callback=_remember,
                help=text,
            )
            self.params.append(option)


class Group(Command, click.Group):
    command_class = Command
