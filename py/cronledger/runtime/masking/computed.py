"""The values that config.sh and the hooks compute, as in `export TOKEN=$(cat file)`."""

import re
import threading
from collections.abc import Iterable, Mapping

from cronledger.runtime.launch.outputs import HOOKED, Output
from cronledger.runtime.masking.secret_texts import Value

_COMPUTES = re.compile(r"(?m)^[^#\n]*(?:\$\(|`|(?<![\w./-])(?:source|read|eval|\.)[ \t])")
_OF_THE_SHELL = re.compile(r"(?:TASK|file|dir)_\w+|\w*PATH|NODE_OPTIONS|(?:OLD)?PWD|SHLVL|_")


def computes(hooks: Iterable[str | None]) -> bool:
    return any(_COMPUTES.search(text or "") for text in hooks)


class ComputedValues:
    """Reads the variables that the launcher writes out before the script prints anything."""

    def __init__(self, known: Mapping[str, str]) -> None:
        self.output, self._known = Output(HOOKED), known
        self._lock, self._size = threading.Lock(), 0
        self._last: list[Value] | None = None  # once it is closed

    def news(self) -> list[Value]:
        with self._lock:
            if self._last is None:
                return self._read()
            last, self._last = self._last, []
            return last

    def close(self) -> None:
        with self._lock:
            self._last = self._read()
            self.output.close()

    def _read(self) -> list[Value]:
        if (size := self.output.size) == self._size:
            return []
        self._size, entries = size, (each.partition("=") for each in self.output.entries())
        return [
            Value(name, text)
            for name, _, text in entries
            if self._known.get(name) != text and not _OF_THE_SHELL.fullmatch(name)
        ]
