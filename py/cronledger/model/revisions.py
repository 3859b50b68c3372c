"""The ids and digests of revisions and batches, as docs/formats.md defines them."""

from collections.abc import Mapping
from hashlib import sha256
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


# The next three run for every row, so they spell out what digest() would join.


def revision_mutation_id(batch_id: str, ordinal: int, index: int) -> bytes:
    """Index 0 is the row's task, and n its n-th trigger."""
    text = f"cronledger/revision-mutation@v1\n{batch_id}\n{ordinal}\n{index}"
    return as_uuid(sha256(text.encode()).digest())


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
    return sha256(
        f"cronledger/task@v1\n{project_id}\n{task_id}\n{name}\n{state}\n"
        f"{labels_json}\n{spec_json}\n{recipe_json}".encode()
    ).digest()


def trigger_digest(
    project_id: str,
    task_id: str,
    trigger_no: int,
    task_revision: int,
    enabled: bool,
    spec_json: str,
) -> bytes:
    state = "true" if enabled else "false"
    return sha256(
        f"cronledger/trigger@v1\n{project_id}\n{task_id}:cron:{trigger_no}\n{task_revision}\n"
        f"{state}\n{spec_json}".encode()
    ).digest()


def publication_digest(ledger: Mapping[str, object], task_set: bytes, trigger_set: bytes) -> bytes:
    """Binds a ledger row to what it created. A set is the SHA-256 of its digests, in order."""
    facts = [ledger[key] for key in _PUBLICATION_IDS + _PUBLICATION_DIGESTS + _PUBLICATION_COUNTS]
    lines = (f.hex() if isinstance(f, bytes) else str(f) for f in [*facts, task_set, trigger_set])
    return digest("publication", *lines)
