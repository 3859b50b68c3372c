"""Running a script from its page or its editor, and following its output."""

from collections.abc import Sequence
from typing import Any

from flask import Response, after_this_request, request

from cronledger.envs.versions import ignoring_unreadable_secrets
from cronledger.model.folder import Parts
from cronledger.model.shell.task_line import SCRIPT_SUFFIXES
from cronledger.runs import script_runs
from cronledger.runs.logs import Piece, piece_of
from cronledger.runtime.launch.logs import log_path
from cronledger.scripts.files import Scripts
from cronledger.store.base import Row
from cronledger.web.console.common import pages
from cronledger.web.console.common.live_logs import next_piece
from cronledger.web.console.common.request_context import RequestContext, go_to, url, way_back
from cronledger.web.console.scripts.paths import asked_path


def shown_run(context: RequestContext, files: Scripts, parts: Parts) -> dict[str, Any]:
    """Returns what a page needs to offer a run, and to show the newest."""
    if not parts[-1].endswith(SCRIPT_SUFFIXES):
        return {"is_script": False}
    run = script_runs.newest_script_run(context.actor, parts)
    is_refresh = "X-Refresh" in request.headers  # which is for the run's state alone
    return {
        "is_script": True,
        "run": run,
        "piece": _last_piece(context, run) if run and not is_refresh else None,
        "accounts": [] if is_refresh else _accounts(context, files, parts),
    }


def chosen_words(context: RequestContext, files: Scripts, parts: Parts) -> list[str]:
    key = request.form.get("account", "")
    return script_runs.words_for_account(files, context.secret_store, parts, key)


def run_and_return(
    context: RequestContext, files: Scripts, parts: Parts, words: Sequence[str], page: str
) -> Response:
    """Stops the script's last run, starts a new one, and returns to the page."""
    script_runs.stop_script_run(context.actor, script_runs.newest_script_run(context.actor, parts))
    run, spec = script_runs.begin_script_run(files, parts, words)

    @after_this_request
    def once_committed(response: Response) -> Response:
        if response.status_code == 303:
            script_runs.hand_to_a_process(context.node_context, run, spec)
        return response

    query = {"path": "/".join(parts), "account": request.form.get("account", "")}
    return go_to(f"{url(f'scripts.files.{page}', **query)}#output")


@pages.act("/scripts/run", "script.run")
def start(context: RequestContext) -> Response:
    files, parts = asked_path(context)
    return run_and_return(context, files, parts, chosen_words(context, files, parts), "one")


@pages.show("/scripts/runs/<number:run_id>/output", "script.read")
def output(context: RequestContext, run_id: int) -> Response:
    # The run first, so that its last lines are not missed.
    run = script_runs.find_script_run(context.actor, run_id)
    path = log_path(context.node_context.home, run)
    return next_piece(context, path, is_live=run["state"] == "running")


@pages.act("/scripts/runs/<number:run_id>/stop", "script.stop")
def stop(context: RequestContext, run_id: int) -> Response:
    run = script_runs.find_script_run(context.actor, run_id)
    script_runs.stop_script_run(context.actor, run)
    return go_to(way_back())


def _accounts(context: RequestContext, files: Scripts, parts: Parts) -> list[script_runs.Account]:
    with ignoring_unreadable_secrets():
        return script_runs.accounts_for(files, context.secret_store, parts)
    return []  # a script can be edited while the secrets are out of reach, and a run says so


def _last_piece(context: RequestContext, run: Row) -> Piece | None:
    """Returns the end of the run's log, or None if this machine has none."""
    path = log_path(context.node_context.home, run)
    piece = piece_of(path, None, is_growing=run["state"] == "running") if path.is_file() else None
    return piece and piece._replace(text=context.with_remarks(piece.text))
