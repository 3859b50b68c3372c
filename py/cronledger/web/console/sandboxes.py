"""Granting and revoking a variable, with one tap."""

from flask import Response, request

from cronledger.model.errors.catalog import Listed
from cronledger.model.errors.refusal import Refusal
from cronledger.sandboxes.edit import grant_variables
from cronledger.sandboxes.judging import judge_grants
from cronledger.sandboxes.read import holder_named, names_of_holders
from cronledger.web.console.common import pages
from cronledger.web.console.common.language import _, say_phrase
from cronledger.web.console.common.request_context import RequestContext, done


def _change(context: RequestContext, *, is_granted: bool) -> str:
    holder = holder_named(context.actor, request.args.get("holder", ""))
    if not (names := request.values.get("variable", "").replace(",", " ").split()):
        raise Refusal("grant_name_invalid")
    grant_variables(context.actor, context.secret_store, holder, names, is_granted=is_granted)
    return say_phrase(Listed(names))


@pages.act("/grants/grant", "grant.set")
def grant(context: RequestContext) -> Response:
    return done(_("Granted {name}. The next run gets it.", name=_change(context, is_granted=True)))


@pages.act("/grants/revoke", "grant.set")
def revoke(context: RequestContext) -> Response:
    return done(_("{name} is withheld from now on.", name=_change(context, is_granted=False)))


def with_new_grants(context: RequestContext, text: str) -> str:
    """Grants new variables to the scripts that mention them, and adds that to the text."""
    given = judge_grants(context.node_context, context.actor)
    if not given:
        return text
    holders = {grant.holder for grant in given}
    names = names_of_holders(context.actor, holders).values()
    who = say_phrase(Listed(sorted(names)))[:200]
    return text + " " + _("Granted to {who}, whose files mention it.", who=who)
