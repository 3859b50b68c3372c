"""cronledger init, project, user and role"""

import click

from cronledger.access import users
from cronledger.cli.common.global_options import (
    NAME,
    Command,
    Group,
    Settings,
    json_option,
    pass_settings,
)
from cronledger.cli.common.hidden_input import read_password
from cronledger.cli.common.output import Columns, print_list, print_result
from cronledger.cli.common.prompt import is_at_a_terminal
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Role
from cronledger.store.policy import Actor


@click.command(cls=Command)
@json_option
@pass_settings
def init(settings: Settings) -> None:
    """Set up the home, the store, a Project and its owner.

    What exists is left as it is. With --scripts, the home remembers that folder.
    """
    home = settings.home_folder
    scripts = settings.scripts_folder(settings.project_id) if settings.scripts else None
    subject_id, is_new = users.set_up(
        settings.location, home, settings.user, settings.project_id, scripts
    )
    record = {
        "status": "created" if is_new else "existing",
        "home": str(home.path),
        "project": settings.project_id,
        "user": subject_id,
    }
    line = "{status}: Project {project}. You are {user}; the home is {home}.".format_map(record)
    print_result(record, line, as_json=settings.as_json)


@click.group(cls=Group)
def project() -> None:
    """Create, list, archive and restore Projects."""


@project.command("list")
@json_option
@pass_settings
def list_projects(settings: Settings) -> None:
    """List the Projects."""
    columns: Columns = {"PROJECT": "id", "STATUS": "status", "VERSION": "version"}
    with settings.store(Role.ADMIN) as store:
        print_list(users.list_projects(store), columns, as_json=settings.as_json)


@project.command()
@click.argument("name", type=NAME)
@json_option
@pass_settings
def create(settings: Settings, name: str) -> None:
    """Create a Project, with you as its owner."""
    with settings.actor(Role.ADMIN, name) as actor:
        users.create_project(actor)
        _print_project(settings, actor)


@project.command()
@click.argument("name", type=NAME)
@json_option
@pass_settings
def archive(settings: Settings, name: str) -> None:
    """Stop all writes to a Project. Nothing is deleted."""
    with settings.actor(Role.ADMIN, name) as actor:
        users.set_project_status(actor, "archived")
        _print_project(settings, actor)


@project.command()
@click.argument("name", type=NAME)
@json_option
@pass_settings
def restore(settings: Settings, name: str) -> None:
    """Make an archived Project active again."""
    with settings.actor(Role.ADMIN, name) as actor:
        users.set_project_status(actor, "active")
        _print_project(settings, actor)


def _print_project(settings: Settings, actor: Actor) -> None:
    record = users.show_project(actor)
    line = "Project {id} is {status}, at version {version}.".format_map(record)
    print_result(record, line, as_json=settings.as_json)


@click.group(cls=Group)
def user() -> None:
    """Add and list users, and set their passwords."""


@user.command("list")
@json_option
@pass_settings
def list_users(settings: Settings) -> None:
    """List the users and agents."""
    with settings.store(Role.ADMIN) as store:
        columns: Columns = {"USER": "name", "KIND": "kind"}
        print_list(users.list_subjects(store), columns, as_json=settings.as_json)


@user.command()
@click.argument("name", type=NAME)
@click.option("--agent", is_flag=True, help="A program: it may read, and never write.")
@json_option
@pass_settings
def add(settings: Settings, name: str, agent: bool) -> None:
    """Add a user, who has no role until one is granted.

    On SQLite the user gets a credential file in the home, and acts with --user NAME. On PostgreSQL,
    NAME is a login.
    """
    kind = "agent" if agent else "user"
    with settings.actor(Role.ADMIN) as actor:
        users.add_user(actor, settings.home_folder, name, kind)
    print_result(
        {"name": name, "kind": kind},
        f"Added the {kind} {name}. Give it a role with `cronledger role grant {name} ROLE`.",
        as_json=settings.as_json,
    )


@user.command()
@click.argument("name", type=NAME)
@json_option
@pass_settings
def password(settings: Settings, name: str) -> None:
    """Set a user's password for the console. It is asked for, or piped.

    That ends the user's sessions, and takes away a second factor.
    """
    # Imported here, so that the other commands do not load its large library.
    from cronledger.access.sessions import set_password

    with settings.actor(Role.ADMIN) as actor:
        given = read_password("Password")
        if is_at_a_terminal() and given != read_password("Again"):
            raise Refusal("passwords_differ")
        set_password(actor, name, given)
    line = f"created: a password for {name}. `cronledger serve --listen 5700` serves the console."
    print_result({"status": "created", "name": name}, line, as_json=settings.as_json)


@click.group(cls=Group)
def role() -> None:
    """Grant, revoke and list the roles in a Project."""


@role.command("list")
@json_option
@pass_settings
def list_roles(settings: Settings) -> None:
    """List each user's newest binding."""
    columns: Columns = {"USER": "user", "ROLE": "role", "STATE": "state", "VERSION": "version"}
    with settings.actor(Role.ADMIN) as actor:
        print_list(users.list_bindings(actor), columns, as_json=settings.as_json)


@role.command()
@click.argument("name", metavar="USER", type=NAME)
@click.argument("granted", type=click.Choice(["viewer", "operator", "admin", "owner"]))
@json_option
@pass_settings
def grant(settings: Settings, name: str, granted: str) -> None:
    """Give a user a role, in place of any other."""
    _bind(settings, name, granted)


@role.command()
@click.argument("name", metavar="USER", type=NAME)
@json_option
@pass_settings
def revoke(settings: Settings, name: str) -> None:
    """Take a user's role away."""
    _bind(settings, name, None)


@role.command()
@click.argument("login", type=NAME)
@json_option
@pass_settings
def recover(settings: Settings, login: str) -> None:
    """As a member of ql3_owner, make a login an owner of the Project.

    It is the way back in when no owner's login is left, as after a restore. It is audited.
    """
    with settings.store(Role.OWNER) as store:
        users.recover_ownership(store, settings.project_id, login)
    record = {"status": "created", "user": login, "role": "owner", "project": settings.project_id}
    line = f"created: {login} is an owner of Project {settings.project_id}."
    print_result(record, line, as_json=settings.as_json)


def _bind(settings: Settings, name: str, granted: str | None) -> None:
    with settings.actor(Role.ADMIN) as actor:
        users.bind_role(actor, name, granted)
    held = f"the role {granted}" if granted else "no role"
    print_result(
        {"project": actor.project_id, "user": name, "role": granted},
        f"{name} now has {held} in Project {actor.project_id}.",
        as_json=settings.as_json,
    )
