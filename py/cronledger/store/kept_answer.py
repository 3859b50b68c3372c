"""Caching a connection's last answer, for as long as nothing is written to the store."""

from collections.abc import Callable, Hashable

from cronledger.store.base import Store

MOST_BYTES = 2 * 1024 * 1024


def kept_answer(store: Store, question: Hashable, build: Callable[[], bytes]) -> bytes:
    """Returns what `build` returned last time, if the question and the store are the same.

    `build` must write nothing, and depend only on the store's rows and the question: never on the
    clock. The caller has asked the policy, and the question names whoever asks.
    """
    # The stamp is taken first, so a write that comes during the building outdates the answer.
    key = (store.call("data_stamp")["stamp"], question)
    if store.kept_answer and store.kept_answer[0] == key:
        return store.kept_answer[1]
    store.kept_answer = None
    answer = build()
    if len(answer) <= MOST_BYTES:
        store.kept_answer = key, answer
    return answer
