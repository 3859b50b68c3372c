"""One heap for all the threads of a node."""

import ctypes

_M_ARENA_MAX = -8  # from glibc's malloc.h


def share_one_heap() -> None:
    """Call it before a thread starts.

    glibc gives each thread a heap of its own, which stays as large as that thread's largest
    request. Python's threads take turns, so they gain nothing by it. musl has one heap anyway.
    """
    if set_option := getattr(ctypes.CDLL(None), "mallopt", None):
        set_option(_M_ARENA_MAX, 1)
