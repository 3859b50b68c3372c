"""The processes of one run: started together, and stopped as whole process groups."""

import errno
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from typing import IO, Any, NamedTuple, NoReturn

from cronledger.runtime.commands import CannotStart, Command, Environment
from cronledger.runtime.copier import Copiers

GRACE_SECONDS = 10.0
TIMED_OUT_STATUS = 124  # as timeout(1) has it


class Ending(NamedTuple):
    state: str
    reason: str | None = None
    exit_code: int | None = None


class Job:
    def __init__(
        self, commands: list[Command], output: IO[bytes], timeout_ms: int | None, **options: Any
    ) -> None:
        """The options are Popen's. They must put each process at the head of a group."""
        self._output, self._copiers = output, Copiers()
        self._processes: list[subprocess.Popen[bytes]] = []
        # Accounts that run side by side are logged one after the other.
        self._parts: list[IO[bytes]] = []
        self._deadline = time.monotonic() + timeout_ms / 1000 if timeout_ms else None
        self._stopped_as: Ending | None = None
        try:
            for command in commands:
                if len(commands) > 1:
                    self._parts.append(tempfile.TemporaryFile())  # noqa: SIM115
                self._start(command, options)
        except OSError as error:
            self._signal(signal.SIGKILL)
            self._collect()
            raise cannot_start(error, commands[0]) from None

    def _start(self, command: Command, options: dict[str, Any]) -> None:
        words = [word.encode(errors="surrogateescape") for word in command.words]
        settings = {"cwd": command.folder, "env": command.environment, **options}
        with ExitStack() as pipes:
            if file := self._parts[-1] if self._parts else options.get("stdout"):
                pipe = pipes.enter_context(self._copiers.pipe_into(file, options.get("user")))
                settings |= {"stdout": pipe, "stderr": pipe}
            self._processes.append(subprocess.Popen(words, **settings))

    @property
    def seconds_left(self) -> float | None:
        return self._deadline and max(0.0, self._deadline - time.monotonic())

    def stop(self, ending: Ending, grace: float = GRACE_SECONDS) -> None:
        if not self._stopped_as:
            self._stopped_as, self._deadline = ending, time.monotonic() + grace
            self._signal(signal.SIGTERM)

    def poll(self) -> Ending | None:
        running = None in [process.poll() for process in self._processes]
        # After a stop, what they started has the same grace.
        if running or (self._stopped_as and self._deadline and self._signal(0)):
            if self.seconds_left == 0 and self._stopped_as:
                self._signal(signal.SIGKILL)
                self._deadline = None
            elif self.seconds_left == 0:
                self.stop(Ending("timed_out"))
            return None
        # The first that failed. Death by a signal is counted as a shell counts it.
        code = next(filter(None, self._collect()), 0)
        ending = self._stopped_as or Ending("failed" if code else "succeeded")
        return ending._replace(exit_code=code if code >= 0 else 128 - code)

    def _signal(self, number: int) -> bool:
        """Whether any group still has a process."""
        reached = False
        for process in self._processes:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, number)
                reached = True
        return reached

    def _collect(self) -> list[int]:
        codes = [process.wait() for process in self._processes]
        self._copiers.drain()
        while self._parts:
            # A full disk must not lose the result.
            with self._parts.pop(0) as part, suppress(OSError):
                part.seek(0)
                shutil.copyfileobj(part, self._output)
        return codes


def cannot_start(error: OSError, command: Command) -> CannotStart:
    if error.errno == errno.E2BIG:
        return CannotStart("environment_too_large", "the environment is too large to start with")
    if error.errno == errno.ENOENT:
        return CannotStart(
            "program_missing", f"{command.words[0]} is not installed, or not on PATH"
        )
    return CannotStart("start_failed", f"{command.words[0]} could not be started: {error.strerror}")


def become(words: list[str], environment: Environment) -> NoReturn:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execvpe(words[0], words, environment)
