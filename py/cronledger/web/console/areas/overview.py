"""How a Project is doing, at a glance."""

from flask import Response

from cronledger.operations import board
from cronledger.operations.board import Filter
from cronledger.operations.runs import FAILED_STATES, LIVE_STATES, list_runs
from cronledger.operations.status import living_nodes, problems_of
from cronledger.operations.subscriptions import heads
from cronledger.web.console import pages
from cronledger.web.console.pages import Needs
from cronledger.web.console.visit import Visit, go_to, render, url

_SHOWN, _DAYS = 5, 14


@pages.show("/", Needs.SESSION)
def home(visit: Visit) -> Response:
    return go_to(url("overview.glance" if visit.shown_project else "account.own"))


@pages.show("/", "task.read")
def glance(visit: Visit) -> Response:
    actor, site = visit.actor, visit.site
    coming, _ = board.page_of_cards(actor, Filter(sort="next"), _SHOWN)
    return render(
        "overview",
        problems=problems_of(actor, site, living_nodes(actor, site.home)),
        waiting=[head for head in heads(actor) if head["waiting_commit"]],
        counts=board.count_tasks(actor),
        days=list(board.runs_by_day(actor, str(site.home.path), visit.zone, _DAYS)),
        failed=list(list_runs(actor, None, states=FAILED_STATES, limit=_SHOWN)),
        active=list(list_runs(actor, None, states=LIVE_STATES, limit=_SHOWN)),
        coming=sorted(
            (card for card in coming if card["next_at_ms"]),
            key=lambda card: card["next_at_ms"] or 0,
        ),
    )


@pages.show("/more", "task.read")
def more(_: Visit) -> Response:
    """On a phone, what the bar has no room for."""
    return render("more")
