"""After `adopt` has brought tasks, it offers the suggested pattern. It never sets that unasked."""

from collections.abc import Iterator
from contextlib import suppress

import click

from cronledger.adoption.panel_config import never_set
from cronledger.cli.common.prompt import agrees, is_at_a_terminal
from cronledger.runtime.fail_on.patterns import SUGGESTED
from cronledger.settings.values import set_settings
from cronledger.store.policy import Actor

_QUESTION = "Also count a run as failed if it prints 已失效, 未登录, cookie expired or the like?"


def offer_fail_on(actor: Actor, *, may_ask: bool) -> str | None:
    """Returns `set` or `offered`, or None if the Project has ever had the setting."""
    if "fail-on" not in never_set(actor):
        return None
    with suppress(click.Abort):  # the adoption is done, and must still be reported
        if may_ask and is_at_a_terminal() and agrees(_QUESTION):
            set_settings(actor, {"fail-on": SUGGESTED})
            return "set"
    return "offered"


def fail_on_lines(outcome: str | None) -> Iterator[str]:
    if outcome == "set":
        yield "created: the setting fail-on. `task edit --fail-on off` spares a task."
    elif outcome:
        yield "To hear of dead cookies: `cronledger setting set fail-on suggested`."
