"""cronledger backup, restore"""

import os
from collections.abc import Iterator
from pathlib import Path

import click

from cronledger.cli.common.global_options import Command, GlobalOptions, json_option, pass_options
from cronledger.cli.common.hidden_input import read_password
from cronledger.cli.common.options import FILE
from cronledger.cli.common.output import counted, print_result
from cronledger.cli.common.prompt import is_at_a_terminal
from cronledger.keys.home import Home
from cronledger.keys.passwords import is_acceptable
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Role
from cronledger.store.location import engine_of
from cronledger.upkeep import restore as restoring
from cronledger.upkeep.backup import Backup, back_up

_MOST_NAMED = 10


def _new_passphrase() -> str:
    passphrase = read_password("A passphrase for the backup")
    if not is_acceptable(passphrase):
        raise Refusal("passphrase_invalid")
    if is_at_a_terminal() and read_password("Once more") != passphrase:
        raise Refusal("passphrases_differ")
    return passphrase


@click.command(cls=Command)
@click.argument("file", type=FILE)
@json_option
@pass_options
def backup(options: GlobalOptions, file: Path) -> None:
    """Write the store, its keys and secrets, and the scripts into one new, encrypted file.

    The passphrase is asked for, or piped. `serve` may be running. On PostgreSQL the file holds all
    but the database: take its dump first.
    """

    def scripts_of(project_id: str) -> Path | None:
        """--scripts must not hide the folder of another Project."""
        remembered = options.home_folder.scripts_folder(project_id)
        if remembered and project_id != options.project_id:
            return remembered
        return options.scripts_folder(project_id)

    with options.actor(Role.OPERATOR) as actor:
        secret_store = options.secret_store(actor.store)
        done = back_up(actor, secret_store, scripts_of, file, _new_passphrase)
    record = {"status": "created", "file": str(file), "has_store": done["engine"] == "sqlite"}
    print_result({**record, **done}, *_backup_lines(done, file), as_json=options.as_json)


def _backup_lines(done: Backup, file: Path) -> Iterator[str]:
    held = "the store, its keys and secrets"
    if done["engine"] == "postgres":
        held = "the keys" if done["vault"] else "the keys and secrets"
    for link in done["outward_links"][:_MOST_NAMED]:
        yield f"The link {link} leads out of its folder. What it leads to is not in the backup."
    if len(done["outward_links"]) > _MOST_NAMED:
        yield f"So do {len(done['outward_links']) - _MOST_NAMED:,} more links, which --json lists."
    for folder in done["scripts"]:
        yield f"The scripts of Project {', '.join(folder['projects'])} are from {folder['path']}."
    yield f"created: {file}, with {held}, and {counted(done['script_files'], 'script file')}."
    if done["engine"] == "postgres":
        yield "The database is not in it. Keep it with a pg_dump that was taken just before."
    if done["vault"]:
        yield f"The secrets are not in it: they are in {done['vault']}."
    yield "Logs and installed libraries are left out. Without the passphrase nobody can open it."


@click.command(cls=Command)
@click.argument("file", type=FILE)
@click.option("--no-scripts", is_flag=True, help="Use the scripts that are still there.")
@json_option
@pass_options
def restore(options: GlobalOptions, file: Path, no_scripts: bool) -> None:
    """Make a new home from a backup, whole or not at all.

    The passphrase is asked for, or piped. The scripts go to the empty folder that --scripts names,
    or else into the home.
    """
    home, secrets = options.home_folder, options.secrets_folder
    is_elsewhere = Path(options.location).absolute() != home.default_store.absolute()
    if engine_of(options.location) == "sqlite" and is_elsewhere:
        raise click.UsageError("The store is restored into the home: leave out --db.")
    places = restoring.Places(
        home=Home(_whole(home.path)),
        project_id=options.project_id,
        scripts=_whole(Path(options.scripts)) if options.scripts else None,
        secrets=_whole(secrets) if isinstance(secrets, Path) else None,
        leaves_scripts=no_scripts,
    )
    done = restoring.restore(file, places, lambda: read_password("The backup's passphrase"))
    record = {"status": "created", "home": str(home.path), "has_store": done["engine"] == "sqlite"}
    print_result({**record, **done}, *_restore_lines(done, options), as_json=options.as_json)


def _whole(path: Path) -> Path:
    return Path(os.path.abspath(path.expanduser()))


def _restore_lines(done: restoring.Restored, options: GlobalOptions) -> Iterator[str]:
    yield f"created: the home {options.home_folder.path}."
    for project_id, folder in done["scripts"].items():
        yield f"The scripts of Project {project_id} are in {folder}."
        if Path(folder).is_relative_to(_whole(options.home_folder.path)):
            yield "Under `serve --run-as` no task can read them there. --scripts names a place."
    for folder in done["former_scripts"]:
        if folder != "/ql/data/scripts":  # which always means the scripts folder
            yield f"A task that names their old path, {folder}, needs an edit."
    if done["engine"] == "postgres":
        yield "The database was not in the backup. Restore its dump, and name it with --db."
    elif engine_of(options.location) == "postgres":
        yield "The backup was of a SQLite store, which is now in the home. --db does not name it."
    if done["vault"]:
        yield f"The secrets are still in {done['vault']}."
    if done["has_libraries"]:
        yield "Run `cronledger deps install`: the libraries were not in the backup."
    yield "Stop the old `serve` before you start one here: with both, tasks run twice."
