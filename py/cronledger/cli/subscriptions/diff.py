"""cronledger subscription diff"""

import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

import click

from cronledger.cli.common.global_options import NAME, Command, GlobalOptions, pass_options
from cronledger.cli.common.node_context import node_context_of
from cronledger.cli.common.output import Record, counted, log_printer, print_json, say
from cronledger.cli.subscriptions.edit import subscription_argument
from cronledger.store.base import Role
from cronledger.subscriptions.differences import (
    Differences,
    commits_to_compare,
    differences,
    unfolded,
)
from cronledger.subscriptions.fetch.patches import ChangedFile
from cronledger.subscriptions.read import commit_named, find_subscription

_OTHERS_LISTED = 20


@click.command(cls=Command)
@subscription_argument
@click.argument("commits", metavar="[OLD [NEW]]", type=NAME, nargs=-1)
@click.option("--stat", is_flag=True, help="Only which files differ.")
@click.option("--path", type=NAME, metavar="PATH", help="Only this file, whatever it holds.")
@click.option("--all", "shows_all", is_flag=True, help="Also what is bulky, or not installed.")
@pass_options
def diff(
    options: GlobalOptions,
    name: str,
    commits: tuple[str, ...],
    stat: bool,
    path: str | None,
    shows_all: bool,
) -> None:
    """Show what the waiting commit would change, or else what the last one changed.

    It lists the files, and then shows the differences of those that are installed.
    """
    if len(commits) > 2:
        raise click.UsageError("Name two commits at most.")
    with options.actor(Role.OPERATOR) as actor:
        head, node_context = find_subscription(actor, name), node_context_of(options, None)
        old, new = commits_to_compare(actor, head)
        if commits:
            old = commit_named(actor, head, commits[0])
        if len(commits) == 2:
            new = commit_named(actor, head, commits[1])
        with differences(actor, node_context, head, old, new) as found:
            files = found.named(path) if path else found.files
            if options.as_json:
                unmatched = [str(each.phrase) for each in found.unmatched]
                records = list(map(_record, files))
                print_json({"old": old, "new": new, "files": records, "unmatched": unmatched})
            elif path:
                _print_list(files)
                _print_patches(found, [] if stat else files)
            else:
                _print_review(found, is_list_only=stat, shows_all=shows_all)


def _record(file: ChangedFile) -> Record:
    return {key: each for key, each in asdict(file).items() if key not in ("start", "body", "end")}


def _print_review(found: Differences, *, is_list_only: bool, shows_all: bool) -> None:
    installed, others = found.installed, found.checkout_only
    say(f"Installed among the scripts: {_counts(installed)}.")
    _print_list(installed)
    if others:
        say(
            f"Only in the checkout, where a script or a hook can still run them: {_counts(others)}."
        )
        listed = others if is_list_only or shows_all else others[:_OTHERS_LISTED]
        _print_list(listed)
        if len(listed) < len(others):
            say(f"  and {len(others) - len(listed):,} more, which --stat lists.")
    for each in found.unmatched:
        say(f"warning: {each.phrase}.")
    if is_list_only:
        return
    shown = installed + others if shows_all else unfolded(installed)
    say()
    _print_patches(found, shown)
    if len(shown) < len(found.files):
        say(
            f"Not shown: {counted(len(installed) - len(shown), 'bulky installed file')}, and"
            f" {counted(len(others), 'file')} only in the checkout. Use --path PATH, or --all."
        )


def _counts(files: Sequence[ChangedFile]) -> str:
    counts = Counter(file.change for file in files)
    return ", ".join(f"{counts[each]:,} {each}" for each in ("added", "changed", "removed"))


def _print_list(files: Sequence[ChangedFile]) -> None:
    for file in files:
        lines = "" if file.bulk == "binary" else f"+{file.lines_added} -{file.lines_removed}"
        notes = [
            file.role == "helper" and "helper",
            file.bulk and f"{file.bulk}, {counted(file.size, 'byte')}",
            file.is_link and "link",
            file.becomes_executable and "executable",
        ]
        noted = "; ".join(note for note in notes if note)
        say(f"  {file.change:8}{lines:13} {file.path}{f'  ({noted})' if noted else ''}")


def _print_patches(found: Differences, files: Sequence[ChangedFile]) -> None:
    sys.stdout.flush()  # the patches go past its buffer
    show = log_printer()
    for file in files:
        for data in found.patch_of(file):
            show(data)
