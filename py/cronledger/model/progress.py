"""How long work reports to whoever is watching."""

from collections.abc import Callable

# The stage, the items done, and the items in all.
Progress = Callable[[str, int, int], None]


def unwatched(stage: str, done: int, total: int) -> None:
    """Ignores the progress, for a caller that shows none."""
