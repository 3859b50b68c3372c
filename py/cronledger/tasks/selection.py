"""Which tasks are meant: by id, number or name, or by what they have in common."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cronledger.model.canonical import canonical_json
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Row
from cronledger.store.policy import Actor

_HANDLES_SHOWN = 10


@dataclass(frozen=True)
class Selection:
    """A task must fit all that is given."""

    names: tuple[str, ...] = ()
    subscription: str | None = None  # its id, name or alias
    labels: tuple[str, ...] = ()
    search: str | None = None  # in the name or the command
    failed: bool = False

    @property
    def is_one_task(self) -> bool:
        return self == Selection(self.names[:1]) and bool(self.names)


def keys_of(actor: Actor, names: Sequence[str], *, archived: bool = False) -> list[int]:
    """Each name must mean one task. Of several, those that are so archived or not come first."""
    found = defaultdict(list)
    asked = {"project_id": actor.project_id, "names_json": canonical_json(sorted(set(names)))}
    for task in actor.store.rows("tasks_named", **asked):
        found[task["asked"]].append(task)
    keys = []
    for name in names:
        tasks = [task for task in found[name] if task["archived"] == archived] or found[name]
        if not tasks:
            raise Refusal("task_unknown", project_id=actor.project_id, task_id=name)
        if len(tasks) > 1:
            handles = ", ".join(task["handle"] for task in tasks[:_HANDLES_SHOWN])
            raise Refusal("task_name_is_ambiguous", name=name, count=len(tasks), handles=handles)
        keys.append(tasks[0]["task_key"])
    return keys


def matching(actor: Actor, selection: Selection, *, archived: bool | None) -> Iterator[Row]:
    """Only archived tasks, only the others, or with None both. One that is named always counts."""
    keys = keys_of(actor, selection.names, archived=bool(archived)) if selection.names else None
    return actor.store.rows(
        "task_list",
        project_id=actor.project_id,
        task_keys_json=canonical_json(keys) if keys else None,
        archived=None if keys else archived,
        subscription_id=_subscription_id(actor, selection.subscription),
        labels_json=canonical_json(selection.labels),
        search=selection.search,
        failed=selection.failed,
    )


def chosen(actor: Actor, selection: Selection, *, archived: bool | None = False) -> list[Row]:
    """The tasks to act on: at least one, and never all for want of a choice."""
    if selection == Selection():
        raise Refusal("no_task_chosen")
    tasks = list(matching(actor, selection, archived=archived))
    if not tasks:
        raise Refusal("no_task_matches", project_id=actor.project_id)
    return tasks


def keys_json(tasks: list[Row]) -> str:
    return canonical_json([task["task_key"] for task in tasks])


def audit_target(selection: Selection, tasks: list[Row]) -> str:
    """Never the text that was searched for, which may be part of a command."""
    if len(tasks) == 1:
        return str(tasks[0]["task_id"])
    if selection.subscription:
        return f"{len(tasks)} tasks of subscription {tasks[0]['subscription_id']}"
    return f"{len(tasks)} tasks"


def _subscription_id(actor: Actor, name: str | None) -> int | None:
    if name is None:
        return None
    found = list(actor.store.rows("subscriptions_named", project_id=actor.project_id, name=name))
    if not found:
        raise Refusal("subscription_unknown", project_id=actor.project_id, name=name)
    if len(found) > 1 and not found[0]["is_by_id"]:
        ids = ", ".join(str(each["id"]) for each in found)
        raise Refusal("subscription_name_is_ambiguous", name=name, ids=ids)
    return int(found[0]["id"])
