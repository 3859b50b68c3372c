"""Stream candidates into an open batch, a bounded chunk at a time."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache

from cronledger.legacy.classify import Assessment
from cronledger.legacy.panel import Crontab
from cronledger.model.refusal import Refusal
from cronledger.model.revisions import (
    NO_ENVIRONMENT,
    legacy_task_id,
    publication_digest,
    revision_mutation_id,
    task_digest,
    trigger_digest,
)
from cronledger.model.specs import TriggerSpec
from cronledger.review.dispositions import DecidedRow
from cronledger.store.base import Store

_CHUNK_BYTES = 256 * 1024
# A large panel repeats a few schedules many times.
_trigger_json = lru_cache(maxsize=4096)(TriggerSpec.to_json)


class BatchWriter:
    def __init__(self, store: Store, facts: Mapping[str, object]) -> None:
        self._store = store
        self._facts = facts
        self._batch_id, self._project_id = str(facts["mutation_id"]), str(facts["project_id"])
        self._task_set, self._trigger_set = hashlib.sha256(), hashlib.sha256()
        self._tasks: list[tuple[object, ...]] = []
        self._triggers: list[tuple[object, ...]] = []
        self._pending_bytes = 0

    def add(self, ordinal: int, row: Crontab, decided: DecidedRow, assessment: Assessment) -> None:
        name, candidate = assessment.name, assessment.candidate
        assert candidate, "each adoptable class has one"
        task_id, spec_json = legacy_task_id(row.id), candidate.spec.to_json()
        labels_json, enabled = candidate.labels_json, candidate.enabled
        content = task_digest(
            self._project_id, task_id, name, enabled, labels_json, spec_json, NO_ENVIRONMENT
        )
        self._task_set.update(content)
        origin = (ordinal, row.id, row.birth(), bytes.fromhex(decided.source_digest))
        revision = (name, labels_json, enabled, spec_json)
        mutation_id = revision_mutation_id(self._batch_id, ordinal, 0)
        self._tasks.append((*origin, decided.disposition, *revision, mutation_id, content))
        self._pending_bytes += len(spec_json) + len(labels_json)

        for number, trigger in enumerate(assessment.triggers, 1):
            spec_json = _trigger_json(trigger)
            content = trigger_digest(self._project_id, task_id, number, 1, True, spec_json)
            self._trigger_set.update(content)
            mutation_id = revision_mutation_id(self._batch_id, ordinal, number)
            self._triggers.append((ordinal, number, spec_json, mutation_id, content))
            self._pending_bytes += len(spec_json)
        if self._pending_bytes >= _CHUNK_BYTES:
            self._flush()

    def seal(self) -> None:
        self._flush()
        sets = (self._task_set.digest(), self._trigger_set.digest())
        publication = publication_digest(self._facts, *sets)
        self._store.call("seal_adoption", publication_digest=publication, **self._facts)

    def _flush(self) -> None:
        try:
            self._store.feed("adopt_tasks", self._tasks)
        except Refusal as refusal:
            if isinstance(position := refusal.details.get("position"), int):
                refusal.details["at_row"] = self._tasks[position][1]
            raise
        self._store.feed("adopt_triggers", self._triggers)
        self._tasks, self._triggers, self._pending_bytes = [], [], 0
