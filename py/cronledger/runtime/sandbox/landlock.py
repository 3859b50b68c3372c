"""Landlock, with which a process gives up all files but some, for itself and its children."""

import ctypes
import os
import stat
import struct
from collections.abc import Iterable

from cronledger.runtime.linux import syscall
from cronledger.runtime.sandbox.areas import Access

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH = 1, 1
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
_MAKE_DEVICES = 1 << 6 | 1 << 11
_REFER, _TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 13, 1 << 14, 1 << 15, 1 << 16
_RIGHTS_SINCE = {1: (1 << 13) - 1, 2: _REFER, 3: _TRUNCATE, 5: _IOCTL_DEV, 9: _RESOLVE_UNIX}
_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_RIGHTS = {
    Access.READ: _EXECUTE | _READ_FILE | _READ_DIR,
    Access.USE: _OF_FILES,
    Access.WRITE: ~_MAKE_DEVICES,
}
_SIGNALS_AND_ABSTRACT_SOCKETS, _SCOPES_SINCE = 3, 6
TRUNCATION_SINCE, SOCKETS_SINCE = 3, 9


def version() -> int:
    """Returns Landlock's version, or 0 where the kernel lacks it or refuses it."""
    try:
        return syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict(version: int, allowed: Iterable[tuple[int, Access]]) -> None:
    """Confines this process to the files and folders of these descriptors."""
    handled = sum(rights for since, rights in _RIGHTS_SINCE.items() if since <= version)
    scoped = _SIGNALS_AND_ABSTRACT_SOCKETS if version >= _SCOPES_SINCE else 0
    wanted = ctypes.create_string_buffer(struct.pack("=QQQ", handled, 0, scoped), 24)
    ruleset = syscall(_CREATE_RULESET, ctypes.addressof(wanted), len(wanted), 0)
    rule = ctypes.create_string_buffer(12)
    for descriptor, access in allowed:
        possible = handled if stat.S_ISDIR(os.fstat(descriptor).st_mode) else handled & _OF_FILES
        struct.pack_into("=Qi", rule, 0, _RIGHTS[access] & possible, descriptor)
        syscall(_ADD_RULE, ruleset, _PATH_BENEATH, ctypes.addressof(rule), 0)
    syscall(_RESTRICT_SELF, ruleset, 0)
