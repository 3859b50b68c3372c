"""The list of tasks, a task's page, and acting on one or many."""

from flask import Response, request

from cronledger.model.errors.refusal import Refusal
from cronledger.runs import queue
from cronledger.subscriptions.read import heads
from cronledger.tasks import task_list
from cronledger.tasks.history import differences, revisions_of
from cronledger.tasks.selection import Selection
from cronledger.tasks.states import change_states
from cronledger.tasks.task_list import Filter
from cronledger.web.console.common import pages
from cronledger.web.console.common.cookies import Undo
from cronledger.web.console.common.forms import number, page_number
from cronledger.web.console.common.language import _n
from cronledger.web.console.common.request_context import RequestContext, done, go_to, render, url

_PAGE, _RUNS_CHARTED, _REVISIONS_SHOWN = 50, 30, 10


def _filter() -> Filter:
    asked = request.values
    return Filter(
        search=asked.get("search", "").strip() or None,
        state=asked.get("state") or None,
        subscription_id=number("subscription"),
        label=asked.get("label") or None,
        sort=asked.get("sort") or None,
    )


def _subscription_names(context: RequestContext) -> dict[int, str]:
    return {
        head["subscription_id"]: head["name"] or head["alias"] or ""
        for head in heads(context.actor)
    }


@pages.show("/tasks", "task.read")
def listing(context: RequestContext) -> Response:
    wanted, page = _filter(), page_number()
    cards, total = task_list.page_of_cards(context.actor, wanted, _PAGE, (page - 1) * _PAGE)
    if page > 1 and not cards:  # as after its last tasks were archived
        page = 1
        cards, total = task_list.page_of_cards(context.actor, wanted, _PAGE)
    return render(
        "tasks",
        cards=cards,
        total=total,
        page=page,
        page_size=_PAGE,
        wanted=wanted,
        is_filtered=wanted != Filter(sort=wanted.sort),
        subscriptions=_subscription_names(context),
    )


@pages.show("/task/<task>", "task.read")
def one(context: RequestContext, task: str) -> Response:
    card, revisions = task_list.card_of(context.actor, task), revisions_of(context.actor, task)
    changes = [{}, *map(differences, revisions, revisions[1:])]
    history = list(zip(revisions, changes, strict=True))[::-1]
    recent = list(queue.list_runs(context.actor, task, limit=_RUNS_CHARTED))
    return render(
        "task",
        card=card,
        head=revisions[-1],
        history=history if "all" in request.args else history[:_REVISIONS_SHOWN],
        runs=recent,
        durations=[
            (run["state"], run["finished_at_ms"] - run["started_at_ms"])
            for run in reversed(recent)
            if run["started_at_ms"] and run["finished_at_ms"]
        ],
        subscriptions=_subscription_names(context) if card["subscription"] else {},
    )


def _chosen(context: RequestContext) -> Selection:
    """Those that were ticked, or all that the list's filter finds."""
    if "everything" in request.form:
        return Selection(task_list.handles_matching(context.actor, _filter()))
    return Selection(tuple(request.values.getlist("task")))


@pages.act("/tasks/start", "task.start")
def start(context: RequestContext) -> Response:
    started = queue.start_tasks(context.actor, _chosen(context), also_disabled=True)["runs"]
    if len(started) == 1:
        return go_to(url("runs.one", run_id=started[0]["id"]))
    return done(_n("{count} task is queued.", "{count} tasks are queued.", len(started)))


@pages.act("/tasks/stop", "task.stop")
def stop(context: RequestContext) -> Response:
    count = len(queue.stop_tasks(context.actor, _chosen(context)))
    return done(_n("{count} run is being stopped.", "{count} runs are being stopped.", count))


def _change(context: RequestContext, change: str, opposite: str) -> tuple[int, Undo | None]:
    if not (selection := _chosen(context)).names:
        raise Refusal("no_task_chosen")
    changed = change_states(context.actor, change, selection)["changed"]
    handles = task_list.handles_of(context.actor, selection, changed)
    undo = Undo(url(f"tasks.read.{opposite}"), {"task": handles}) if changed else None
    return len(changed), undo


@pages.act("/tasks/enable", "task.enable")
def enable(context: RequestContext) -> Response:
    count, undo = _change(context, "enable", "disable")
    return done(_n("{count} task enabled.", "{count} tasks enabled.", count), undo=undo)


@pages.act("/tasks/disable", "task.disable")
def disable(context: RequestContext) -> Response:
    count, undo = _change(context, "disable", "enable")
    return done(_n("{count} task disabled.", "{count} tasks disabled.", count), undo=undo)


@pages.act("/tasks/archive", "task.archive")
def archive(context: RequestContext) -> Response:
    count, undo = _change(context, "archive", "restore")
    return done(_n("{count} task archived.", "{count} tasks archived.", count), undo=undo)


@pages.act("/tasks/restore", "task.restore")
def restore(context: RequestContext) -> Response:
    count, undo = _change(context, "restore", "archive")
    return done(_n("{count} task restored.", "{count} tasks restored.", count), undo=undo)
