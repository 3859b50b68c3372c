"""cronledger retire"""

import sys
from pathlib import Path

import click

from cronledger.access.token_files import TokenFiles
from cronledger.adoption.retirement.retire import Terms, panels_to_retire, retire_panels
from cronledger.adoption.retirement.undo import bring_back
from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.options import FILE, yes_option
from cronledger.cli.common.output import counted, print_result, say
from cronledger.cli.common.prompt import require_agreement
from cronledger.store.base import Role


@click.command(cls=Command)
@click.argument("source", type=FILE, required=False)
@click.option(
    "--undo", is_flag=True, help="Bring the files back. SOURCE may be another folder for them."
)
@click.option(
    "--accept-differences",
    is_flag=True,
    help="Even if the store lacks some of the panel's changes.",
)
@click.option("--panel-is-stopped", is_flag=True, help="For a file system that cannot tell.")
@yes_option
@pass_options
def retire(
    options: GlobalOptions,
    source: Path | None,
    undo: bool,
    accept_differences: bool,
    panel_is_stopped: bool,
    yes: bool,
) -> None:
    """Seal the old panel's plain-text files in the home, and remove them.

    They are those that `status` names, or those of SOURCE. It is refused while the panel runs, or
    has changes that the store lacks. Backups carry the sealed copy, and `export --onto` reads it.
    """
    if undo:
        _undo(options, source)
        return

    def ask(paths: list[Path]) -> None:
        for path in [] if yes else paths:
            say(f"  {path}", sys.stderr)
        require_agreement(f"Seal and remove {counted(len(paths), 'file')}?", yes=yes)

    home, scripts = options.home_folder, options.scripts_folder(options.project_id)
    databases = panels_to_retire(home, options.project_id, scripts, source)
    with options.actor(Role.MANAGER) as actor:
        token_files = TokenFiles(home, actor.project_id, scripts)
        terms = Terms(bool(token_files.app), accept_differences, panel_is_stopped)
        copies = retire_panels(actor, options.secret_store(actor.store), databases, terms, ask)
        token_files.put_back_the_token()
    files = [str(path) for copy in copies for path in copy.files.values()]
    lines = ["existing: nothing of the panel is left in plain text."]
    if copies:
        lines = [f"sealed: {path}" for path in files]
        lines += [f"created: {copy.path}. `retire --undo` opens it." for copy in copies]
        lines += [
            "A note stands in a database's place, so that the panel cannot start with no password.",
            "config.sh and the hooks stay, since tasks read them. Make a new `backup` now.",
        ]
    record = {
        "status": "created" if copies else "existing",
        "files": files,
        "sealed_in": [str(copy.path) for copy in copies],
    }
    print_result(record, *lines, as_json=options.as_json)


def _undo(options: GlobalOptions, place: Path | None) -> None:
    with options.actor(Role.OPERATOR) as actor:
        paths, left = bring_back(actor, options.secret_store(actor.store), place)
        scripts = options.scripts_folder(actor.project_id)
        TokenFiles(options.home_folder, actor.project_id, scripts).put_back_the_token()
    lines = [f"created: {path}" for path in paths]
    if left:
        lines.append(f"Still sealed: {counted(left, 'other retirement')}. Run this again for each.")
    record = {"status": "created", "files": list(map(str, paths)), "left": left}
    print_result(record, *lines, as_json=options.as_json)
