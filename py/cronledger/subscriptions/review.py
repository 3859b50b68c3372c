"""Choosing the commit that a subscription's next pull takes."""

from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.context import NodeContext
from cronledger.store.base import Row
from cronledger.store.policy import Actor
from cronledger.subscriptions.edit import pin
from cronledger.subscriptions.pull_records import repository_with
from cronledger.subscriptions.read import commit_named, earlier_commit


def approve(actor: Actor, node_context: NodeContext, head: Row, commit: str | None) -> None:
    """Approves the commit that waits. If the caller names a commit, it must be that one."""
    waiting = head["waiting_commit"]
    if not waiting or (commit and commit_named(actor, head, commit) != waiting):
        raise Refusal("no_such_commit_waits", subscription=head["subscription_id"])
    pin(actor, node_context.secret_store_of(actor.store), head, waiting, is_held=False)


def roll_back(actor: Actor, node_context: NodeContext, head: Row, commit: str | None) -> None:
    """Pins and holds the named commit, or else the one before the present one."""
    wanted = commit_named(actor, head, commit) if commit else earlier_commit(actor, head)
    if wanted is None:
        raise Refusal("no_earlier_commit", subscription=head["subscription_id"])
    repository_with(actor, node_context, head, wanted)
    pin(actor, node_context.secret_store_of(actor.store), head, wanted, is_held=True)


def release(actor: Actor, node_context: NodeContext, head: Row) -> None:
    pin(actor, node_context.secret_store_of(actor.store), head, None, is_held=False)
