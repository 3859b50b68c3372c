"""cronledger deps"""

import sys
from collections.abc import Iterator
from itertools import groupby

import click

from cronledger.cli.common.global_options import NAME, GlobalOptions, Group, pass_options
from cronledger.cli.common.node_context import plain_context, provided_scripts
from cronledger.cli.common.output import Columns, by_column, print_list, print_result, say
from cronledger.cli.common.prompt import agrees, is_at_a_terminal
from cronledger.notifications.causes import library_in_words
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.run_as import account_to_run_as
from cronledger.scripts.libraries import listing
from cronledger.scripts.libraries.install import (
    EVERYTHING,
    WHAT_IS_LACKING,
    Installed,
    Scope,
    install_libraries,
)
from cronledger.scripts.libraries.missing import missing_library
from cronledger.scripts.libraries.names import KINDS, Kind, Library
from cronledger.scripts.libraries.states import library_states
from cronledger.scripts.libraries.typed import read_typed
from cronledger.store.base import Role
from cronledger.store.policy import Actor, may

_kind_argument = click.argument("kind", type=click.Choice(KINDS))
_names_argument = click.argument("names", metavar="NAME...", type=NAME, nargs=-1, required=True)


@click.group(cls=Group)
def deps() -> None:
    """Keep and install the list of libraries that the scripts need."""


@deps.command("list")
@pass_options
def list_libraries(options: GlobalOptions) -> None:
    """List the Project's libraries, and whether each is installed on this machine."""
    with options.actor(Role.OPERATOR) as actor:
        columns: Columns = {
            "KIND": "kind",
            "NAME": "name",
            "STATE": "state",
            "BY": by_column("created_by", actor.store),
        }
        libraries = library_states(actor, plain_context(options)).libraries
        print_list(libraries, columns, as_json=options.as_json)
    if options.as_json:
        return
    failed = (each for each in libraries if each["state"] == "failed")
    for (cause, lines), same in groupby(failed, lambda each: (str(each["cause"]), each["lines"])):
        say(f"failed: {' '.join(each['name'] for each in same)}. {cause}")
        for line in lines:
            say(f"    {line}")
    if any(each["state"] == "waiting" for each in libraries):
        say("`cronledger deps install` installs those that are waiting.")


@deps.command(context_settings={"ignore_unknown_options": True})
@_kind_argument
@_names_argument
@pass_options
def add(options: GlobalOptions, kind: Kind, names: tuple[str, ...]) -> None:
    """Put libraries on the list, as in `deps add python rsa 'requests>=2.0'`.

    A name with a version replaces the one that is listed. A line such as `pip install rsa` is
    read too.
    """
    entry = read_typed(kind, " ".join(names))
    with options.actor(Role.OPERATOR) as actor:
        before = {each.identity: each.name for each in listing.listed_libraries(actor)}
        news = {each.identity: each.name for each in listing.add_libraries(actor, entry.libraries)}
    added, asked = list(news.values()), dict.fromkeys(each.identity for each in entry.libraries)
    existing = [before[each] for each in asked if each in before and each not in news]
    replaced = [before[each] for each in news if each in before]
    lines = [f"existing: {' '.join(existing)}"] if existing else []
    if replaced:
        lines.append(f"replaced: {' '.join(replaced)}")
    if added:
        is_manual = all(each == "system" for each, _ in news)
        then = "Install it yourself." if is_manual else "Now run `cronledger deps install`."
        lines.append(f"created: {' '.join(added)}. {then}")
    kinds = list(dict.fromkeys(each.kind for each in entry.libraries))
    lines += [
        f"Those of the {each} installer are listed for {each}." for each in kinds if each != kind
    ]
    if entry.had_options:
        lines.append("Options were dropped. For a mirror, set `node-mirror` or `python-mirror`.")
    record = {
        "status": "created" if added else "existing",
        "kind": kind if kind in kinds else kinds[0],
        "added": added,
        "existing": existing,
        "replaced": replaced,
        "options_dropped": entry.had_options,
    }
    print_result(record, *lines, as_json=options.as_json)


@deps.command()
@_kind_argument
@_names_argument
@pass_options
def remove(options: GlobalOptions, kind: Kind, names: tuple[str, ...]) -> None:
    """Take libraries off the list. The next `deps install` deletes them."""
    libraries = read_typed(kind, " ".join(names)).libraries
    with options.actor(Role.OPERATOR) as actor:
        removed = [each.name for each in listing.remove_libraries(actor, libraries)]
    record = {"status": "removed", "kind": kind, "removed": removed}
    print_result(record, f"removed: {' '.join(removed)}", as_json=options.as_json)


@deps.command()
@click.option("--run-as", metavar="USER", help="Run npm and pip as this user. Needs root.")
@click.option("--lacking", is_flag=True, help="Skip a language that is installed as listed.")
@pass_options
def install(options: GlobalOptions, run_as: str | None, lacking: bool) -> None:
    """Install the list, and what the panel's image supplied, where tasks find them.

    One that fails does not stop the rest, and makes the exit status 1.
    """

    def report(line: str) -> None:
        if not options.as_json:
            say(line, sys.stderr)

    home = options.home_folder
    with options.actor(Role.OPERATOR) as actor:
        home.create()
        account = account_to_run_as(run_as, home) if run_as else None
        scripts = provided_scripts(options, actor, account)
        node_context = NodeContext(home, options.secret_store, lambda _: scripts, account)
        result = install_libraries(
            actor, node_context, report, WHAT_IS_LACKING if lacking else EVERYTHING
        )
    print_result(result, *_lines(result), as_json=options.as_json)
    if result["failed"]:
        sys.exit(1)


def offer_missing_library(actor: Actor, node_context: NodeContext, run_id: int) -> None:
    """Names the library that a run lacked, and at a terminal offers to install it."""
    if not (missing := missing_library(actor, node_context, run_id)):
        return
    say(library_in_words(missing, "en"), sys.stderr)
    if missing["standing"] != "wanted" or not (is_at_a_terminal() and may(actor, "library.add")):
        return
    if agrees(f"Add {missing['name']} to the list, and install it now?"):
        listing.add_libraries(actor, [Library(missing["kind"], missing["name"])])
        scope = Scope(afresh=[missing["kind"]])
        result = install_libraries(actor, node_context, lambda line: say(line, sys.stderr), scope)
        for line in _lines(result):
            say(line, sys.stderr)


def _lines(result: Installed) -> Iterator[str]:
    for kind, libraries in groupby(result["installed"], key=lambda each: each["kind"]):
        yield f"installed for {kind}: {' '.join(each['name'] for each in libraries)}"
    # A missing installer fails all of its libraries with the same words.
    for (kind, lines), same in groupby(
        result["failed"], lambda each: (each["kind"], each["lines"])
    ):
        failed = list(same)
        yield f"failed for {kind}: {' '.join(each['name'] for each in failed)}"
        yield from (f"    {line}" for line in lines)
        if kept := [each["name"] for each in failed if each["kept"]]:
            yield f"    What was installed before stays, for: {' '.join(kept)}"
    if result["system"]:
        yield f"System packages are not installed. Do that yourself: {' '.join(result['system'])}"
    yield f"The libraries are in {result['folder']}."
