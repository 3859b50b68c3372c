"""cronledger subscription: pulling, reviewing and going back"""

import signal
import sys

import click

from cronledger.cli.common.global_options import NAME, Command, GlobalOptions, pass_options
from cronledger.cli.common.node_context import node_context_of, run_as_option, with_own_connections
from cronledger.cli.common.output import print_json, print_result, say
from cronledger.cli.subscriptions.diff import diff
from cronledger.cli.subscriptions.edit import subscription_argument
from cronledger.runtime.context import NodeContext
from cronledger.store.base import Role, Row
from cronledger.store.policy import Actor, may
from cronledger.subscriptions import pull as pulling
from cronledger.subscriptions import review
from cronledger.subscriptions.edit import request_pulls
from cronledger.subscriptions.read import find_subscription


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
@pass_options
def release(options: GlobalOptions, name: str, run_as: str | None) -> None:
    """End the hold of a rollback, and pull."""
    with options.actor(Role.OPERATOR) as actor:
        head, node_context = find_subscription(actor, name), node_context_of(options, run_as)
        review.release(actor, node_context, head)
        _pull(options, actor, node_context, head)


COMMANDS = [pull, diff, approve, rollback, release]
