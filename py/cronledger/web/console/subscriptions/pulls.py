"""A subscription's page: its pulls, their differences, and choosing which commit runs."""

from flask import Response, request

from cronledger.model.errors.refusal import Refusal
from cronledger.notifications.causes import Cause
from cronledger.sandboxes.read import holder_of_subscription, summary_of
from cronledger.scripts.versions import edits
from cronledger.store.base import Row
from cronledger.subscriptions import differences as comparing
from cronledger.subscriptions import pull_records, read, review
from cronledger.subscriptions.edit import request_pulls
from cronledger.subscriptions.given_schedules import stand_in_schedules
from cronledger.subscriptions.read import find_subscription
from cronledger.subscriptions.unmatched import unmatched_filters
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import number, page_number
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, render, url

_PULLS_SHOWN, _FILES_LISTED, _LOG_CHARACTERS = 20, 50, 20_000


@pages.show("/subscriptions/<number:subscription_id>", "subscription.read")
def one(context: RequestContext, subscription_id: int) -> Response:
    actor, head = context.actor, find_subscription(context.actor, subscription_id)
    attempts = pull_records.started_attempts(actor, head)
    log = None
    if attempts and context.may("log.read"):
        log = pull_records.log_of(context.node_context.home, attempts[0])[-_LOG_CHARACTERS:]
        log = context.with_remarks(log)
    holder = holder_of_subscription(actor, subscription_id)
    return render(
        "subscriptions/subscription",
        holder=holder,
        summary=summary_of(actor, context.secret_store, holder),
        subscription=read.show_subscription(actor, head["subscription_id"]),
        pulls=list(read.pull_history(actor, head, _PULLS_SHOWN)),
        unscheduled=read.unscheduled_scripts(actor, head),
        stand_ins=stand_in_schedules(actor, read.key_of(head)),
        edits=edits(actor, subscription_id) if context.may("script.read") else [],
        attempt=attempts[0] if attempts else None,
        log=log,
        failure=Cause(head["last_error"]),
        extensions=actor.store.call("pull_rules", **read.key_of(head))["extensions"],
        unmatched=unmatched_filters(actor, context.node_context.home, attempts[0])
        if attempts
        else [],
    )


@pages.show("/subscriptions/<number:subscription_id>/differences", "script.read")
def differences(context: RequestContext, subscription_id: int) -> Response:
    """Compares two commits. Both are in the URL, so a newer one cannot slip in between pages."""
    actor, head = context.actor, find_subscription(context.actor, subscription_id)
    new = read.commit_named(actor, head, request.args.get("new", ""))
    old = None
    if "old" in request.args:
        old = read.commit_named(actor, head, request.args["old"])
    start, path = number("start") or 0, request.args.get("path")
    of_checkout = "checkout" in request.args
    with comparing.differences(actor, context.node_context, head, old, new) as found:
        listed = found.checkout_only if of_checkout else found.installed
        listed = found.named(path) if path else listed
        shown = listed if path else comparing.unfolded(listed)
        piece = found.piece(shown, start)
    return render(
        "subscriptions/differences",
        head=head,
        old=old,
        new=new,
        path=path,
        of_checkout=of_checkout,
        found=found,
        listed=listed,
        folded=len(listed) - len(shown),
        piece=piece,
        start=start,
        page=page_number(),
        page_size=_FILES_LISTED,
    )


def _pulled(context: RequestContext, head: Row, text: str) -> Response:
    request_pulls(context.actor, "subscription.start", [head["subscription_id"]])
    return done(text, url("subscriptions.pulls.one", subscription_id=head["subscription_id"]))


def _commit() -> str:
    if not (commit := request.values.get("commit")):
        raise Refusal("request_parameter_invalid", parameter="commit")
    return commit


@pages.act("/subscriptions/<number:subscription_id>/pull", "subscription.start")
def pull(context: RequestContext, subscription_id: int) -> Response:
    head = find_subscription(context.actor, subscription_id)
    return _pulled(context, head, _("The pull is on its way."))


@pages.act("/subscriptions/<number:subscription_id>/stop", "subscription.stop")
def stop(context: RequestContext, subscription_id: int) -> Response:
    head = find_subscription(context.actor, subscription_id)
    request_pulls(context.actor, "subscription.stop", [head["subscription_id"]])
    return done(_("The pull is being stopped."))


@pages.act("/subscriptions/<number:subscription_id>/approve", "subscription.pull")
def approve(context: RequestContext, subscription_id: int) -> Response:
    head = find_subscription(context.actor, subscription_id)
    review.approve(context.actor, context.node_context, head, _commit())
    return _pulled(context, head, _("Approved. It is being put in place."))


@pages.act("/subscriptions/<number:subscription_id>/roll-back", "subscription.pull")
def roll_back(context: RequestContext, subscription_id: int) -> Response:
    head = find_subscription(context.actor, subscription_id)
    review.roll_back(context.actor, context.node_context, head, _commit())
    return _pulled(context, head, _("Going back. It stays there until you release it."))


@pages.act("/subscriptions/<number:subscription_id>/release", "subscription.pull")
def release(context: RequestContext, subscription_id: int) -> Response:
    head = find_subscription(context.actor, subscription_id)
    review.release(context.actor, context.node_context, head)
    return _pulled(context, head, _("Released. The pull is on its way."))
