"""What the kernel holds a sandbox to. Each layer that the machine offers is used."""

import ctypes
import os
import struct
from contextlib import suppress
from typing import NamedTuple

from cronledger.runtime.linux import checked, libc
from cronledger.runtime.sandbox import landlock, truncation, view
from cronledger.runtime.sandbox.areas import Access, Area, Reach

USER_NAME = "sandbox"

_NO_NEW_PRIVILEGES, _CAPABILITIES_V3, _CAP_DAC_OVERRIDE = 38, 0x20080522, 1 << 1


class Layers(NamedTuple):
    landlock: int  # its version, or 0
    view: bool
    own_user: bool

    @property
    def blocks_sockets(self) -> bool:
        """Whether a script is kept from connecting to a Unix socket as the node's user."""
        return self.view or self.own_user or self.landlock >= landlock.SOCKETS_SINCE


class Fence(NamedTuple):
    layers: Layers
    reach: Reach
    tmp: Area
    home: str
    user_id: int | None  # with layers.own_user

    def enter(self) -> None:
        """Shuts this process in for good. It must have only one thread."""
        if self.layers.view:
            view.leave_shared_mounts()
        opened = [(area, area.open()) for area in self.reach.areas]
        if self.layers.view:
            opened += [
                (area._replace(path=area.also_at), each) for area, each in opened if area.also_at
            ]
            if all(area.path != "/tmp" for area in self.reach.areas):
                opened.append((self.tmp._replace(path="/tmp"), self.tmp.open()))
            is_held = self.layers.own_user and bool(self.layers.landlock)
            view.enter(opened, self.reach.links, self._user_files(), is_held=is_held)
            opened = [(area, each) for area, each in opened if area.access is not Access.READ]
            more = [Area("/"), Area("/dev/shm", Access.WRITE)]
        else:
            more = [Area("/proc"), Area("/etc/passwd"), Area("/etc/group")]
            if self.layers.own_user:  # Python's multiprocessing needs it
                more.append(Area("/dev/shm", Access.WRITE))
        for area in more:
            with suppress(OSError):
                opened.append((area, area.open()))
        drop_privileges(self.user_id)
        if self.layers.landlock:
            landlock.restrict(self.layers.landlock, ((each, area.access) for area, each in opened))
            if self.layers.landlock < landlock.TRUNCATION_SINCE and not self.layers.own_user:
                truncation.forbid()

    def _user_files(self) -> dict[str, str]:
        user, group = self.user_id or os.geteuid(), self.user_id or os.getegid()
        return {
            "/etc/passwd": f"{USER_NAME}:x:{user}:{group}::{self.home}:/bin/sh\n",
            "/etc/group": f"{USER_NAME}:x:{group}:\n",
        }


def drop_privileges(user_id: int | None) -> None:
    if user_id:
        os.setgroups([])
        os.setresgid(user_id, user_id, user_id)
        os.setresuid(user_id, user_id, user_id)
    # Root stays root only under Landlock, and to get through folders that are closed to others.
    header = ctypes.create_string_buffer(struct.pack("=Ii", _CAPABILITIES_V3, 0))
    held = ctypes.create_string_buffer(24)
    checked(libc.capget(header, held))
    kept = struct.unpack_from("=I", held)[0] & _CAP_DAC_OVERRIDE if os.geteuid() == 0 else 0
    checked(libc.capset(header, struct.pack("=6I", kept, kept, 0, 0, 0, 0)))
    checked(libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0))))
