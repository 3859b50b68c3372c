"""Caching a connection's last answers, for as long as nothing is written to the store."""

from collections.abc import Callable, Hashable

from cronledger.store.base import Store

MOST_BYTES = 2 * 1024 * 1024
_MOST_ANSWERS = 8


def kept_answer(store: Store, question: Hashable, build: Callable[[], bytes]) -> bytes:
    """Returns what `build` returned last time, if the question and the store are the same.

    What `build` returns must depend only on the store's rows and the question, and never on the
    clock. The caller has asked the policy, and the question names whoever asks.
    """
    # The stamp is taken first, so a write that comes during the building outdates the answer.
    stamp, kept = store.call("data_stamp")["stamp"], store.kept_answers
    if stamp != store.kept_at:
        kept.clear()
        store.kept_at = stamp
    answer = kept[question] = kept.pop(question, b"") or build()
    while len(kept) > _MOST_ANSWERS or sum(map(len, kept.values())) > MOST_BYTES:
        del kept[next(iter(kept))]
    return answer
