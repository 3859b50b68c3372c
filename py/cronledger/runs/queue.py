"""Looking at runs, asking for them and stopping them, under the policy."""

from collections.abc import Iterator, Sequence
from typing import TypedDict, cast

from cronledger.keys.secret_ref import SecretRef
from cronledger.model.canonical import canonical_json
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, perform, require_allowed, verdict_of
from cronledger.store.readiness import writing
from cronledger.tasks.read import (
    TaskSummary,
    audit_target,
    authorize_selection,
    chosen,
    keys_json,
    one_task,
)
from cronledger.tasks.selection import Selection, keys_of

STATES = "queued running succeeded failed timed_out cancelled lost skipped missed".split()
LIVE_STATES = ("queued", "running")
LAST_RUN_ID = 2**63 - 1
_PAGE_ROWS = 2000


class Run(TypedDict):
    id: int
    task: str
    task_name: str
    task_handle: str
    state: str
    reason: str | None
    cause: str
    attempt: int
    after_run: int | None  # the failure that it retries, or the success that it follows
    exit_code: int | None
    scheduled_at_ms: int
    admitted_at_ms: int
    delayed_until_ms: int | None
    passed_over: int | None  # how many occurrences after it got no row
    started_at_ms: int | None
    finished_at_ms: int | None
    node: str | None
    stop_requested: bool
    task_revision: int
    trigger_no: int | None
    trigger_revision: int | None
    environment_version: int | None
    commit: str | None  # of its subscription
    missing_kind: str | None
    missing_library: str | None  # the package for want of which it failed


class LiveRun(TypedDict):
    id: int
    task: str
    task_name: str
    state: str


class Started(TypedDict):
    runs: list[LiveRun]  # one for each task, which may have been waiting already
    left_out: list[str]  # the ids of those that may not run


def list_runs(
    actor: Actor,
    task_id: str | None,
    *,
    states: Sequence[str] = (),
    since_ms: int | None = None,
    has_started: bool | None = None,
    ended_in: tuple[int, int] | None = None,
    limit: int | None = None,
    before_id: int = LAST_RUN_ID,
) -> Iterator[Run]:
    """Yields runs, newest first. It reads page by page, so a slow reader holds nothing open."""
    authorize(actor, "task.read", task_id)
    asked = {
        "project_id": actor.project_id,
        "task_key": keys_of(actor, [task_id])[0] if task_id else None,
        "states_json": canonical_json(states) if states else None,
        "since_ms": since_ms,
        "has_started": has_started,
        "ended_from_ms": ended_in and ended_in[0],
        "ended_until_ms": ended_in and ended_in[1],
    }
    query = "runs_of_task" if task_id else _query_for(actor, set(states), by_end=bool(ended_in))
    left = limit or LAST_RUN_ID
    while most := min(left, _PAGE_ROWS):
        page = list(actor.store.rows(query, before_id=before_id, most=most, **asked))
        yield from map(_run, page)
        if len(page) < most:
            return
        before_id, left = page[-1]["id"], left - most


def states_of_kind(actor: Actor, kind: str) -> list[str]:
    """Returns the states of a kind: active, succeeded, failed or unfinished."""
    return [row["state"] for row in actor.store.rows("run_states", kind=kind)]


def _query_for(actor: Actor, states: set[str], *, by_end: bool) -> str:
    """Chooses the query that uses the right index on SQLite. PostgreSQL needs no such help."""
    if actor.store.is_postgres or not (states or by_end):
        return "runs"
    if by_end:
        return "runs_by_end"
    if states <= set(LIVE_STATES):
        return "unfinished_runs"
    return "runs" if states & {*LIVE_STATES, "succeeded"} else "unsuccessful_runs"


def _run(row: Row) -> Run:
    ref = row.pop("secret_ref")
    row["environment_version"] = SecretRef.parse(ref).version if ref else None
    row["stop_requested"] = bool(row["stop_requested"])
    return cast(Run, row)


def find_run(actor: Actor, run_id: int) -> Row:
    authorize(actor, "task.read", f"run {run_id}")
    run = actor.store.call("run", project_id=actor.project_id, run_id=run_id)
    if not run:
        raise Refusal("run_unknown", project_id=actor.project_id, run_id=run_id)
    return run


def request_run(actor: Actor, task_id: str, node: str) -> Row:
    """Queues a run that only this node will start, and returns it."""
    authorize(actor, "task.run", task_id)
    task = one_task(actor, task_id)
    _require_no_obstacle(task)
    verdict = perform(actor, "request_run", operation="task.run", task_id=task.id, node=node)
    return actor.store.call("requested_run", task_key=task.key, audit_key=verdict["audit_key"])


def start_tasks(actor: Actor, selection: Selection, *, only_enabled: bool = False) -> Started:
    """Queues a run of each task, for any `serve`. A disabled task starts only if it is named."""
    authorize_selection(actor, "task.start", selection)
    tasks, left_out = chosen(actor, selection), []
    if selection.names_each_task and not only_enabled:
        for task in tasks:
            _require_no_obstacle(task)
    else:
        left_out = [task.id for task in tasks if not task.runnable]
        if left_out and len(left_out) == len(tasks):
            _require_no_obstacle(tasks[0])
            raise Refusal("task_not_runnable", task_id=left_out[0])
        tasks = [task for task in tasks if task.runnable]
    if not tasks:
        return {"runs": [], "left_out": []}

    with writing(actor.store):
        target = audit_target(tasks)
        verdict = verdict_of(
            actor,
            "start_tasks",
            operation="task.start",
            target=target,
            task_keys_json=keys_json(tasks),
        )
        # Each task's newest: on PostgreSQL, one that was waiting may have started meanwhile.
        newest = {run["task"]: run for run in _live_runs(actor, tasks)}
    require_allowed(verdict)
    return {"runs": list(newest.values()), "left_out": left_out}


def _require_no_obstacle(task: TaskSummary) -> None:
    """Refuses a task that cannot start. The store would too, but could not name the task."""
    if task.obstacle:
        raise Refusal(task.obstacle, task_id=task.id)


def stop_tasks(actor: Actor, selection: Selection) -> list[LiveRun]:
    """Cancels the tasks' queued runs and stops the running ones. Returns the runs as they were."""
    authorize_selection(actor, "task.stop", selection)
    tasks = chosen(actor, selection, archived=None)
    live = _live_runs(actor, tasks)
    if live:
        target = audit_target(tasks)
        perform(
            actor,
            "stop_tasks",
            operation="task.stop",
            target=target,
            task_keys_json=keys_json(tasks),
        )
    return live


def _live_runs(actor: Actor, tasks: list[TaskSummary]) -> list[LiveRun]:
    by_key = {task.key: task for task in tasks}
    return [
        {
            "id": run["run_id"],
            "task": by_key[run["task_key"]].id,
            "task_name": by_key[run["task_key"]].name,
            "state": run["state"],
        }
        for run in actor.store.rows("live_runs_of_tasks", task_keys_json=keys_json(tasks))
    ]


def stopping_tasks(actor: Actor, tasks: Sequence[TaskSummary]) -> set[str]:
    """Returns the ids of those tasks whose live runs have all been told to stop."""
    ids = {task.key: task.id for task in tasks if task.activity == "running"}
    found = actor.store.rows("stopping_tasks", task_keys_json=canonical_json([*ids])) if ids else ()
    return {ids[row["task_key"]] for row in found}


def stop_run(actor: Actor, run_id: int) -> Row:
    find_run(actor, run_id)
    perform(actor, "stop_run", operation="run.stop", run_id=run_id)
    return find_run(actor, run_id)
