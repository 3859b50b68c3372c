"""cronledger env sync and import"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import click

from cronledger.adoption import env_sync
from cronledger.cli.options import FILE, skip_env_option, source_argument, yes_option
from cronledger.cli.output import counted, print_result, print_table
from cronledger.cli.prompt import require_agreement
from cronledger.cli.settings import Command, Settings, json_option, pass_settings
from cronledger.legacy.config_file import read_config
from cronledger.legacy.panel import read_envs
from cronledger.operations import envs
from cronledger.store.base import Role


@click.command(cls=Command)
@source_argument
@yes_option
@skip_env_option
@json_option
@pass_settings
def sync(settings: Settings, source: Path, yes: bool, skipped_envs: tuple[str, ...]) -> None:
    """Show which variables differ in the panel, and take its values.

    They replace your own edits of those variables. Rows that the panel has lost are disabled.
    Variables that it never had stay as they are.
    """
    edit = partial(env_sync.sync, panel_rows=read_envs(source), skipped=skipped_envs)
    with settings.actor(Role.OPERATOR) as actor:
        vault, version = settings.vault(actor.store), None
        trial = envs.newest(actor, vault, with_values=False, operation="env.edit")
        if changes := edit(trial):
            trial.check()
            print_table(changes.items(), sys.stderr if settings.as_json else None)
            require_agreement(
                f"Take the panel's rows for {counted(len(changes), 'variable')}?", yes=yes
            )
            changes, version = envs.change(actor, vault, edit)
    record = {"status": "created" if version else "existing", "version": version}
    line = f"The next run gets version {version}." if version else "No variable differs."
    print_result({**record, "changes": changes}, line, as_json=settings.as_json)


@click.command("import", cls=Command)
@click.argument("file", type=FILE)
@json_option
@pass_settings
def import_file(settings: Settings, file: Path) -> None:
    """Add the variables that a config.sh exports, without running it.

    Only literal, non-empty `export NAME=value` lines are taken. An Env of the same name wins.
    """
    edit = partial(env_sync.import_lines, lines=read_config(file))
    with settings.actor(Role.OPERATOR) as actor:
        lines, version = envs.change(actor, settings.vault(actor.store), edit)
    imported = [str(line.name) for line in lines if not line.left_because]
    left = [line for line in lines if line.left_because]
    by_reason = defaultdict(list)
    for line in left:
        by_reason[line.left_because].append(f"{line.number} {line.name or ''}".strip())
    record = {
        "status": "created" if version else "existing",
        "version": version,
        "imported": imported,
        "left": [{"line": n, "name": name, "reason": reason} for n, name, _, reason in left],
    }
    print_result(
        record,
        *(f"Left, as {reason}: line {', '.join(named)}" for reason, named in by_reason.items()),
        f"Imported {counted(len(imported), 'variable')}. {' '.join(imported)}".strip(),
        as_json=settings.as_json,
    )


COMMANDS = [sync, import_file]
