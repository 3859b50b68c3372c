"""What the kernel holds a sandbox to. Each layer that the machine offers is used."""

import ctypes
import os
import struct
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.linux import checked, libc
from cronledger.runtime.sandbox import landlock, truncation, view
from cronledger.runtime.sandbox.areas import Access, Area, Reach, installations
from cronledger.runtime.sandbox.users import USER_IDS

USER_NAME = "sandbox"

_NO_NEW_PRIVILEGES, _CAPABILITIES_V3, _CAP_DAC_OVERRIDE = 38, 0x20080522, 1 << 1
_NOT_STARTED = 126


class Layers(NamedTuple):
    landlock: int  # its version, or 0
    view: bool
    own_user: bool

    @property
    def blocks_sockets(self) -> bool:
        """Whether a script is kept from connecting to a Unix socket as the node's user."""
        return self.view or self.own_user or self.landlock >= landlock.SOCKETS_SINCE


@dataclass(frozen=True)
class Fence:
    layers: Layers
    reach: Reach
    tmp: Area
    home: str
    user_id: int | None  # with layers.own_user

    def popen_options(self, folder: Path | str) -> dict[str, Any]:
        """The process enters its folder only once it is shut in, since that may be a link."""
        return {"preexec_fn": partial(self._enter_or_end, folder), "cwd": "/"}

    def _enter_or_end(self, folder: Path | str) -> None:
        """Between fork and exec. Popen would pass on no word of an exception."""
        try:
            self._enter()
            os.chdir(folder)
        except OSError as error:
            os.write(2, os.fsencode(f"cronledger: the sandbox could not be set up: {error}\n"))
            os._exit(_NOT_STARTED)

    def _enter(self) -> None:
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
        _drop_privileges(self.user_id)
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


def _drop_privileges(user_id: int | None) -> None:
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


@cache
def available_layers() -> Layers:
    """Each is tried, since a container may refuse what its kernel has."""

    def try_landlock() -> None:
        _drop_privileges(None)
        landlock.restrict(landlock.version(), ())

    def try_view() -> None:
        view.leave_shared_mounts()
        device = Area("/dev/null", Access.USE)
        view.enter([(device, device.open())], (), {})

    return Layers(
        landlock=landlock.version() if _works(try_landlock) else 0,
        view=_works(try_view),
        own_user=os.geteuid() == 0 and _works(partial(_drop_privileges, USER_IDS[-1])),
    )


def _works(attempt: Callable[[], None]) -> bool:
    def attempt_and_end() -> None:
        with suppress(OSError):
            attempt()
            os._exit(0)
        os._exit(1)

    return (
        subprocess.run(["never-started"], preexec_fn=attempt_and_end, check=False).returncode == 0
    )


def layers_for(folders: Iterable[str], *, store_is_on_a_socket: bool) -> Layers:
    """For a sandbox that is to work in these folders. It is refused where too little holds."""
    layers, cause = available_layers(), Phrase("no_landlock_and_no_root")
    if layers.own_user and (closed := _closed_to_others(folders, has_view=layers.view)):
        layers, cause = layers._replace(own_user=False), Phrase("no_way_through", path=closed)
    require_enough(layers, cause, store_is_on_a_socket=store_is_on_a_socket)
    return layers


def require_enough(layers: Layers, cause: Phrase, *, store_is_on_a_socket: bool) -> None:
    if not (layers.landlock or layers.own_user):
        raise Refusal("sandbox_unavailable", cause=cause)
    if store_is_on_a_socket and not layers.blocks_sockets:
        raise Refusal("sandbox_unavailable", cause=Phrase("store_socket_is_open"))


def _closed_to_others(folders: Iterable[str], *, has_view: bool) -> Path | None:
    """The first folder that another user id would have to enter, and cannot."""
    needed = list(map(Path, installations()))
    if not has_view:
        needed = [way for each in (*needed, *map(Path, folders)) for way in (*each.parents, each)]
    return next((each for each in needed if each.exists() and not each.stat().st_mode & 1), None)
