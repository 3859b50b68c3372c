"""Starts a command as on another kind of machine: python machine.py WHAT... -- COMMAND...

no-landlock, no-namespaces    a seccomp filter refuses those calls, as a container's does
open=PATH                     every folder above PATH is open to other users, for this process
"""

import ctypes
import errno
import os
import platform
import struct
import sys
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)
UNSHARE = {"x86_64": 272, "aarch64": 97}
NEW_MOUNTS, BIND_ALL, PRIVATE_ALL = 0x20000, 0x5000, 0x44000


def prefix(*what, is_root=True):
    """For Driver.spawn. An ordinary user owns the same files, and has no capability."""
    user = () if is_root else ("unshare", "--user", "--map-user=1000", "--map-group=1000")
    return (*user, sys.executable, "-S", __file__, *what, "--")


def must(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def refuse(numbers):
    steps = [(0x20, 0, 0, 0)]  # load the call's number
    for number, code in numbers.items():
        steps += [(0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | code)]
    steps.append((0x06, 0, 0, 0x7FFF0000))
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
    must(libc.prctl(38, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    must(libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0))


def open_the_way(paths):
    must(libc.unshare(NEW_MOUNTS))
    must(libc.mount(None, b"/", None, PRIVATE_ALL, None))
    ways = {way for path in paths for way in (path, *path.parents)}
    for folder in sorted(each for each in ways - set(paths) if not each.stat().st_mode & 1):
        former = os.open(folder, os.O_PATH)
        must(libc.mount(b"open", bytes(folder), b"tmpfs", 0, b"mode=755"))
        for inside in (each for each in ways if each.parent == folder):
            inside.mkdir()
            source = f"/proc/self/fd/{former}/{inside.name}".encode()
            must(libc.mount(source, bytes(inside), None, BIND_ALL, None))


if __name__ == "__main__":
    cut = sys.argv.index("--")
    what, command = sys.argv[1:cut], sys.argv[cut + 1 :]
    if opened := [Path(word[5:]).resolve() for word in what if word.startswith("open=")]:
        open_the_way(opened)
    refused = {444: errno.ENOSYS} if "no-landlock" in what else {}
    refuse(
        refused | ({UNSHARE[platform.machine()]: errno.EPERM} if "no-namespaces" in what else {})
    )
    os.execvp(command[0], command)
