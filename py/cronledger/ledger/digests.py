"""How the covered rows become a checkpoint's digest, one window of events at a time."""

import hmac
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from cronledger.keys.checkpoint_key import CheckpointKey
from cronledger.store.base import Row, Store

COVERAGE = 1  # the greatest `since` in covered_rows
LOWEST_KEY = -(2**63)  # so that no row can be put before the first checkpoint's span
_SEALED = """key_id checkpoint_no audit_key made_at_ms coverage spans_json gaps_json
    former_names_json earlier_digest rows_digest""".split()

Span = Sequence[int]  # the first audit key and the last
Sums = dict[tuple[int, str], str]  # for an event and a table, the keyed sum of its rows there


class RowReader(NamedTuple):
    store: Store
    key: CheckpointKey
    coverage: int = COVERAGE
    renamed_at_key: int | None = None  # of the `db copy` that has renamed the users since

    def windows(self, spans: Iterable[Span]) -> Iterator[Span]:
        for first_key, last_key in spans:
            while first_key <= last_key:
                span = {"first_key": first_key, "last_key": last_key}
                end = self.store.call("end_of_window", **self.key.shown, **span)["last_key"]
                yield first_key, end
                first_key = end + 1

    def sums(self, window: Span) -> Sums:
        """Adds up the rows' keyed hashes, so that a batch of any size is read in any order."""
        sums = defaultdict[tuple[int, str], int](int)
        for row in self.store.rows(
            "hashed_rows",
            **self.key.shown,
            first_key=window[0],
            last_key=window[1],
            coverage=self.coverage,
            renamed_at_key=self.renamed_at_key,
        ):
            keyed = hmac.digest(self.key.for_rows, row["hash"], "sha256")
            sums[row["audit_key"], row["source"]] += int.from_bytes(keyed)
        return {place: f"{sums[place] % 2**256:064x}" for place in sorted(sums)}


def rows_digest(key: CheckpointKey, windows: Iterable[Sums]) -> str:
    digest = hmac.new(key.for_rows, b"sums\n", "sha256")
    for sums in windows:
        digest.update("".join(sums.values()).encode())  # each hash has its event and table in it
    return digest.hexdigest()


def checkpoint_digest(key: CheckpointKey, checkpoint: Row) -> str:
    sealed = [bool(checkpoint["accepts_loss"]), *(checkpoint[name] for name in _SEALED)]
    return hmac.digest(key.for_checkpoints, json.dumps(sealed).encode(), "sha256").hex()


def marks_of(sums: Sums) -> list[str]:
    return [f"{audit_key} {table} {summed[:8]}" for (audit_key, table), summed in sums.items()]
