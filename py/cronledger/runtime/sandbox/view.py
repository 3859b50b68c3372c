"""A file system of the process's own, in which only its areas exist.

It does what Landlock cannot: it gives a sandbox its own /tmp, lets another user id reach a folder
under /root, and keeps a script from changing the mode of a file that it cannot open.
"""

import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from cronledger.runtime.linux import checked, libc
from cronledger.runtime.sandbox.areas import Access, Area, is_within

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_READ_ONLY, _NO_SUID, _NO_DEVICES, _NO_EXEC, _REMOUNT = 1, 2, 4, 8, 32
_BIND, _RECURSIVE, _PRIVATE = 1 << 12, 1 << 14, 1 << 18
_BUILT_AT = "/etc"  # any folder that every machine has. Only this process sees it covered.
_STREAMS = {
    "/dev/fd": "/proc/self/fd",
    **{f"/dev/std{name}": f"/proc/self/fd/{n}" for n, name in enumerate(("in", "out", "err"))},
}


def leave_shared_mounts() -> None:
    """Enters a mount namespace of our own. Only areas that are opened afterwards can be mounted."""
    user, group = os.geteuid(), os.getegid()
    checked(libc.unshare(_NEW_MOUNTS | (_NEW_USERS if user else 0)))
    if user:
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            _write(os.open(f"/proc/self/{name}", os.O_WRONLY), text)
    _mount(None, "/", None, _RECURSIVE | _PRIVATE)


def enter(
    opened: Sequence[tuple[Area, int]],
    links: Iterable[tuple[str, str]],
    files: Mapping[str, str],
    *,
    is_held: bool = False,
) -> None:
    """Makes a new root with each descriptor at its area's path, and with `files` and `links`.

    If other layers hold the process, no area needs the further call that makes it read-only, unless
    it lies in a writable one, such as /tmp: Landlock's rights reach all that is below.
    """
    umask = os.umask(0)
    _mount("sandbox", _BUILT_AT, "tmpfs", _NO_SUID | _NO_DEVICES, "mode=755,size=64m")
    tree = _Tree(os.open(_BUILT_AT, os.O_PATH))
    writable = ["/dev/shm", *(area.path for area, _ in opened if area.access is Access.WRITE)]
    for area, descriptor in sorted(opened, key=lambda each: each[0].path):
        is_exposed = not is_held or any(is_within(area.path, each) for each in writable)
        is_read_only = is_exposed and area.access is not Access.WRITE
        tree.bind(descriptor, area.path, is_read_only=is_read_only)
    tree.show_processes()
    os.mkdir("shm", 0o1777, dir_fd=tree.folder("/dev"))
    # A link inside an area is there already. /tmp starts out empty.
    covered = [area.path for area, _ in opened if area.path != "/tmp"]
    for path, target in sorted({*_STREAMS.items(), *links}):
        if not any(is_within(path, each) for each in covered):
            covered.append(path)
            with suppress(FileExistsError):
                os.symlink(target, os.path.basename(path), dir_fd=tree.folder_of(path))
    for path, text in files.items():
        if not any(is_within(path, each) for each in covered):
            flags, name = os.O_WRONLY | os.O_CREAT | os.O_EXCL, os.path.basename(path)
            _write(os.open(name, flags, 0o644, dir_fd=tree.folder_of(path)), text)
    os.chroot(_BUILT_AT)
    os.umask(umask)


class _Tree:
    """Builds the new root. It follows no link, since a part of it is the sandbox's /tmp."""

    def __init__(self, root: int) -> None:
        self._folders = {"/": root}

    def folder(self, path: str) -> int:
        if path not in self._folders:
            above, name = self.folder_of(path), os.path.basename(path)
            with suppress(FileExistsError):
                os.mkdir(name, 0o755, dir_fd=above)
            flags = os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY
            self._folders[path] = os.open(name, flags, dir_fd=above)
        return self._folders[path]

    def folder_of(self, path: str) -> int:
        return self.folder(os.path.dirname(path))

    def bind(self, source: int, path: str, *, is_read_only: bool) -> None:
        above, name = self.folder_of(path), os.path.basename(path)
        with suppress(FileExistsError):
            if stat.S_ISDIR(os.fstat(source).st_mode):
                os.mkdir(name, 0o755, dir_fd=above)
            else:
                os.mknod(name, 0o644, dir_fd=above)
        point = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=above)
        _mount(f"/proc/self/fd/{source}", f"/proc/self/fd/{point}", None, _BIND | _RECURSIVE)
        if is_read_only:
            mounted = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=above)
            # In a user namespace, the flags that the mount came with cannot be dropped.
            kept = os.fstatvfs(mounted).f_flag & (_NO_SUID | _NO_DEVICES | _NO_EXEC)
            _mount(None, f"/proc/self/fd/{mounted}", None, _REMOUNT | _BIND | _READ_ONLY | kept)

    def show_processes(self) -> None:
        """Mounts a /proc with only this user's processes, or else the machine's own."""
        point = f"/proc/self/fd/{self.folder('/proc')}"
        try:
            _mount("proc", point, "proc", _NO_SUID | _NO_DEVICES | _NO_EXEC, "hidepid=invisible")
        except OSError:
            _mount("/proc", point, None, _BIND | _RECURSIVE)


def _mount(
    source: str | None, target: str, kind: str | None, flags: int, options: str | None = None
) -> None:
    texts = [text and text.encode() for text in (source, target, kind, options)]
    checked(libc.mount(*texts[:3], flags, texts[3]))


def _write(descriptor: int, text: str) -> None:
    os.write(descriptor, os.fsencode(text))
    os.close(descriptor)
