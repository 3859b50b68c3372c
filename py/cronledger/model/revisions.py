"""The ids and digests of revisions and batches, as docs/formats.md defines them."""

from collections.abc import Mapping

from cronledger.model.canonical import canonical_json, digest

NO_ENVIRONMENT = canonical_json({"secretRef": None})

_PUBLICATION_IDS = ("mutation_id", "decision_id", "project_id", "profile")
_PUBLICATION_DIGESTS = (
    "plan_digest",
    "inventory_digest",
    "decision_set_digest",
    "receipt_digest",
    "authorization_file_digest",
)
_PUBLICATION_COUNTS = ("row_count", "task_count", "trigger_count", "skipped_count")


def legacy_task_id(legacy_id: int) -> str:
    return f"legacy-cron:{legacy_id}"


def derived_uuid(name: str, *lines: str) -> bytes:
    """The first half of a digest, with the version and variant bits of a UUIDv4."""
    uuid = bytearray(digest(name, *lines)[:16])
    uuid[6] = uuid[6] & 0x0F | 0x40
    uuid[8] = uuid[8] & 0x3F | 0x80
    return bytes(uuid)


def revision_mutation_id(batch_id: str, ordinal: int, index: int) -> bytes:
    """Index 0 is the row's task, and n its n-th trigger."""
    return derived_uuid("revision-mutation", batch_id, f"{ordinal}", f"{index}")


def task_digest(
    project_id: str,
    task_id: str,
    name: str,
    enabled: bool,
    labels_json: str,
    spec_json: str,
    recipe_json: str,
) -> bytes:
    state = "true" if enabled else "false"
    return digest("task", project_id, task_id, name, state, labels_json, spec_json, recipe_json)


def trigger_digest(
    project_id: str,
    task_id: str,
    trigger_no: int,
    task_revision: int,
    enabled: bool,
    spec_json: str,
) -> bytes:
    state = "true" if enabled else "false"
    trigger_id = f"{task_id}:cron:{trigger_no}"
    return digest("trigger", project_id, trigger_id, f"{task_revision}", state, spec_json)


def publication_digest(ledger: Mapping[str, object], task_set: bytes, trigger_set: bytes) -> bytes:
    """Binds a ledger row to what it created. A set is the SHA-256 of its digests, in order."""
    facts = [ledger[key] for key in _PUBLICATION_IDS + _PUBLICATION_DIGESTS + _PUBLICATION_COUNTS]
    lines = (f.hex() if isinstance(f, bytes) else str(f) for f in [*facts, task_set, trigger_set])
    return digest("publication", *lines)
