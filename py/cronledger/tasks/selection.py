"""Which tasks are meant: by id, number or name, or by what they have in common."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cronledger.model.canonical import canonical_json
from cronledger.model.errors.catalog import Listed
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Row
from cronledger.store.policy import Actor, sandbox_of_caller
from cronledger.store.targets import named
from cronledger.subscriptions.read import head_named

_HANDLES_SHOWN = 10


@dataclass(frozen=True)
class Selection:
    """A choice of tasks. A task must fit every field that is given."""

    names: tuple[str, ...] = ()
    keys: tuple[int, ...] | None = None
    numbers: tuple[int, ...] | None = None  # an unknown one is passed over, as the panel does
    subscription: str | None = None  # its id, name or alias
    subscription_ids: tuple[int, ...] = ()
    labels: tuple[str, ...] = ()
    states: tuple[str, ...] = ()  # any of failing, active, enabled, disabled, running, queued, idle
    search: str | None = None
    search_in: tuple[str, ...] = ("name", "command", "number")  # or schedule, or spec
    has_wildcards: bool = False  # the panel's search takes % and _ as LIKE does
    may_be_every_task: bool = False  # without it, an action refuses a selection that says nothing

    @property
    def is_one_task(self) -> bool:
        return self == Selection(self.names[:1]) and bool(self.names)

    @property
    def target(self) -> str:
        """The target of a refusal. It omits the search text, which may be part of a command."""
        filters = [
            *(
                f"subscription {each}"
                for each in (self.subscription, *self.subscription_ids)
                if each
            ),
            *(f"label {each}" for each in self.labels),
            *(f"state {each}" for each in self.states),
            *(["a search"] if self.search else ()),
        ]
        return named(self.names or self.numbers or filters)

    @property
    def names_each_task(self) -> bool:
        return bool(self.names or self.keys or self.numbers)


def keys_of(
    actor: Actor,
    names: Sequence[str],
    *,
    prefers_archived: bool = False,
    as_of_ms: int | None = None,
) -> list[int]:
    """Returns the key of the one task that each name means, or meant at that instant."""
    found = defaultdict(list)
    for task in actor.store.rows(
        "tasks_named" if as_of_ms is None else "tasks_named_at",
        as_of_ms=as_of_ms,
        project_id=actor.project_id,
        names_json=canonical_json(sorted(set(names))),
        prefers_archived=prefers_archived,
    ):
        found[task["asked"]].append(task)
    for name in names:
        if not (tasks := found[name]):
            raise Refusal("task_unknown", project_id=actor.project_id, task_id=name)
        if len(tasks) > 1:
            handles = Listed(task["handle"] for task in tasks[:_HANDLES_SHOWN])
            raise Refusal("task_name_is_ambiguous", name=name, count=len(tasks), handles=handles)
    return [found[name][0]["task_key"] for name in names]


def filters_of(
    actor: Actor, selection: Selection, *, archived: bool | None, as_of_ms: int | None = None
) -> Row:
    """Returns the parameters of the query `tasks`. A named task counts even if archived."""
    keys: Sequence[int] | None = selection.keys
    if selection.names:
        keys = keys_of(actor, selection.names, prefers_archived=bool(archived), as_of_ms=as_of_ms)
    archived = None if keys else archived
    if sandbox := sandbox_of_caller(actor):  # a sandboxed script knows of no other task
        own = actor.store.rows("tasks_of_sandbox", project_id=actor.project_id, sandbox=sandbox)
        keys = [row["task_key"] for row in own if keys is None or row["task_key"] in keys]
    subscriptions = selection.subscription_ids
    if selection.subscription is not None:
        subscriptions = (head_named(actor, selection.subscription)["subscription_id"],)
    return {
        "project_id": actor.project_id,
        "task_keys_json": _as_json(keys),
        "numbers_json": _as_json(selection.numbers),
        "archived": archived,
        "subscriptions_json": _as_json(subscriptions or None),
        "labels_json": _as_json(selection.labels),
        "states_json": _as_json(selection.states or None),
        "pattern": _pattern(selection),
        "search_in_json": _as_json(selection.search_in),
    }


def _as_json(values: Collection[object] | None) -> str | None:
    return None if values is None else canonical_json(list(values))


def _pattern(selection: Selection) -> str | None:
    if not selection.search:
        return None
    escaped = "!" if selection.has_wildcards else "!%_"
    return "%" + "".join(f"!{c}" if c in escaped else c for c in selection.search) + "%"
