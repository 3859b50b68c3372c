"""Keeping a node's heap small."""

from cronledger.runtime.linux import libc

_M_ARENA_MAX = -8  # from glibc's malloc.h


def share_one_heap() -> None:
    """Makes all threads allocate from one heap. Call it before a thread starts.

    glibc gives each thread a heap of its own, which stays as large as that thread's largest
    request. Python's threads take turns, so they gain nothing by it. musl has one heap anyway.
    """
    if set_option := getattr(libc, "mallopt", None):
        set_option(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """Gives the heap's free pages back to the system. musl does that by itself."""
    if trim := getattr(libc, "malloc_trim", None):
        trim(0)
