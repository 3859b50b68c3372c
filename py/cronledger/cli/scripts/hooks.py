"""cronledger hook"""

import sys
from pathlib import Path

import click

from cronledger.cli.common.global_options import GlobalOptions, Group, pass_options
from cronledger.cli.common.node_context import grant_by_mention
from cronledger.cli.common.options import FILE, yes_option
from cronledger.cli.common.output import (
    Columns,
    by_column,
    counted,
    log_printer,
    print_json,
    print_list,
    print_result,
    say,
    time_column,
)
from cronledger.cli.common.prompt import require_agreement
from cronledger.model.errors.refusal import Refusal
from cronledger.model.hooks import (
    HOOK_NAMES,
    MAX_HOOK_BYTES,
    as_bytes,
    code_lines,
    hook_text,
    read_hook_file,
)
from cronledger.scripts import hooks
from cronledger.settings.values import project_zone
from cronledger.store.base import Role

_name_argument = click.argument("name", metavar="NAME", type=click.Choice(HOOK_NAMES))
_downloads_option = click.option(
    "--accept-downloads", is_flag=True, help="Even if it runs what it downloads."
)


@click.group(cls=Group)
def hook() -> None:
    """Look at and change config.sh and the global hooks.

    NAME is config.sh, task_before.sh, task_before.js, task_before.py, task_after.sh or extra.sh.
    """


def _config_folder(options: GlobalOptions) -> Path | None:
    return hooks.config_folder_of(options.scripts_folder(options.project_id))


@hook.command("list")
@pass_options
def list_hooks(options: GlobalOptions) -> None:
    """List the hooks, and whether the panel's file is still as it was when each was approved."""
    columns: Columns = {
        "NAME": "name",
        "REVISION": "revision",
        "LINES": "lines",
        "BY": "created_by",
        "ON DISK": "file",
    }
    with options.actor(Role.OPERATOR) as actor:
        found = hooks.list_hooks(actor, options.secret_store(actor.store), _config_folder(options))
        print_list(found, columns, as_json=options.as_json, shorten=("BY",))


@hook.command()
@_name_argument
@click.option("--revision", type=click.IntRange(1), metavar="N", help="Default: the newest.")
@pass_options
def show(options: GlobalOptions, name: str, revision: int | None) -> None:
    """Print a hook. It may hold secrets, so this is audited."""
    with options.actor(Role.OPERATOR) as actor:
        text = hooks.show_hook(actor, options.secret_store(actor.store), name, revision)
    if options.as_json:
        print_json({"name": name, "text": text})
    else:
        log_printer()(as_bytes(text))


@hook.command("set")
@_name_argument
@click.argument("file", type=FILE, required=False)
@_downloads_option
@pass_options
def set_hook(options: GlobalOptions, name: str, file: Path | None, accept_downloads: bool) -> None:
    """Approve a new text for a hook, from FILE or standard input."""
    if file and str(file) != "-":
        text = read_hook_file(name, file)
    else:
        if sys.stdin.isatty():
            raise click.UsageError("Name a FILE, or pipe the text in.")
        text = hook_text(name, sys.stdin.buffer.read(MAX_HOOK_BYTES + 1))
    if not text.strip():  # as when the command before the pipe failed
        raise Refusal("hook_is_empty", name=name)
    _approve(options, {name: text}, accept_downloads)


@hook.command("import")
@click.argument("names", metavar="[NAME]...", type=click.Choice(HOOK_NAMES), nargs=-1)
@click.option(
    "--from",
    "folder",
    type=FILE,
    metavar="DIR",
    help="The panel's data or config folder. Default: the one beside the scripts.",
)
@yes_option
@_downloads_option
@pass_options
def import_hooks(
    options: GlobalOptions,
    names: tuple[str, ...],
    folder: Path | None,
    yes: bool,
    accept_downloads: bool,
) -> None:
    """Approve the files in the panel's config folder: those named, or all but extra.sh."""
    texts = hooks.files_to_import(folder or _config_folder(options), names)
    if not yes:
        for name, text in texts.items():
            say(f"{name}: {counted(code_lines(text), 'line')} of code", sys.stderr)
    require_agreement("Run these with every task?", yes=yes)
    _approve(options, texts, accept_downloads)


def _approve(options: GlobalOptions, texts: dict[str, str], accept_downloads: bool) -> None:
    with options.actor(Role.OPERATOR) as actor:
        secret_store, folder = options.secret_store(actor.store), _config_folder(options)
        changed, settings = hooks.set_hooks(
            actor, secret_store, texts, folder, accept_downloads=accept_downloads
        )
        grant_by_mention(options, actor)
    status = "created" if changed else "existing"
    lines = [f"{status}: {', '.join(changed or texts)}."]
    if settings:
        lines.append(f"These settings are now as it says: {', '.join(settings)}.")
    record = {"status": status, "changed": changed, "settings": settings}
    print_result(record, *lines, as_json=options.as_json)


@hook.command()
@_name_argument
@pass_options
def remove(options: GlobalOptions, name: str) -> None:
    """Stop running a hook. Its revisions are kept."""
    with options.actor(Role.OPERATOR) as actor:
        revision = hooks.remove_hook(actor, options.secret_store(actor.store), name)
    line = f"Removed {name}. `hook show {name} --revision {revision}` still prints it."
    record = {"status": "removed", "name": name, "previous_revision": revision}
    print_result(record, line, as_json=options.as_json)


@hook.command()
@pass_options
def history(options: GlobalOptions) -> None:
    """List who changed which hook, and when."""
    with options.actor(Role.OPERATOR) as actor:
        zone = project_zone(actor)
        columns: Columns = {
            "TIME": time_column("created_at_ms", zone),
            "BY": by_column("created_by", actor.store),
            "OPERATION": "operation",
            "NAME": "name",
            "REVISION": "revision",
        }
        found = hooks.hook_history(actor)
        print_list(found, columns, as_json=options.as_json, shorten=("BY",), zone=zone)
