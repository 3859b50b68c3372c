"""cronledger subscription: pulling, reviewing and going back"""

import signal
import sys

import click

from cronledger.cli.common.global_options import (
    NAME,
    Command,
    GlobalOptions,
    json_option,
    pass_options,
)
from cronledger.cli.common.node_context import node_context_of, run_as_option, with_own_connections
from cronledger.cli.common.output import log_printer, print_json, print_result, say
from cronledger.cli.subscriptions.edit import subscription_argument
from cronledger.runtime.context import NodeContext
from cronledger.store.base import Role, Row
from cronledger.store.policy import Actor, may
from cronledger.subscriptions import pull as pulling
from cronledger.subscriptions import pull_records, review
from cronledger.subscriptions.edit import request_pulls
from cronledger.subscriptions.read import commit_named, find_subscription

_CHANGE_OF_LETTER = {"A": "added", "D": "removed"}


def _pull(options: GlobalOptions, actor: Actor, node_context: NodeContext, head: Row) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    show = (lambda _: None) if options.as_json else say
    node_context = with_own_connections(node_context, options, Role.OPERATOR, actor.subject_id)
    outcome = pulling.pull(actor, node_context, head["subscription_id"], show)
    if outcome and options.as_json:
        print_json(outcome)


@click.command(cls=Command)
@subscription_argument
@run_as_option
@json_option
@pass_options
def pull(options: GlobalOptions, name: str, run_as: str | None) -> None:
    """Pull it here and now. An operator's pull is queued for `serve` instead."""
    with options.actor(Role.OPERATOR) as actor:
        head = find_subscription(actor, name)
        if may(actor, "subscription.pull"):
            _pull(options, actor, node_context_of(options, run_as), head)
            return
        request_pulls(actor, "subscription.start", [head["subscription_id"]])
    result = {"status": "queued", "subscription": head["subscription_id"]}
    print_result(result, "queued: `serve` will pull it.", as_json=options.as_json)


@click.command(cls=Command)
@subscription_argument
@click.argument("commit", type=NAME, required=False)
@run_as_option
@json_option
@pass_options
def approve(options: GlobalOptions, name: str, commit: str | None, run_as: str | None) -> None:
    """Take the commit that waits. Name the one that you read, in case a newer one has come."""
    with options.actor(Role.OPERATOR) as actor:
        head, node_context = find_subscription(actor, name), node_context_of(options, run_as)
        review.approve(actor, node_context, head, commit)
        _pull(options, actor, node_context, head)


@click.command(cls=Command)
@subscription_argument
@click.argument("commit", type=NAME, required=False)
@run_as_option
@json_option
@pass_options
def rollback(options: GlobalOptions, name: str, commit: str | None, run_as: str | None) -> None:
    """Go back to the commit before, or to one of its history, and hold it there."""
    with options.actor(Role.OPERATOR) as actor:
        head, node_context = find_subscription(actor, name), node_context_of(options, run_as)
        review.roll_back(actor, node_context, head, commit)
        _pull(options, actor, node_context, head)


@click.command(cls=Command)
@subscription_argument
@run_as_option
@json_option
@pass_options
def release(options: GlobalOptions, name: str, run_as: str | None) -> None:
    """End the hold of a rollback, and pull."""
    with options.actor(Role.OPERATOR) as actor:
        head, node_context = find_subscription(actor, name), node_context_of(options, run_as)
        review.release(actor, node_context, head)
        _pull(options, actor, node_context, head)


@click.command(cls=Command)
@subscription_argument
@click.argument("commits", metavar="[OLD [NEW]]", type=NAME, nargs=-1)
@click.option("--stat", is_flag=True, help="Only which files differ.")
@json_option
@pass_options
def diff(options: GlobalOptions, name: str, commits: tuple[str, ...], stat: bool) -> None:
    """Show what the waiting commit would change, or else what the last one changed."""
    if len(commits) > 2:
        raise click.UsageError("Name two commits at most.")
    with options.actor(Role.OPERATOR) as actor:
        head, node_context = find_subscription(actor, name), node_context_of(options, None)
        old, new = pull_records.commits_to_compare(actor, head)
        if commits:
            old = commit_named(actor, head, commits[0])
        if len(commits) == 2:
            new = commit_named(actor, head, commits[1])
        if options.as_json:
            diff_flags = ["--name-status", "-z"]
        elif stat:
            diff_flags = ["--stat"]
        else:
            diff_flags = ["--text"]
        with pull_records.differences(actor, node_context, head, old, new, *diff_flags) as output:
            if options.as_json:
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
