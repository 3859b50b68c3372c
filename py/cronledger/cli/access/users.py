"""cronledger user and role"""

import click

from cronledger.access import users
from cronledger.cli.common.global_options import NAME, GlobalOptions, Group, pass_options
from cronledger.cli.common.hidden_input import read_password
from cronledger.cli.common.output import Columns, print_list, print_result
from cronledger.cli.common.prompt import is_at_a_terminal
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Role


@click.group(cls=Group)
def user() -> None:
    """Add and list users, and set their passwords."""


@user.command("list")
@pass_options
def list_users(options: GlobalOptions) -> None:
    """List the users and agents. It is for the owner of a Project."""
    with options.actor(Role.ADMIN) as actor:
        columns: Columns = {"USER": "name", "KIND": "kind"}
        print_list(users.list_subjects(actor), columns, as_json=options.as_json)


@user.command()
@click.argument("name", type=NAME)
@click.option("--agent", is_flag=True, help="A program: it may read, and never write.")
@pass_options
def add(options: GlobalOptions, name: str, agent: bool) -> None:
    """Add a user, who has no role until one is granted.

    On SQLite the user gets a credential file in the home, and acts with --user NAME. On PostgreSQL,
    NAME is a login.
    """
    kind = "agent" if agent else "user"
    with options.actor(Role.ADMIN) as actor:
        users.add_user(actor, options.home_folder, name, kind)
    print_result(
        {"name": name, "kind": kind},
        f"Added the {kind} {name}. Give it a role with `cronledger role grant {name} ROLE`.",
        as_json=options.as_json,
    )


@user.command()
@click.argument("name", type=NAME)
@pass_options
def password(options: GlobalOptions, name: str) -> None:
    """Set a user's password for the console. It is asked for, or piped.

    That ends the user's sessions, and takes away a second factor.
    """
    # Imported here, so that the other commands do not load its large library.
    from cronledger.access.sessions import set_password

    with options.actor(Role.ADMIN) as actor:
        given = read_password("Password")
        if is_at_a_terminal() and given != read_password("Again"):
            raise Refusal("passwords_differ")
        set_password(actor, name, given)
    line = f"created: a password for {name}. `cronledger serve --listen 5700` serves the console."
    print_result({"status": "created", "name": name}, line, as_json=options.as_json)


@click.group(cls=Group)
def role() -> None:
    """Grant, revoke and list the roles in a Project."""


@role.command("list")
@pass_options
def list_roles(options: GlobalOptions) -> None:
    """List each user's newest binding."""
    columns: Columns = {"USER": "user", "ROLE": "role", "STATE": "state", "VERSION": "version"}
    with options.actor(Role.ADMIN) as actor:
        print_list(users.list_bindings(actor), columns, as_json=options.as_json)


@role.command()
@click.argument("name", metavar="USER", type=NAME)
@click.argument("granted", type=click.Choice(["viewer", "operator", "admin", "owner"]))
@pass_options
def grant(options: GlobalOptions, name: str, granted: str) -> None:
    """Give a user a role, in place of any other."""
    _bind(options, name, granted)


@role.command()
@click.argument("name", metavar="USER", type=NAME)
@pass_options
def revoke(options: GlobalOptions, name: str) -> None:
    """Take a user's role away."""
    _bind(options, name, None)


@role.command()
@click.argument("login", type=NAME)
@pass_options
def recover(options: GlobalOptions, login: str) -> None:
    """As a member of ql3_owner, make a login an owner of the Project.

    It is the way back in when no owner's login is left, as after a restore. It is audited.
    """
    with options.store(Role.OWNER) as store:
        users.recover_ownership(store, options.project_id, login)
    record = {"status": "created", "user": login, "role": "owner", "project": options.project_id}
    line = f"created: {login} is an owner of Project {options.project_id}."
    print_result(record, line, as_json=options.as_json)


def _bind(options: GlobalOptions, name: str, granted: str | None) -> None:
    with options.actor(Role.ADMIN) as actor:
        lapsed = users.bind_role(actor, name, granted)
    held = f"the role {granted}" if granted else "no role"
    lines = [f"{name} now has {held} in Project {actor.project_id}."] + [
        f"The console password of {user} no longer works, since whoever set it does not own each"
        f" of that user's Projects. Set a new one with `cronledger user password {user}`."
        for user in lapsed
    ]
    print_result(
        {"project": actor.project_id, "user": name, "role": granted}
        | ({"lapsed_passwords": lapsed} if lapsed else {}),
        "\n".join(lines),
        as_json=options.as_json,
    )
