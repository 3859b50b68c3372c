"""Stream candidates into an open batch, a bounded chunk at a time, and seal it."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

from cronledger.adoption.review.decision import Decision
from cronledger.adoption.review.dispositions import SKIP, DecidedRow
from cronledger.adoption.subscription_ids import moved_ids
from cronledger.model.errors.refusal import Refusal
from cronledger.model.revisions import (
    legacy_task_id,
    publication_digest,
    revision_mutation_id,
    task_digest,
    trigger_digest,
)
from cronledger.model.specs import TriggerSpec
from cronledger.panel.classify import classify
from cronledger.panel.reader import Crontab, Panel
from cronledger.store.base import Chunk, Store
from cronledger.store.feeder import Feeder

# A large panel repeats a few schedules many times.
_trigger_json = lru_cache(maxsize=4096)(TriggerSpec.to_json)


class _Target(NamedTuple):
    batch_id: str
    project_id: str
    recipe_json: str
    timezone: str
    maps_subscriptions: bool
    takes_ql: bool
    moved_ids: Mapping[int, int]  # of subscriptions


def write_batch(
    store: Store, facts: Mapping[str, object], panel: Panel, decision: Decision
) -> None:
    environment = store.call("environment", project_id=facts["project_id"])
    batch_id, project_id = str(facts["mutation_id"]), environment["project_id"]
    target = _Target(
        batch_id=batch_id,
        project_id=project_id,
        recipe_json=environment["recipe_json"],
        timezone=decision.timezone,
        maps_subscriptions=panel.maps_subscriptions,
        takes_ql=panel.takes_ql,
        moved_ids=moved_ids(store, project_id, panel),
    )
    task_set, trigger_set = hashlib.sha256(), hashlib.sha256()
    with Feeder() as feeder:
        chunks = _chunks(target, decision.beside(panel.rows_to_publish()), store.chunk_bytes)
        for tasks, triggers in chunks:
            feeder.submit(partial(_write_chunk, store, tasks, triggers))
            task_set.update(b"".join([task[-1] for task in tasks]))
            trigger_set.update(b"".join([trigger[-1] for trigger in triggers]))
    subscriptions = _new_subscriptions(store, target, panel)
    store.feed("adopt_subscriptions", subscriptions)
    store.call(
        "seal_adoption",
        publication_digest=publication_digest(facts, task_set.digest(), trigger_set.digest()),
        subscription_count=len(subscriptions),
        last_legacy_id=panel.last_id(),
        awaits_envs=panel.has_active_envs(),
        **facts,
    )


def _new_subscriptions(store: Store, target: _Target, panel: Panel) -> Chunk:
    stored = store.rows("subscriptions", project_id=target.project_id)
    known = {(row["id"], row["legacy_created_at"]) for row in stored}
    return [
        (subscription_id, each.birth, each.spec_json)
        for each in panel.mapped_subscriptions()
        if (subscription_id := target.moved_ids.get(each.id, each.id), each.birth) not in known
    ]


def _chunks(
    target: _Target,
    decided_rows: Iterable[tuple[Crontab, DecidedRow]],
    chunk_bytes: int,
) -> Iterator[tuple[Chunk, Chunk]]:
    """Arguments for adopt_task and adopt_trigger. Each ends with its content digest."""
    batch_id, project_id, recipe_json, timezone, maps_subscriptions, takes_ql, moved = target
    tasks: Chunk = []
    triggers: Chunk = []
    size = 0
    for ordinal, (row, decided) in enumerate(decided_rows, 1):
        if decided.disposition == SKIP:
            continue
        name, row_class, _, schedules, candidate = classify(
            row, timezone, maps_subscriptions, takes_ql
        )
        if candidate is None or row_class != decided.row_class:
            raise Refusal("decision_forbidden", row=row.id)

        task_id, spec_json = legacy_task_id(row.id), candidate.spec.to_json()
        enabled, labels_json = candidate.enabled, candidate.labels_json
        tasks.append(
            (
                ordinal,
                row.id,
                row.birth(),
                bytes.fromhex(decided.source_digest),
                decided.disposition,
                moved.get(row.sub_id, row.sub_id) or None,
                name,
                enabled,
                labels_json,
                spec_json,
                revision_mutation_id(batch_id, ordinal, 0),
                task_digest(
                    project_id, task_id, name, enabled, labels_json, spec_json, recipe_json
                ),
            )
        )
        size += len(spec_json) + len(labels_json)
        for number, trigger_json in enumerate(map(_trigger_json, schedules), 1):
            mutation_id = revision_mutation_id(batch_id, ordinal, number)
            digest = trigger_digest(project_id, task_id, number, 1, True, trigger_json)
            triggers.append((ordinal, number, trigger_json, mutation_id, digest))
            size += len(trigger_json)

        if size >= chunk_bytes:
            yield tasks, triggers
            tasks, triggers, size = [], [], 0
    yield tasks, triggers


def _write_chunk(store: Store, tasks: Chunk, triggers: Chunk) -> None:
    try:
        store.feed("adopt_tasks", tasks)
    except Refusal as refusal:
        if isinstance(position := refusal.details.get("position"), int):
            refusal.details["at_row"] = tasks[position][1]  # the row's id in the panel
        raise
    store.feed("adopt_triggers", triggers)
