"""A store's checkpoints, as far as one home can vouch for them. No covered row is read here."""

from typing import NamedTuple

from cronledger.keys.checkpoint_key import CheckpointKey, read_key
from cronledger.keys.home import Home
from cronledger.keys.seen_checkpoints import Seen, last_seen
from cronledger.ledger.digests import checkpoint_digest
from cronledger.model.errors.refusal import Refusal
from cronledger.store.base import Row, Store


class Chain(NamedTuple):
    standings: dict[str, Row]  # by key, of every key that the store knows
    key: CheckpointKey | None  # the home's, if it is one of those
    genuine: list[Row]  # made with that key, oldest first
    forged: list[Row]  # after the last of those
    loss: Refusal | None  # of the key or the checkpoint that this home last saw

    def require_whole(self) -> None:
        """Refuses a chain that has lost its key or its newest checkpoint."""
        if self.loss:
            raise self.loss
        if self.standings and not self.key:
            raise Refusal("checkpoint_key_missing")


def read_chain(store: Store, home: Home) -> Chain:
    seen, key = last_seen(home, store), read_key(home)  # first, so that the store is no older
    standings = {row["key_id"]: row for row in store.rows("checkpoint_standings")}
    known_key = key if key and key.key_id in standings else None
    genuine: list[Row] = []
    forged: list[Row] = []
    if known_key:
        for checkpoint in store.rows("checkpoints", key_id=known_key.key_id):
            if checkpoint["digest"] == checkpoint_digest(known_key, checkpoint):
                genuine.append(checkpoint)
                forged.clear()
            else:
                forged.append(checkpoint)
    loss = None
    if seen and not any(_accounts_for(checkpoint, seen) for checkpoint in genuine):
        has_its_key = key and key.key_id == seen.key_id
        loss = Refusal(
            "checkpoint_lost" if has_its_key else "checkpoint_key_missing", **seen._asdict()
        )
    return Chain(standings, known_key, genuine, forged, loss)


def _accounts_for(checkpoint: Row, seen: Seen) -> bool:
    """Returns whether the checkpoint is the one last seen, or accepts that one's loss."""
    is_later = checkpoint["made_at_ms"] > seen.made_at_ms or checkpoint["key_id"] != seen.key_id
    return bool(checkpoint["digest"] == seen.digest or (checkpoint["accepts_loss"] and is_later))
