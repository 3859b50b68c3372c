"""The processes of one run, which are stopped as a whole."""

import errno
import os
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, Protocol

from cronledger.model.hooks import as_bytes
from cronledger.runtime.launch.commands import CannotStart
from cronledger.runtime.launch.descriptors import copy_above_scripts_own
from cronledger.runtime.launch.process import AFTER_MARK, Launch
from cronledger.runtime.launch.process_tree import ProcessTree
from cronledger.runtime.linux import create_memory_file

Environment = dict[bytes, bytes]

GRACE_SECONDS = 10.0
TIMED_OUT_STATUS = 124  # as timeout(1) has it
_HOOKS_ALONE_SECONDS = 60


class Ending(NamedTuple):
    state: str
    reason: str | None = None
    exit_code: int | None = None


class Process(Protocol):
    pid: int

    def poll(self) -> int | None: ...


class Job:
    """A started process with its descendants. Only creating one may wait, for a disk."""

    def __init__(
        self, launch: Launch, start: Callable[..., Process] = subprocess.Popen, **options: Any
    ) -> None:
        """Starts the launch with Popen's options. The process must become the leader of a group."""
        self._launch, self._start_process, self._options = launch, start, options
        self._after_mark: int | None = None
        self._stopped_as: Ending | None = None
        self._timed_out_as: Ending | None = None  # while the hooks after it run
        self._starter: threading.Thread | None = None  # starts those hooks
        self._start(launch)

    def _start(self, launch: Launch) -> None:
        limit = launch.time_limit_ms
        try:
            with files_in_memory(launch) as files:
                self._process = self._start_process(
                    words_of(launch),
                    env=environment_of(launch, files | launch.outputs),
                    pass_fds=[*files.values(), *launch.outputs.values()],
                    **{"cwd": launch.folder, **self._options},
                )
                if limit and AFTER_MARK in files and "TASK_ENDED_WITH" not in launch.variables:
                    self._after_mark = files.pop(AFTER_MARK)  # so that it stays open
        except OSError as error:
            raise cannot_start(error, launch) from None
        self._tree = ProcessTree(self._process.pid)
        self._deadline = time.monotonic() + limit / 1000 if limit else None

    @property
    def group(self) -> int:
        return self._process.pid

    @property
    def seconds_to_next_look(self) -> float:
        if self._stopped_as or self._starter:  # no signal says when a whole group has gone
            return 0.05
        return 3600 if self._deadline is None else self._deadline - time.monotonic()

    def stop(self, ending: Ending, grace: float = GRACE_SECONDS) -> None:
        if not (self._stopped_as or self._starter):
            self._stopped_as, self._deadline = ending, time.monotonic() + grace
            self._tree.signal(signal.SIGTERM)

    def poll(self) -> Ending | None:
        if self._starter and self._starter.is_alive():
            return None
        self._starter, code = None, self._process.poll()
        if code is not None and code < 0:  # it was killed, and waits for its children no longer
            self.stop(Ending("failed"))
        # After a stop, what it started has the same grace.
        if code is None or (self._stopped_as and self._deadline and self._tree.is_alive()):
            if self._deadline is not None and time.monotonic() >= self._deadline:
                if self._stopped_as:
                    self._tree.signal(signal.SIGKILL)
                    self._deadline = None
                else:
                    self.stop(Ending("timed_out"))
            return None
        ending = self._stopped_as or Ending("failed" if code else "succeeded")
        # Death by a signal is counted as a shell counts it.
        ending = ending._replace(exit_code=code if code >= 0 else 128 - code)
        if self._owes_hooks_after() and ending.state == "timed_out":
            self._timed_out_as, self._stopped_as = ending, None
            self._starter = threading.Thread(target=self._start_hooks_after, daemon=True)
            self._starter.start()
            return None
        return self._timed_out_as or ending

    def _owes_hooks_after(self) -> bool:
        mark, self._after_mark = self._after_mark, None
        if mark is None:
            return False
        with open(mark, "rb") as file:
            return os.fstat(file.fileno()).st_size == 0

    def _start_hooks_after(self) -> None:
        """Starts the hooks after a timed-out script, since their shell was stopped with it."""
        with suppress(CannotStart):
            self._start(after_the_script(self._launch, TIMED_OUT_STATUS))


def after_the_script(launch: Launch, status: int) -> Launch:
    """Returns a launch of only config.sh and the hooks after a script with this exit status."""
    variables = launch.variables | {"TASK_ENDED_WITH": str(status)}
    return replace(launch, variables=variables, time_limit_ms=_HOOKS_ALONE_SECONDS * 1000)


@contextmanager
def files_in_memory(launch: Launch) -> Iterator[dict[str, int]]:
    """Yields the launch's files as descriptors. Each lasts while some process has it open."""
    files: dict[str, int] = {}
    try:
        for name, text in launch.files.items():
            with open(create_memory_file(name), "wb") as file:
                file.write(as_bytes(text))
                files[name] = copy_above_scripts_own(file)
        yield files
    finally:
        for descriptor in files.values():
            os.close(descriptor)


def environment_of(launch: Launch, files: dict[str, int]) -> Environment:
    paths = {name: f"/proc/self/fd/{descriptor}" for name, descriptor in files.items()}
    return {as_bytes(name): as_bytes(value) for name, value in (launch.variables | paths).items()}


def words_of(launch: Launch) -> list[bytes]:
    program, *others = launch.words
    return [as_bytes(word) for word in (_bash() if program == "bash" else program, *others)]


@cache
def _bash() -> str:
    """Finds bash on our own PATH, since an Env may replace the task's."""
    return shutil.which("bash") or "bash"


def cannot_start(error: OSError, launch: Launch) -> CannotStart:
    program = launch.words[0]
    if error.errno == errno.E2BIG:
        return CannotStart("environment_too_large", "the environment is too large to start with")
    if error.errno == errno.ENOENT:
        advice = ": run `cronledger deps install`" if program.startswith("ts-node") else ""
        return CannotStart("program_missing", f"{program} is not installed, or not on PATH{advice}")
    return CannotStart("start_failed", f"{program} could not be started: {error.strerror}")
