"""All the processes of a run, whatever group or session each has made for itself."""

import os
from contextlib import suppress
from typing import NamedTuple


class _Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int


class ProcessTree:
    """The processes in the group or session of a run's first process, and their descendants.

    `timeout`, and a shell with job control, put their child in a group of its own.
    """

    def __init__(self, leader: int) -> None:
        self._groups, self._sessions = {leader}, {leader}

    def signal(self, number: int) -> None:
        self._look()  # first, since a parent that has ended no longer leads to its children
        self._send(number)

    def is_alive(self) -> bool:
        return self._send(0) or self._look()

    def _send(self, number: int) -> bool:
        """Signals each group, and returns whether any is left.

        An empty group is forgotten, since its id may be used again.
        """
        for group in list(self._groups):
            try:
                os.killpg(group, number)
            except (ProcessLookupError, PermissionError):
                self._groups.discard(group)
        return bool(self._groups)

    def _look(self) -> bool:
        """Finds the tree's groups and sessions in /proc. Returns whether any process lives."""
        others, members = _living_processes(), set[int]()
        while found := [
            each
            for each in others
            if each.parent in members
            or each.group in self._groups
            or each.session in self._sessions
        ]:
            others.difference_update(found)
            members.update(each.pid for each in found)
            self._groups |= {each.group for each in found} - {os.getpgid(0)}
            self._sessions |= {each.session for each in found} - {os.getsid(0)}
        return bool(members) and self._send(0)


def _living_processes() -> set[_Process]:
    found = set()
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
            state, *ids = file.read(1024).rpartition(b")")[2].split()[:4]
            if state != b"Z":
                found.add(_Process(int(name), *map(int, ids)))
    return found
