"""Recompute every digest and count that the store holds."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from cronledger.model.progress import Progress, unwatched
from cronledger.model.revisions import (
    publication_digest,
    revision_mutation_id,
    task_digest,
    trigger_digest,
)
from cronledger.store.base import Row, Store
from cronledger.store.readiness import require_migrated, schema_changes

FAULTS_KEPT = 100
_TASK_CONTENT = ("name", "enabled", "labels_json", "spec_json", "recipe_json")
_TRIGGER_CONTENT = ("trigger_no", "task_revision", "enabled", "spec_json")


@dataclass
class Verification:
    batches: int = 0
    tasks: int = 0
    triggers: int = 0
    fault_count: int = 0
    faults: list[dict[str, str]] = field(default_factory=list)

    def report(self, fault: str, item: str) -> None:
        self.fault_count += 1
        if self.fault_count <= FAULTS_KEPT:
            self.faults.append({"fault": fault, "item": item})


def verify(store: Store, progress: Progress = unwatched) -> Verification:
    result = Verification()
    with store.snapshot():
        require_migrated(store)
        changes = schema_changes(store)
        for change in changes:
            result.report("schema_changed", change)
        if any(change.startswith(("table", "view")) for change in changes):
            return result  # the queries below would not mean what they say
        for found in store.rows("faults"):
            result.report(found["fault"], found["item"])
        for ledger in list(store.rows("sealed_adoptions")):
            if not store.is_server:  # whose list of faults already covers the digests
                _verify_adoption(store, ledger, result, progress)
            result.batches += 1
            result.tasks += ledger["task_count"]
            result.triggers += ledger["trigger_count"]
    return result


def _verify_adoption(store: Store, ledger: Row, result: Verification, progress: Progress) -> None:
    batch_id, sets = ledger["mutation_id"], []
    for kind, revisions in (("task", _tasks), ("trigger", _triggers)):
        contents = hashlib.sha256()
        for done, (revision, item, index, content) in enumerate(revisions(store, ledger), 1):
            if content != revision["content_digest"]:
                result.report("content_digest_differs", item)
            derived = revision_mutation_id(batch_id, revision["row_ordinal"], index)
            if derived != revision["mutation_id"]:
                result.report("mutation_id_differs", item)
            contents.update(content)
            if done % 1000 == 0:
                progress(f"Verifying {kind}s", done, ledger[f"{kind}_count"])
        sets.append(contents.digest())
    if publication_digest(ledger, *sets) != ledger["publication_digest"]:
        result.report("publication_digest_differs", batch_id)


def _tasks(store: Store, ledger: Row) -> Iterator[tuple[Row, str, int, bytes]]:
    for task in store.rows("batch_tasks", audit_key=ledger["audit_key"]):
        fields = (task[key] for key in ("project_id", "task_id", *_TASK_CONTENT))
        yield task, task["task_id"], 0, task_digest(*fields)


def _triggers(store: Store, ledger: Row) -> Iterator[tuple[Row, str, int, bytes]]:
    for trigger in store.rows("batch_triggers", audit_key=ledger["audit_key"]):
        fields = (trigger[key] for key in ("project_id", "task_id", *_TRIGGER_CONTENT))
        number = trigger["trigger_no"]
        yield trigger, f"{trigger['task_id']}:cron:{number}", number, trigger_digest(*fields)
