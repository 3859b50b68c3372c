"""cronledger restore"""

from collections.abc import Iterator
from pathlib import Path

import click

from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.hidden_input import read_password
from cronledger.cli.common.options import FILE, whole_path
from cronledger.cli.common.output import print_result
from cronledger.cli.upkeep.backup_lines import first_few
from cronledger.keys.home import Home
from cronledger.store.location import engine_of
from cronledger.upkeep import restore as restoring


@click.command(cls=Command)
@click.argument("file", type=FILE)
@click.option("--no-scripts", is_flag=True, help="Use the scripts that are still there.")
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
        home=Home(whole_path(home.path)),
        project_id=options.project_id,
        scripts=whole_path(Path(options.scripts)) if options.scripts else None,
        secrets=whole_path(secrets) if isinstance(secrets, Path) else None,
        leaves_scripts=no_scripts,
    )
    done = restoring.restore(file, places, lambda: read_password("The backup's passphrase"))
    record = {"status": "created", "home": str(home.path), "has_store": done["engine"] == "sqlite"}
    print_result({**record, **done}, *_restore_lines(done, options), as_json=options.as_json)


def _restore_lines(done: restoring.Restored, options: GlobalOptions) -> Iterator[str]:
    yield f"created: the home {options.home_folder.path}."
    if done["digest"] and done["engine"] == "sqlite":
        yield f"digest: {done['digest']}"
    for project_id, folder in done["scripts"].items():
        yield f"The scripts of Project {project_id} are in {folder}."
        yield f"Its config, deps and other data are in {done['data'][project_id]}."
        data = Path(done["data"][project_id])
        if (
            data.is_relative_to(whole_path(options.home_folder.path))
            and data != Path(folder).parent
        ):
            yield "With `serve --run-as`, no task reads the home: use --scripts DIR/data/scripts."
    yield from first_few(
        [f"{path} stays as it is, and not as the backup has it." for path in done["not_restored"]]
    )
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
