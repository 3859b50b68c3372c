"""cronledger script"""

import click

from cronledger.cli.common.global_options import NAME, GlobalOptions, Group, pass_options
from cronledger.cli.common.output import (
    Columns,
    by_column,
    log_printer,
    print_json,
    print_list,
    print_result,
    time_column,
)
from cronledger.cli.scripts.files import move, opened_scripts, remove
from cronledger.cli.scripts.run import run
from cronledger.scripts import versions
from cronledger.scripts.recording import HELD
from cronledger.settings.values import project_zone
from cronledger.store.base import Role

_VERSION = click.IntRange(1)
_path_argument = click.argument("path", type=NAME)
_paths_argument = click.argument("paths", metavar="PATH...", type=NAME, nargs=-1, required=True)


@click.group(cls=Group, commands=[run, move, remove])
def script() -> None:
    """Run, move and delete scripts, look at their versions, and keep an edit against pulls.

    PATH starts at the scripts folder, or is the whole path of a file in it.
    """


@script.command()
@click.argument("path", type=NAME, required=False)
@pass_options
def history(options: GlobalOptions, path: str | None) -> None:
    """List a script's versions, or with no PATH the newest of each script, deleted ones too."""
    with opened_scripts(options) as scripts:
        found = (
            versions.history(scripts, scripts.parts_of(path))
            if path
            else versions.newest_versions(scripts)
        )
        zone = project_zone(scripts.actor)
        columns: Columns = {
            **({} if path else {"PATH": "path"}),
            "VERSION": "version",
            "TIME": time_column("written_at_ms", zone),
            "ORIGIN": "origin",
            "KEPT BY": by_column("kept_by", scripts.actor.store),
            "BYTES": "size",
            "CURRENT": lambda version: "yes" if version["is_current"] else None,
        }
        print_list(found, columns, as_json=options.as_json, shorten=("KEPT BY",), zone=zone)


@script.command()
@_path_argument
@click.argument("version", type=_VERSION)
@pass_options
def show(options: GlobalOptions, path: str, version: int) -> None:
    """Print one version of a script."""
    with opened_scripts(options) as scripts:
        data = versions.required_text(scripts, scripts.parts_of(path), version)
    if options.as_json:
        print_json({"path": path, "version": version, "text": data.decode(errors="replace")})
    else:
        log_printer()(data)


@script.command()
@_path_argument
@click.argument("old", type=_VERSION, required=False)
@click.argument("new", type=_VERSION, required=False)
@pass_options
def diff(options: GlobalOptions, path: str, old: int | None, new: int | None) -> None:
    """Show what differs from version OLD to version NEW.

    With no NEW it is the file as it is now. With no OLD it is the newest version that differs.
    """
    with opened_scripts(options) as scripts:
        old = old or versions.version_before(scripts, scripts.parts_of(path))
        lines = versions.differences(scripts, scripts.parts_of(path), old, new)
    text = "".join(f"{line}\n" for line in lines)
    if options.as_json:
        print_json({"path": path, "old": old, "new": new, "diff": text})
    else:
        log_printer()(text.encode())


@script.command()
@_path_argument
@click.argument("version", type=_VERSION)
@pass_options
def restore(options: GlobalOptions, path: str, version: int) -> None:
    """Bring back a version. What it replaces is kept, so this can be undone in the same way."""
    with opened_scripts(options) as scripts:
        is_different = versions.restore(scripts, scripts.parts_of(path), version)
        edit = versions.edit_of(scripts, scripts.parts_of(path))
    status, is_kept = "restored" if is_different else "unchanged", edit and edit["state"] in HELD
    lines = [f"{status}: {path} is as at version {version}."]
    if is_kept:
        lines.append("Pulls leave it so, until `cronledger script follow`.")
    record = {"status": status, "path": path, "version": version, "kept": bool(is_kept)}
    print_result(record, *lines, as_json=options.as_json)


@script.command()
@pass_options
def edits(options: GlobalOptions) -> None:
    """List your edits to pulled files: those that are kept, and those that a pull has replaced."""
    with options.actor(Role.OPERATOR) as actor:
        found = versions.edits(actor)
    columns: Columns = {
        "PATH": "path",
        "SUBSCRIPTION": "subscription",
        "STATE": "state",
        "YOURS": "version",
        "UPSTREAM": lambda edit: "gone" if edit["is_gone_upstream"] else edit["upstream_version"],
    }
    print_list(found, columns, as_json=options.as_json)


@script.command()
@_paths_argument
@pass_options
def keep(options: GlobalOptions, paths: tuple[str, ...]) -> None:
    """Have pulls leave your text of a pulled file. You are told when upstream changes it.

    If a pull has just replaced your text, it is brought back.
    """
    with opened_scripts(options) as scripts:
        for path in paths:
            scripts.keep(scripts.parts_of(path))
    lines = (f"kept: {path}. Pulls leave it as it is." for path in paths)
    print_result({"status": "kept", "paths": paths}, *lines, as_json=options.as_json)


@script.command()
@_paths_argument
@pass_options
def follow(options: GlobalOptions, paths: tuple[str, ...]) -> None:
    """Go back to upstream's text of a pulled file. Yours stays among its versions."""
    with opened_scripts(options) as scripts:
        waiting = [path for path in paths if not scripts.follow(scripts.parts_of(path))]
    lines = (
        f"following: {path}{', from the next pull on' if path in waiting else ''}."
        for path in paths
    )
    record = {"status": "following", "paths": paths, "after_next_pull": waiting}
    print_result(record, *lines, as_json=options.as_json)
