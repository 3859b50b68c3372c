"""A seccomp filter against emptying files, which Landlock allows before Linux 6.2.

A script can still shorten a file that Landlock lets it open for writing.
"""

import ctypes
import errno
import os
import struct

from cronledger.runtime.linux import checked, libc

# By AUDIT_ARCH: the numbers of truncate, and those of open, each with the place of its flags.
_CALLS = {
    0xC000003E: ((76,), {2: 1, 257: 2}),  # amd64
    0x40000003: ((92, 193), {5: 1, 295: 2}),  # i386
    0x40000028: ((92, 193), {5: 1, 322: 2}),  # arm
    0xC00000B7: ((45,), {56: 2}),  # arm64
    0xC00000F3: ((45,), {56: 2}),  # riscv64
    0xC0000102: ((45,), {56: 2}),  # loongarch64
}
# A filter cannot see the flags of these. Libraries do without them, as on an older kernel.
_IO_URING_SETUP, _OPENAT2, _FIRST_OF_X32 = 425, 437, 0x40000000
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _KILL = 0x7FFF0000, 0x80000000
_DENY, _MISSING = 0x50000 | errno.EACCES, 0x50000 | errno.ENOSYS
_SET_SECCOMP, _FILTER = 22, 2
_ACCESS_MODE = 3  # as a mode, it opens a file for neither reading nor writing

_Step = tuple[int, int, int, int]


def forbid() -> None:
    """Installs the filter for this process and its children.

    On a processor that is not listed, nothing starts.
    """
    steps = [_step(_LOAD, _ARCHITECTURE)]
    for architecture, (truncates, opens) in _CALLS.items():
        steps += _when(architecture, _rules(truncates, opens))
    steps.append(_step(_RETURN, _KILL))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    checked(libc.prctl(_SET_SECCOMP, ctypes.c_ulong(_FILTER), program))


def _rules(truncates: tuple[int, ...], opens: dict[int, int]) -> list[_Step]:
    allow, deny, missing = ([_step(_RETURN, answer)] for answer in (_ALLOW, _DENY, _MISSING))
    steps = [_step(_LOAD, _NUMBER), (_IF_AT_LEAST, 0, 1, _FIRST_OF_X32), *missing]
    steps += _when(_IO_URING_SETUP, missing) + _when(_OPENAT2, missing)
    for number in truncates:
        steps += _when(number, deny)
    for number, place in opens.items():
        flags = [_step(_LOAD, _ARGUMENTS + 8 * place), _step(_AND, os.O_TRUNC | _ACCESS_MODE)]
        for not_for_writing in (os.O_RDONLY, _ACCESS_MODE):
            flags += _when(os.O_TRUNC | not_for_writing, deny)
        steps += _when(number, flags + allow)
    return steps + allow


def _step(operation: int, value: int) -> _Step:
    return (operation, 0, 0, value)


def _when(value: int, steps: list[_Step]) -> list[_Step]:
    return [(_IF_EQUAL, 0, len(steps), value), *steps]
