"""The list of tasks, a task's page, and acting on one or many."""

from dataclasses import replace

from flask import Response, request

from cronledger.ledger.undo import undoing_operations
from cronledger.runs import queue
from cronledger.sandboxes.read import summary_of
from cronledger.settings.values import project_pattern
from cronledger.subscriptions.read import heads
from cronledger.tasks.history import revisions_of
from cronledger.tasks.read import Order, TaskSummary, list_tasks, one_task, sandbox_of
from cronledger.tasks.selection import Selection
from cronledger.tasks.sequels import sequels_of
from cronledger.tasks.states import change_states
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import number, page_number
from cronledger.web.console.common.language import _, _n
from cronledger.web.console.common.request_context import RequestContext, done, go_to, render, url
from cronledger.web.console.ledger.undo import undo_of_tasks

_PAGE, _RUNS_CHARTED, _REVISIONS_SHOWN = 50, 30, 10


_ORDERS = {
    "name": Order("name"),
    "next": Order("next"),
    "last": Order("last", is_descending=True),
    "newest": Order("number", is_descending=True),
}


def _filter() -> tuple[Selection, bool]:
    """Returns the selection that the request describes, and whether it asks for archived tasks."""
    state, label = request.values.get("state"), request.values.get("label")
    subscription_id = number("subscription")
    selection = Selection(
        search=request.values.get("search", "").strip() or None,
        states=(state,) if state in ("failing", "active", "enabled", "disabled") else (),
        subscription_ids=() if subscription_id is None else (subscription_id,),
        labels=(label,) if label else (),
    )
    return selection, state == "archived"


def _subscription_names(context: RequestContext) -> dict[int, str]:
    return {
        head["subscription_id"]: head["name"] or head["alias"] or ""
        for head in heads(context.actor)
    }


def _followed_names(context: RequestContext, tasks: list[TaskSummary]) -> dict[str, str]:
    ids = tuple({task.followed_id for task in tasks if task.followed_id})
    followed = list_tasks(context.actor, Selection(ids)) if ids else ()
    return {task.id: task.name for task in followed}


@pages.show("/tasks", "task.read")
def listing(context: RequestContext) -> Response:
    (selection, archived), page = _filter(), page_number()
    order = _ORDERS.get(request.args.get("sort", ""), Order())._replace(pinned_first=True)

    def tasks_on(page: int) -> list[TaskSummary]:
        place = {"most": _PAGE, "skipped": (page - 1) * _PAGE}
        return list(
            list_tasks(
                context.actor, selection, order, archived=archived, with_recent_runs=True, **place
            )
        )

    tasks = tasks_on(page)
    if page > 1 and not tasks:  # as after its last tasks were archived
        page, tasks = 1, tasks_on(1)
    return render(
        "tasks/tasks",
        tasks=tasks,
        followed=_followed_names(context, tasks),
        stopping=queue.stopping_tasks(context.actor, tasks),
        total=tasks[0].total if tasks else 0,
        page=page,
        page_size=_PAGE,
        selection=selection,
        archived=archived,
        is_filtered=archived or selection != Selection(),
        subscriptions=_subscription_names(context),
    )


@pages.show("/task/<task>", "task.read")
def one(context: RequestContext, task: str) -> Response:
    summary, history = one_task(context.actor, task), revisions_of(context.actor, task)[::-1]
    recent = list(queue.list_runs(context.actor, task, limit=_RUNS_CHARTED))
    sandbox = sandbox_of(context.actor, summary) or ""
    is_its_own = sandbox.startswith("task/")
    return render(
        "tasks/task",
        holder=sandbox,
        summary=summary_of(context.actor, context.secret_store, sandbox) if is_its_own else None,
        task=summary,
        is_stopping=summary.id in queue.stopping_tasks(context.actor, [summary]),
        sequels=sequels_of(context.actor, summary),
        head=history[0],
        project_pattern=project_pattern(context.actor),
        history=history if "all" in request.args else history[:_REVISIONS_SHOWN],
        undone_by=undoing_operations(context.actor),
        runs=recent,
        durations=[
            (run["state"], run["finished_at_ms"] - run["started_at_ms"])
            for run in reversed(recent)
            if run["started_at_ms"] and run["finished_at_ms"]
        ],
        subscriptions=_subscription_names(context) if summary.subscription else {},
    )


def _chosen() -> Selection:
    """Returns the ticked tasks, or all that the list's filter finds."""
    if "everything" not in request.form:
        return Selection(tuple(request.values.getlist("task")))
    return replace(_filter()[0], may_be_every_task=True)


@pages.act("/tasks/start", "task.start")
def start(context: RequestContext) -> Response:
    chosen = _chosen()
    started = queue.start_tasks(context.actor, chosen, only_enabled=not chosen.is_one_task)
    runs, left_out = started["runs"], len(started["left_out"])
    if len(runs) == 1 and not left_out:
        return go_to(url("runs.one", run_id=runs[0]["id"]))
    text = _n("{count} task is queued.", "{count} tasks are queued.", len(runs))
    if left_out:
        text += " " + _("Left out, as disabled or held: {count}.", count=left_out)
    return done(text)


@pages.act("/tasks/stop", "task.stop")
def stop(context: RequestContext) -> Response:
    count = len(queue.stop_tasks(context.actor, _chosen()))
    return done(_n("{count} run is being stopped.", "{count} runs are being stopped.", count))


def _change(context: RequestContext, change: str) -> tuple[int, str | None]:
    result = change_states(context.actor, change, _chosen())
    return len(result.changed), undo_of_tasks(result.event_id)


@pages.act("/tasks/enable", "task.enable")
def enable(context: RequestContext) -> Response:
    count, undo = _change(context, "enable")
    return done(_n("{count} task enabled.", "{count} tasks enabled.", count), undo=undo)


@pages.act("/tasks/disable", "task.disable")
def disable(context: RequestContext) -> Response:
    count, undo = _change(context, "disable")
    return done(_n("{count} task disabled.", "{count} tasks disabled.", count), undo=undo)


@pages.act("/tasks/archive", "task.archive")
def archive(context: RequestContext) -> Response:
    count, undo = _change(context, "archive")
    return done(_n("{count} task archived.", "{count} tasks archived.", count), undo=undo)


@pages.act("/tasks/restore", "task.restore")
def restore(context: RequestContext) -> Response:
    count, undo = _change(context, "restore")
    return done(_n("{count} task restored.", "{count} tasks restored.", count), undo=undo)
