"""The list of runs, searching their logs, and a run with its log."""

import re
from datetime import date

from flask import Response, request, send_file

from cronledger.model.errors.refusal import Refusal
from cronledger.runs import missed, queue
from cronledger.runs.by_day import span_of
from cronledger.runs.logs import PIECE_BYTES, log_file, piece_around, piece_of
from cronledger.runs.search import LogSearch, Place
from cronledger.scripts.libraries.install import is_installing
from cronledger.scripts.libraries.missing import missing_library
from cronledger.tasks.read import list_tasks
from cronledger.tasks.selection import Selection
from cronledger.web.console.common import pages
from cronledger.web.console.common.display import log_text
from cronledger.web.console.common.forms import Form, number
from cronledger.web.console.common.language import _, _n
from cronledger.web.console.common.live_logs import next_piece
from cronledger.web.console.common.request_context import RequestContext, done, here, render

_PAGE = 50
_SEARCH_SECONDS = 0.25  # of one request, since the listener has few threads


def _day(context: RequestContext, name: str) -> tuple[int, int] | None:
    """Returns the first instant of the day that the query names, and the next day's."""
    if not (text := request.args.get(name)):
        return None
    try:
        return span_of(date.fromisoformat(text), context.zone)
    except (ValueError, OverflowError):
        raise Refusal("request_parameter_invalid", parameter=name) from None


@pages.show("/runs", "task.read")
def listing(context: RequestContext) -> Response:
    form, found = Form({"task": request.args.get("task", "").strip()}), []
    day, tab = _day(context, "day"), request.args.get("state", "")
    kinds = ["unfinished" if tab == "stopped" else tab]
    if day and not tab:  # what its bar in the overview counts
        kinds = ["succeeded", "failed"]
    with form.showing_refusals({"task_": "task"}):
        found = list(
            queue.list_runs(
                context.actor,
                form["task"],
                states=[
                    each for kind in kinds for each in queue.states_of_kind(context.actor, kind)
                ],
                has_started={"stopped": True, "unfinished": False}.get(tab),
                ended_in=day,
                limit=_PAGE + 1,
                before_id=number("before") or queue.LAST_RUN_ID,
            )
        )
    return form.render("runs/runs", runs=found[:_PAGE], has_older=len(found) > _PAGE)


@pages.show("/runs/search", "log.read")
def search(context: RequestContext) -> Response:
    """Searches the logs for a short while. The link to the rest carries the counts so far."""
    form = Form({name: request.args.get(name, "") for name in ("text", "task", "since", "until")})
    if form["text"]:
        with form.showing_refusals():
            since, until = _day(context, "since"), _day(context, "until")
            log_search = LogSearch(
                context.actor,
                context.node_context.home,
                form["text"],
                form["task"].strip(),
                since[0] if since else None,
                until[1] if until else None,
            )
            return form.render("runs/search", share=_share_of(context, log_search))
    return form.render("runs/search", share=None)


def _share_of(context: RequestContext, log_search: LogSearch) -> dict[str, object]:
    last_id, found = number("run"), number("found") or 0
    start = Place() if last_id is None else Place(last_id, number("start") or 0)
    most = _PAGE - found % _PAGE
    matches = list(log_search.matches(start, most=most, seconds=_SEARCH_SECONDS))
    lines = context.with_remarks("\n".join(match["line"] for match in matches)).split("\n")
    text = re.compile(f"({re.escape(log_search.text)})", re.IGNORECASE | re.ASCII)
    counts = {"found": found + len(matches), "absent": (number("absent") or 0) + log_search.absent}
    rest = log_search.rest
    return {
        "matches": [(match, text.split(line)) for match, line in zip(matches, lines, strict=False)],
        "further": rest and here(run=rest.run_id, start=rest.offset, **counts),
        "is_full": len(matches) == most,
        "reached_ms": log_search.reached_ms,
        **counts,
    }


@pages.show("/runs/<number:run_id>", "task.read")
def one(context: RequestContext, run_id: int) -> Response:
    run = queue.find_run(context.actor, run_id)
    start, place = number("start"), number("at")
    follows = not run["finished_at_ms"] and start is None and place is None
    piece, parts = None, ["", "", ""]
    # A page that refreshes itself gets its log apart.
    shows_log = context.may("log.read") and "X-Refresh" not in request.headers
    if shows_log and (path := log_file(context.actor, context.node_context.home, run)):
        if start is None and place is not None:
            piece, parts = piece_around(path, place)
        else:
            piece = piece_of(path, start, is_growing=follows)
            parts = [piece.text, "", piece.open_line]
    (task,) = list_tasks(context.actor, Selection(keys=(run["task_key"],)))
    return render(
        "runs/run",
        run=run,
        task=task,
        follows=follows,
        piece=piece,
        parts=[log_text(context.with_remarks(part)) for part in parts],
        piece_bytes=PIECE_BYTES,
        missing=missing_library(context.actor, context.node_context, run_id)
        if run["state"] == "failed"
        else None,
        is_installing=is_installing(context.actor),
    )


@pages.show("/runs/<number:run_id>/log", "log.read")
def log(context: RequestContext, run_id: int) -> Response:
    run = queue.find_run(context.actor, run_id)  # first, so that its last lines are not missed
    path = log_file(context.actor, context.node_context.home, run)
    return next_piece(context, path, is_live=run["state"] in queue.LIVE_STATES)


@pages.show("/runs/<number:run_id>/download", "log.read")
def download(context: RequestContext, run_id: int) -> Response:
    run = queue.find_run(context.actor, run_id)
    if not (path := log_file(context.actor, context.node_context.home, run)):
        raise Refusal("log_missing", run_id=run_id, state=run["state"], node=run["node"] or "-")
    return send_file(
        path.absolute(),
        "text/plain",
        as_attachment=True,
        download_name=f"run-{run_id}.log",
        conditional=False,
    )


@pages.act("/runs/<number:run_id>/stop", "run.stop")
def stop(context: RequestContext, run_id: int) -> Response:
    has_ended = queue.stop_run(context.actor, run_id)["finished_at_ms"]
    return done(_("The run is cancelled.") if has_ended else _("The run is being stopped."))


@pages.act("/runs/missed/start", "task.start")
def start_missed(context: RequestContext) -> Response:
    count = len(missed.start_missed(context.actor))
    return done(_n("{count} task is queued.", "{count} tasks are queued.", count))


@pages.act("/runs/missed/dismiss", "task.dismiss")
def dismiss_missed(context: RequestContext) -> Response:
    missed.dismiss_missed(context.actor)
    return done(_("Dismissed."))
