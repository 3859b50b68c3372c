"""cronledger subscription: pulling, reviewing and going back"""

import signal
import sys

import click

from cronledger.cli.common.global_options import NAME, Command, Settings, json_option, pass_settings
from cronledger.cli.common.node_context import run_as_option, site_of
from cronledger.cli.common.output import log_printer, print_json, say
from cronledger.cli.subscriptions.edit import subscription_argument
from cronledger.runtime.node.runner import Site
from cronledger.store.base import Role, Row
from cronledger.store.policy import Actor
from cronledger.subscriptions import pull as pulling
from cronledger.subscriptions import pull_records, review
from cronledger.subscriptions.read import commit_named, find_subscription

_CHANGE_OF_LETTER = {"A": "added", "D": "removed"}


def _pull(settings: Settings, actor: Actor, site: Site, head: Row) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    show = (lambda _: None) if settings.as_json else say
    outcome = pulling.pull(actor, site, head["subscription_id"], show)
    if outcome and settings.as_json:
        print_json(outcome)


@click.command(cls=Command)
@subscription_argument
@run_as_option
@json_option
@pass_settings
def pull(settings: Settings, name: str, run_as: str | None) -> None:
    """Pull it here and now."""
    with settings.actor(Role.OPERATOR) as actor:
        _pull(settings, actor, site_of(settings, run_as), find_subscription(actor, name))


@click.command(cls=Command)
@subscription_argument
@click.argument("commit", type=NAME, required=False)
@run_as_option
@json_option
@pass_settings
def approve(settings: Settings, name: str, commit: str | None, run_as: str | None) -> None:
    """Take the commit that waits. Name the one that you read, in case a newer one has come."""
    with settings.actor(Role.OPERATOR) as actor:
        head, site = find_subscription(actor, name), site_of(settings, run_as)
        review.approve(actor, site, head, commit)
        _pull(settings, actor, site, head)


@click.command(cls=Command)
@subscription_argument
@click.argument("commit", type=NAME, required=False)
@run_as_option
@json_option
@pass_settings
def rollback(settings: Settings, name: str, commit: str | None, run_as: str | None) -> None:
    """Go back to the commit before, or to one of its history, and hold it there."""
    with settings.actor(Role.OPERATOR) as actor:
        head, site = find_subscription(actor, name), site_of(settings, run_as)
        review.roll_back(actor, site, head, commit)
        _pull(settings, actor, site, head)


@click.command(cls=Command)
@subscription_argument
@run_as_option
@json_option
@pass_settings
def release(settings: Settings, name: str, run_as: str | None) -> None:
    """End the hold of a rollback, and pull."""
    with settings.actor(Role.OPERATOR) as actor:
        head, site = find_subscription(actor, name), site_of(settings, run_as)
        review.release(actor, site, head)
        _pull(settings, actor, site, head)


@click.command(cls=Command)
@subscription_argument
@click.argument("commits", metavar="[OLD [NEW]]", type=NAME, nargs=-1)
@click.option("--stat", is_flag=True, help="Only which files differ.")
@json_option
@pass_settings
def diff(settings: Settings, name: str, commits: tuple[str, ...], stat: bool) -> None:
    """Show what the waiting commit would change, or else what the last one changed."""
    if len(commits) > 2:
        raise click.UsageError("Name two commits at most.")
    with settings.actor(Role.OPERATOR) as actor:
        head, site = find_subscription(actor, name), site_of(settings, None)
        old, new = pull_records.commits_to_compare(actor, head)
        if commits:
            old = commit_named(actor, head, commits[0])
        if len(commits) == 2:
            new = commit_named(actor, head, commits[1])
        if settings.as_json:
            options = ["--name-status", "-z"]
        elif stat:
            options = ["--stat"]
        else:
            options = ["--text"]
        with pull_records.differences(actor, site, head, old, new, *options) as output:
            if settings.as_json:
                words = output.read().decode(errors="replace").split("\0")
                files = [
                    {"path": path, "change": _CHANGE_OF_LETTER.get(letter, "changed")}
                    for letter, path in zip(words[::2], words[1::2], strict=False)
                ]
                print_json({"old": old, "new": new, "files": files})
                return
            show = log_printer()
            while data := output.read(65536):
                show(data)


COMMANDS = [pull, diff, approve, rollback, release]
