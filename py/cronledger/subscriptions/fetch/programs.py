"""Running git and grep for a pull: never for too long, and never with too much."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

from cronledger.model.errors.refusal import Refusal

MAX_FILES, MAX_BYTES = 20_000, 512 * 1024 * 1024
_LIMITED = 'ulimit -f "$1" && { [ -z "$2" ] || ulimit -v "$2"; } && shift 2 && exec "$@"'
_ERROR_BYTES = 4096
# What the server says of its own disk begins with "remote:".
_NO_ROOM = re.compile(r"(?m)^(?!remote:).*(No space left|Out of diskspace|Disk quota exceeded)")


class Ended(NamedTuple):
    status: int
    output: IO[bytes]
    errors: str

    @property
    def wrote_too_much(self) -> bool:
        return self.status == -signal.SIGXFSZ or f"signal {signal.SIGXFSZ:d}" in self.errors


@dataclass
class Programs:
    seconds: float  # for all of them together
    scratch: Path | None = None  # a folder with room
    watch: Callable[[list[int]], None] = lambda _: None  # is told which process groups live
    look_in: Callable[[], None] = lambda: None  # about once a second; it may raise a refusal

    def __post_init__(self) -> None:
        self._deadline = time.monotonic() + self.seconds

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def check_time(self) -> None:
        if self.seconds_left <= 0:
            raise Refusal("pull_timed_out", seconds=self.seconds)
        self.look_in()

    @contextmanager
    def run(
        self,
        words: Sequence[str | Path],
        *,
        given: bytes = b"",
        variables: Mapping[str, str] = {},
        most_bytes: int = MAX_BYTES,
        most_memory: int | None = None,
        seconds: float | None = None,
    ) -> Iterator[Ended]:
        """No file that it writes grows past `most_bytes`. After `seconds`, TimeoutExpired."""
        if not shutil.which(words[0]):
            raise Refusal("pull_needs_a_program", program=words[0])
        limits = [str(most_bytes // 512), str(most_memory // 1024) if most_memory else ""]
        inherited = {name: text for name, text in os.environ.items() if not _is_withheld(name)}
        with ExitStack() as stack:
            source, output, errors = (
                stack.enter_context(tempfile.TemporaryFile(dir=self.scratch)) for _ in range(3)
            )
            source.write(given)
            source.seek(0)
            # Room is set aside, or on a full disk the program could not say that it is full.
            os.pwrite(errors.fileno(), bytes(_ERROR_BYTES), 0)
            process = subprocess.Popen(
                ["sh", "-c", _LIMITED, "sh", *limits, *words],
                stdin=source,
                stdout=output,
                stderr=errors,
                env=inherited | dict(variables),
                start_new_session=True,  # with no terminal, nothing can ask for a password
            )
            status = self._wait(process, seconds)
            output.seek(0)
            end = os.lseek(errors.fileno(), 0, os.SEEK_CUR)
            size = min(end, _ERROR_BYTES)
            said = os.pread(errors.fileno(), size, end - size).decode(errors="replace")
            # Not every complaint has its cause, and some file systems set nothing aside.
            may_lack_room = status > 1 and (not said or re.search("write|create", said))
            if (status and _NO_ROOM.search(said)) or (may_lack_room and _is_full(errors.fileno())):
                raise Refusal("disk_full")
            yield Ended(status, output, said)

    def sync_disk(self, path: Path) -> None:
        """Flushes the disk in one call, where a sync of each file would take seconds."""
        with self.run(["sync", "-f", path]) as ended:
            if ended.status:
                raise Refusal("io_failed", cause=ended.errors.strip())

    def _wait(self, process: subprocess.Popen[bytes], seconds: float | None) -> int:
        give_up_at = time.monotonic() + (seconds or self.seconds)
        self.watch([process.pid])
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    return process.wait(min(1, max(self.seconds_left, 0)))
                self.check_time()
                if seconds and time.monotonic() >= give_up_at:
                    raise subprocess.TimeoutExpired("", seconds)
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            self.watch([])


def _is_full(descriptor: int) -> bool:
    disk = os.fstatvfs(descriptor)
    return disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < 2**20


def _is_withheld(name: str) -> bool:
    """Ours, and those that would point git at the caller's own repository."""
    elsewhere = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
    return name.startswith(("CRONLEDGER_", "PG", "VAULT_")) or name in elsewhere
