"""How a Project is doing, at a glance."""

from flask import Response

from cronledger.envs.versions import ignoring_unreadable_secrets
from cronledger.runs.by_day import runs_by_day
from cronledger.runs.queue import LIVE_STATES, list_runs, states_of_kind
from cronledger.sandboxes.read import Use, list_wants
from cronledger.scripts.libraries.missing import wanted_libraries
from cronledger.subscriptions.read import heads
from cronledger.tasks.read import Order, count_tasks, list_tasks, one_task
from cronledger.upkeep.backup_schedule import backup_status
from cronledger.upkeep.next_steps import panel_to_adopt, steps_taken
from cronledger.upkeep.nodes import living_nodes
from cronledger.upkeep.problems import Problem, problems_of
from cronledger.upkeep.status import plain_copies_of
from cronledger.web.console.common import pages
from cronledger.web.console.common.display import reason
from cronledger.web.console.common.pages import Needs
from cronledger.web.console.common.request_context import RequestContext, go_to, render, url

_SHOWN, _DAYS = 5, 14


@pages.show("/", Needs.SESSION)
def home(context: RequestContext) -> Response:
    return go_to(url("upkeep.glance" if context.shown_project else "access.account.own"))


@pages.show("/", "task.read")
def glance(context: RequestContext) -> Response:
    actor, node_context = context.actor, context.node_context
    soonest = list_tasks(actor, order=Order("next"), most=_SHOWN)
    coming = [(task.next_run_ms(context.now_ms), task) for task in soonest]
    counts = count_tasks(actor)
    days = list(runs_by_day(actor, str(node_context.home.path), context.zone, _DAYS))
    nodes = living_nodes(actor, node_context.home)
    problems = problems_of(actor, node_context, nodes, is_asked_by_a_node=True)
    is_at_work = counts["total"] and any(day.total for day in days)
    return render(
        "upkeep/overview",
        steps=None if is_at_work else steps_taken(actor),
        panel=panel_to_adopt(actor, node_context),
        problems=[_in_words(context, problem) for problem in problems],
        plain_copies=plain_copies_of(actor, node_context),
        backup=backup_status(actor.store),
        wanting=_wanted_variables(context),
        wanted_libraries=wanted_libraries(actor)[:_SHOWN],
        waiting=[head for head in heads(actor) if head["waiting_commit"]],
        counts=counts,
        days=days,
        failed=list(list_runs(actor, None, states=states_of_kind(actor, "failed"), limit=_SHOWN)),
        active=list(list_runs(actor, None, states=LIVE_STATES, limit=_SHOWN)),
        coming=sorted(each for each in coming if each[0]),
    )


def _in_words(context: RequestContext, problem: Problem) -> Problem:
    """Puts names and causes in place of a problem's ids and codes."""
    details = dict(problem["details"])
    match problem["problem"]:
        case "followed_task_archived" | "task_schedule_unreadable":
            task = one_task(context.actor, str(details.get("task") or details["task_id"]))
            details |= {"handle": task.handle, "task": task.name, "task_id": task.name}
        case "secrets_out_of_reach" | "checkpoint_failing" | "outbox_stuck":
            details["detail"] = _cause(details["detail"])
    if "error" in details:
        details["error"] = _cause(details["error"])
    return {**problem, "details": details}


def _cause(code: object) -> str:
    return reason(str(code)).rstrip(".。")


def _wanted_variables(context: RequestContext) -> list[Use]:
    """Lists the variables that scripts want, or none while the secrets are out of reach."""
    with ignoring_unreadable_secrets():
        return list_wants(context.actor, context.secret_store)[:_SHOWN]
    return []


@pages.show("/more", "task.read")
def more(_: RequestContext) -> Response:
    """Shows the links for which a phone's bar has no room."""
    return render("upkeep/more")
