"""A clock that can be stepped, for the processes that are started through its prefix."""

import shutil
import tempfile
from pathlib import Path

from tests.faults.tools import find_libfaketime

HOUR, DAY = 3600, 86400


class Clock:
    def __init__(self, stack):
        library = find_libfaketime()
        assert library, "libfaketime is missing: `make faults` installs it"
        folder = Path(tempfile.mkdtemp(prefix="cronledger-clock-"))
        stack.callback(shutil.rmtree, folder)
        folder.chmod(0o755)  # the server reads it as nobody
        self._file = folder / "offset"
        self.prefix = (
            "env",
            f"LD_PRELOAD={library}",
            f"FAKETIME_TIMESTAMP_FILE={self._file}",
            "FAKETIME_NO_CACHE=1",
            "FAKETIME_DONT_FAKE_MONOTONIC=1",
            "NO_FAKE_STAT=1",
        )
        self.set(0)

    def set(self, seconds_ahead):
        draft = self._file.with_name("draft")
        draft.write_text(f"{seconds_ahead:+d}\n")
        draft.chmod(0o644)
        draft.replace(self._file)
