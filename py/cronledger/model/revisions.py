"""The ids and digests of revisions and batches, as docs/formats.md defines them."""

from collections.abc import Mapping
from uuid import UUID

from cronledger.model.canonical import digest

_UUID_FREE_BITS = 0xFFFFFFFF_FFFF_0FFF_3FFF_FFFFFFFFFFFF
_UUID_V4_BITS = 0x00000000_0000_4000_8000_000000000000
_PUBLICATION_IDS = ("mutation_id", "decision_id", "project_id", "profile")
_PUBLICATION_DIGESTS = (
    "plan_digest",
    "inventory_digest",
    "decision_set_digest",
    "receipt_digest",
    "authorization_file_digest",
)
_PUBLICATION_COUNTS = ("row_count", "task_count", "trigger_count", "skipped_count")


def legacy_task_id(legacy_id: int | str) -> str:
    return f"legacy-cron:{legacy_id}"


def as_uuid(hashed: bytes) -> bytes:
    """The first half of a digest, with the version and variant bits of a UUIDv4."""
    return (int.from_bytes(hashed[:16]) & _UUID_FREE_BITS | _UUID_V4_BITS).to_bytes(16)


def derived_id(name: str, *lines: str) -> str:
    return str(UUID(bytes=as_uuid(digest(name, *lines))))


def revision_mutation_id(batch_id: str, ordinal: int, index: int) -> bytes:
    """Index 0 is the row's task, and n its n-th trigger."""
    return as_uuid(digest("revision-mutation", batch_id, str(ordinal), str(index)))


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
    return digest("trigger", project_id, trigger_id, str(task_revision), state, spec_json)


def publication_digest(ledger: Mapping[str, object], task_set: bytes, trigger_set: bytes) -> bytes:
    """Binds a ledger row to what it created. A set is the SHA-256 of its digests, in order."""
    facts = [ledger[key] for key in _PUBLICATION_IDS + _PUBLICATION_DIGESTS + _PUBLICATION_COUNTS]
    lines = (f.hex() if isinstance(f, bytes) else str(f) for f in [*facts, task_set, trigger_set])
    return digest("publication", *lines)
