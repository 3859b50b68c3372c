"""The secrets that make up one version of the Envs, and what the next version is built on."""

import json
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from cronledger.keys.secret_ref import SecretRef
from cronledger.model.env_delta import delta_bytes, is_delta, with_delta
from cronledger.model.environment import Bundle
from cronledger.model.errors.refusal import Refusal

# The rule chain_of_bases_is_short allows four deltas. With five ranks, 125 lie between two wholes.
_MOST_DELTAS, _HIGHEST_RANK = 4, 5
_SMALL_BYTES = 1536  # a version up to this size is always stored whole
_ABSENT = ("secret_file_missing", "vault_lacks_secret", "secret_not_authentic")


class Link(NamedTuple):
    ref: SecretRef  # of the secret that was read
    bundle: Bundle  # all of that version
    rank: int  # 0 if it is whole, and one more each time that deltas are merged into one


class Delta(NamedTuple):
    base: SecretRef
    plain: bytes


def read_chain(
    read: Callable[[SecretRef], bytes], ref: SecretRef, plain: bytes | None = None
) -> list[Link]:
    """Reads the versions from a whole one up to this one. The caller may give its content."""
    plain = plain or read(ref)
    if not is_delta(plain):
        return [Link(ref, _whole(plain).copy(), 0)]
    document = json.loads(plain)
    try:
        chain = read_chain(read, ref._replace(version=document["base"]))
    except Refusal as refusal:
        if refusal.code not in _ABSENT:
            raise
        # A copy is written before the base goes, so a reader that races a pruning finds either.
        try:
            return read_chain(read, ref.whole_copy)
        except Refusal as second:
            raise (refusal if second.code in _ABSENT else second) from None
    return [*chain, Link(ref, with_delta(chain[-1].bundle, document), document["rank"])]


@lru_cache(maxsize=1)
def _whole(plain: bytes) -> Bundle:
    """Parses a whole version once, since over a hundred others are built on it."""
    return Bundle.from_bytes(plain)


def next_delta(chain: list[Link], bundle: Bundle, whole_size: int) -> Delta | None:
    """The bundle that follows the chain's last. None if it is better stored whole.

    A full chain merges its last deltas of equal rank (Bentley and Saxe's binomial scheme). So each
    changed row is written about four times, and no reading takes more than five secrets.
    """
    if not chain or chain[0].ref.is_whole_copy or whole_size <= _SMALL_BYTES:
        return None
    base, rank = chain[-1], 1
    if len(chain) > _MOST_DELTAS:
        base = [link for link in chain if link.rank != chain[-1].rank][-1]
        rank = chain[-1].rank + 1
    if rank > _HIGHEST_RANK or base.bundle.salt != bundle.salt:
        return None
    plain = delta_bytes(base.bundle, bundle, base_version=base.ref.version, rank=rank)
    return Delta(base.ref, plain) if len(plain) < whole_size / 2 else None
