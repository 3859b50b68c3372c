"""The one reader of tasks. Every list, count and choice of tasks comes through here."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, NotRequired, TypedDict, cast

from cronledger.model.canonical import canonical_json
from cronledger.model.errors.refusal import Refusal
from cronledger.model.specs import TaskSpec
from cronledger.runtime.node.scheduler import next_instant_ms
from cronledger.store.base import EVERY_ROW, Row
from cronledger.store.policy import Actor, authorize, may
from cronledger.store.targets import named
from cronledger.tasks.labels import FOLLOWS_LABEL, TIMEZONE_LABEL, Labels, listed_labels
from cronledger.tasks.selection import Selection, filters_of, keys_of


class TaskSummary(NamedTuple):
    """A row of the view task_overview."""

    key: int
    id: str
    number: int
    handle: str  # the shortest way to name it
    name: str
    command: str
    spec_json: str
    labels_json: str
    schedules_json: str
    recent_runs_json: str
    enabled: bool
    archived: bool
    pinned: bool
    held: bool
    runnable: bool
    obstacle: str | None  # the code of what keeps it from starting even by hand
    failing: bool
    revision: int
    content_digest: str
    subscription: int | None
    activity: str  # idle, queued or running
    last_state: str | None
    added_at_ms: int
    revised_at_ms: int
    run_id: int | None  # of its last run that started
    started_at_ms: int | None
    finished_at_ms: int | None
    total: int  # how many tasks the list has, on all its pages

    @property
    def spec(self) -> TaskSpec:
        return TaskSpec.from_json(self.spec_json)

    @property
    def labels(self) -> Labels:
        return cast(Labels, json.loads(self.labels_json))

    @property
    def own_labels(self) -> list[str]:
        return listed_labels(self.labels)

    @property
    def followed_id(self) -> str | None:
        return self.labels.get(FOLLOWS_LABEL) or None

    @property
    def schedules(self) -> list[str]:
        return [expression or "@boot" for expression, _ in json.loads(self.schedules_json)]

    @property
    def timezone(self) -> str | None:
        zones = (zone for _, zone in json.loads(self.schedules_json) if zone)
        return next(zones, self.labels.get(TIMEZONE_LABEL))

    @property
    def recent_runs(self) -> list[tuple[int, str, bool]]:
        """Each recent run's id, state and whether it failed, oldest first."""
        return sorted(json.loads(self.recent_runs_json))

    def next_run_ms(self, now_ms: int) -> int | None:
        schedules = json.loads(self.schedules_json) if self.runnable else ()
        coming = (next_instant_ms(text, zone, now_ms // 1000) for text, zone in schedules if text)
        return min(filter(None, coming), default=None)

    def dead_schedules(self, now_ms: int) -> list[str]:
        """Lists the schedules that never fire here. Only raw SQL can store one."""
        return [
            text
            for text, zone in json.loads(self.schedules_json)
            if text and next_instant_ms(text, zone, now_ms // 1000) is None
        ]


class Order(NamedTuple):
    # number, name, command, schedule, status, added, revised, next, last or duration
    sort: str | None = None
    is_descending: bool = False
    # What then decides before the number does.
    pinned_first: bool = False
    as_the_panel: bool = False  # enabled, busy and new tasks come first


class TaskCounts(TypedDict):
    total: int
    enabled: int
    failing: int
    scheduled: NotRequired[int]


def list_tasks(
    actor: Actor,
    selection: Selection = Selection(),  # noqa: B008
    order: Order = Order(),  # noqa: B008
    *,
    archived: bool | None = False,
    most: int = EVERY_ROW,
    skipped: int = 0,
    with_recent_runs: bool = False,
) -> Iterator[TaskSummary]:
    """Lists a page of tasks. `archived` chooses the archived, the others, or with None both."""
    authorize(actor, "task.read", lambda: selection.target)
    rows = actor.store.rows(
        "tasks",
        **filters_of(actor, selection, archived=archived),
        **order._asdict(),
        direction=-1 if order.is_descending else 1,
        most=most,
        skipped=skipped,
        with_recent_runs=with_recent_runs,
    )
    return (TaskSummary(**row) for row in rows)


def list_tasks_at(
    actor: Actor, selection: Selection, as_of_ms: int, *, archived: bool | None
) -> Iterator[TaskSummary]:
    """Lists the tasks as they were at an instant, chosen by what they were then."""
    authorize(actor, "task.read", selection.target)
    filters = filters_of(actor, selection, archived=archived, as_of_ms=as_of_ms)
    rows = actor.store.rows("tasks_at", **filters, as_of_ms=as_of_ms)
    return (TaskSummary(**row) for row in rows)


def one_task(actor: Actor, name: str) -> TaskSummary:
    """Finds a task by its id, its number or its name."""
    (task,) = list_tasks(actor, Selection((name,)))
    return task


def task_numbered(actor: Actor, number: int) -> TaskSummary:
    """Finds an unarchived task by its number, as the panel's clients name it."""
    if not (found := list(list_tasks(actor, Selection(numbers=(number,))))):
        raise Refusal("task_unknown", project_id=actor.project_id, task_id=number)
    return found[0]


def chosen(
    actor: Actor, selection: Selection, *, archived: bool | None = False
) -> list[TaskSummary]:
    """Lists the tasks to act on. It refuses an empty selection, and a filter that finds none."""
    if selection == Selection():
        raise Refusal("no_task_chosen")
    tasks = list(list_tasks(actor, selection, archived=archived))
    if not tasks and selection.numbers is None:
        raise Refusal("no_task_matches", project_id=actor.project_id)
    return tasks


def count_tasks(actor: Actor, *, with_scheduled: bool = False) -> TaskCounts:
    authorize(actor, "task.read")
    counts = actor.store.call("task_counts", project_id=actor.project_id)
    if with_scheduled:
        scheduled = actor.store.call("scheduled_task_count", project_id=actor.project_id)
        counts["scheduled"] = scheduled["count"]
    return cast(TaskCounts, counts)


def find_task(actor: Actor, name: str) -> tuple[Row, list[Row]]:
    """Returns the newest revisions of a task and of its triggers."""
    store = actor.store
    with store.snapshot():
        (key,) = keys_of(actor, [name])
        task = store.call("task", project_id=actor.project_id, task_key=key)
        return task, list(store.rows("task_triggers", task_key=key))


def sandbox_of(actor: Actor, task: TaskSummary) -> str | None:
    """Returns the sandbox that the task's next run would get."""
    return cast(str | None, actor.store.call("task_sandbox", task_key=task.key)["sandbox"])


def keys_json(tasks: Sequence[TaskSummary]) -> str:
    return canonical_json([task.key for task in tasks])


def audit_target(tasks: Sequence[TaskSummary]) -> str:
    return named(task.id for task in tasks)


def authorize_selection(actor: Actor, operation: str, selection: Selection) -> None:
    """Requires the operation. A refusal names the selected tasks, if the caller may read them."""

    def target() -> str:
        if not (selection.names or selection.numbers) and may(actor, "task.read"):
            with suppress(Refusal):
                return audit_target(chosen(actor, selection, archived=operation == "task.restore"))
        return selection.target

    authorize(actor, operation, target)
