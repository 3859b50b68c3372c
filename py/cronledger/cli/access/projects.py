"""cronledger project"""

from typing import Any

import click

from cronledger.access import users
from cronledger.cli.common.global_options import NAME, GlobalOptions, Group, pass_options
from cronledger.cli.common.output import Columns, print_list, print_result
from cronledger.cli.sandboxes import open_further, path_options, take_paths
from cronledger.runtime.sandbox.grants import PROJECT_SANDBOX
from cronledger.scripts.libraries.usual import give_usual_libraries
from cronledger.store.base import Role
from cronledger.store.policy import Actor


@click.group(cls=Group)
def project() -> None:
    """Create, list, edit, archive and restore Projects."""


@project.command("list")
@pass_options
def list_projects(options: GlobalOptions) -> None:
    """List the Projects in which you have a role. An owner sees them all."""
    columns: Columns = {"PROJECT": "id", "STATUS": "status", "VERSION": "version"}
    with options.actor(Role.ADMIN) as actor:
        print_list(users.list_projects(actor), columns, as_json=options.as_json)


@project.command()
@click.argument("name", type=NAME)
@pass_options
def create(options: GlobalOptions, name: str) -> None:
    """Create a Project, with you as its owner."""
    with options.actor(Role.ADMIN, name) as actor:
        users.create_project(actor)
        give_usual_libraries(actor)
        _print_project(options, actor)


@project.command()
@click.argument("name", type=NAME)
@pass_options
def archive(options: GlobalOptions, name: str) -> None:
    """Stop all writes to a Project. Nothing is deleted."""
    with options.actor(Role.ADMIN, name) as actor:
        users.set_project_status(actor, "archived")
        _print_project(options, actor)


@project.command()
@click.argument("name", type=NAME)
@pass_options
def restore(options: GlobalOptions, name: str) -> None:
    """Make an archived Project active again."""
    with options.actor(Role.ADMIN, name) as actor:
        users.set_project_status(actor, "active")
        _print_project(options, actor)


@project.command()
@click.argument("name", type=NAME)
@click.option(
    "--trusted/--no-trusted",
    default=None,
    help="Run its tasks as the first Project's run, within reach of every secret.",
)
@path_options
@pass_options
def edit(options: GlobalOptions, /, name: str, trusted: bool | None, **given: Any) -> None:
    """Open the sandbox that every Project but the first is in. It takes an admin of both."""
    with options.actor(Role.OPERATOR, name) as actor:
        is_changed = open_further(options, actor, PROJECT_SANDBOX, take_paths(given), trusted)
    status = "created" if is_changed else "existing"
    print_result(
        {"status": status, "id": name}, f"{status}: Project {name}.", as_json=options.as_json
    )


def _print_project(options: GlobalOptions, actor: Actor) -> None:
    record = users.show_project(actor)
    line = "Project {id} is {status}, at version {version}.".format_map(record)
    print_result(record, line, as_json=options.as_json)
