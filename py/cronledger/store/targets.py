"""The target of an audit event: what its caller says that it is about."""

from collections.abc import Callable, Iterable

# A function is called only for a refusal, so it may take some work.
Target = str | Callable[[], str | None] | None

_MOST_BYTES = 255
_ROOM_FOR_A_COUNT = 12


def fitted(text: str, most_bytes: int = _MOST_BYTES) -> str:
    """Cuts a client's text to what the store accepts as a target."""
    return text.replace("\0", "").encode(errors="replace")[:most_bytes].decode(errors="ignore")


def named(things: Iterable[object]) -> str:
    """Joins as many names as fit, and counts the rest. The view task_events reads the commas."""
    names, room = list(map(str, things)), _MOST_BYTES - _ROOM_FOR_A_COUNT
    shown: list[str] = []
    for name in names:
        if shown and len(name.encode(errors="replace")) > room:
            return ", ".join([*shown, f"+{len(names) - len(shown)}"])
        shown.append(fitted(name, room))
        room -= len(shown[-1].encode()) + len(", ")
    return ", ".join(shown)
