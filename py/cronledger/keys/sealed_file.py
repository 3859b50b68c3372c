"""A stream of any length under a passphrase. docs/formats.md describes the bytes."""

import hashlib
import hmac
import io
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from cronledger.keys.cipher import decrypt, encrypt
from cronledger.keys.passwords import derive_keys
from cronledger.model.errors.refusal import Refusal

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

_FAMILY = b"cronledger/backup@"
_MAGIC = _FAMILY + b"v1\n"
_COSTS = "scrypt 32768 8 3"  # part of the format
_SALT_BYTES, _PROOF_BYTES, _CHECKSUM_BYTES, _TAG_BYTES = 16, 32, 8, 16
_HEADER_BYTES = len(_MAGIC) + _SALT_BYTES + _PROOF_BYTES + _CHECKSUM_BYTES
_CHUNK_BYTES = 64 * 1024
_MORE, _LAST = b"+", b"."  # the first byte of each chunk, so that a cut cannot pass for the end


def _header_and_key(passphrase: str, salt: bytes) -> tuple[bytes, bytes]:
    """The checksum only tells a damaged header from a wrong passphrase."""
    derived = derive_keys(passphrase, f"{_COSTS} {salt.hex()}")
    header = _MAGIC + salt + bytes.fromhex(derived.secret)
    return header + _checksum(header), derived.key


def _checksum(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_CHECKSUM_BYTES]


def _nonce(chunk_number: int) -> bytes:
    return chunk_number.to_bytes(12)


class _Sealing(io.RawIOBase):
    def __init__(self, file: BinaryIO, passphrase: str) -> None:
        self._file, self._pending, self._chunks = file, bytearray(), 0
        self._header, self._key = _header_and_key(passphrase, secrets.token_bytes(_SALT_BYTES))
        file.write(self._header)

    def write(self, data: "ReadableBuffer", /) -> int:
        self._pending += data
        while len(self._pending) >= _CHUNK_BYTES:
            self.seal(_MORE)
        return memoryview(data).nbytes

    def seal(self, mark: bytes) -> None:
        plain = mark + self._pending[:_CHUNK_BYTES]
        self._file.write(encrypt(self._key, _nonce(self._chunks), plain, self._header))
        del self._pending[:_CHUNK_BYTES]
        self._chunks += 1


@contextmanager
def sealing(file: BinaryIO, passphrase: str) -> Iterator[io.RawIOBase]:
    """The stream gets its end only if the block succeeds."""
    stream = _Sealing(file, passphrase)
    yield stream
    stream.seal(_LAST)


def is_sealed(descriptor: int) -> bool:
    return os.pread(descriptor, len(_FAMILY), 0) == _FAMILY


def read_header(file: BinaryIO, path: Path) -> bytes:
    """Needs no passphrase, so that a wrong file is refused before one is asked for."""
    header = file.read(_HEADER_BYTES)
    if not header.startswith(_FAMILY):
        raise Refusal("backup_unknown", path=path)
    if header[-_CHECKSUM_BYTES:] == _checksum(header[:-_CHECKSUM_BYTES]):
        if header.startswith(_MAGIC):
            return header
        raise Refusal("backup_is_newer", path=path)
    raise Refusal("backup_damaged", path=path)


class Unsealing(io.RawIOBase):
    """Gives out no byte that is not authentic. Only the end of the stream proves it whole."""

    def __init__(self, file: BinaryIO, path: Path, header: bytes, passphrase: str) -> None:
        self._file, self._path = file, path
        self._header, self._key = _header_and_key(passphrase, header[len(_MAGIC) :][:_SALT_BYTES])
        if not hmac.compare_digest(header, self._header):
            raise Refusal("passphrase_rejected", path=path)
        self._plain, self._chunks, self._has_ended = io.BytesIO(), 0, False

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        while not (count := self._plain.readinto(buffer)) and not self._has_ended:
            self._open_next_chunk()
        return count

    def _open_next_chunk(self) -> None:
        # The last chunk is shorter than the others, so bytes after it spoil it.
        sealed = self._file.read(len(_MORE) + _CHUNK_BYTES + _TAG_BYTES)
        plain = decrypt(self._key, _nonce(self._chunks), sealed, self._header)
        if not plain:
            raise Refusal("backup_damaged", path=self._path)
        self._plain, self._has_ended = io.BytesIO(plain[1:]), plain.startswith(_LAST)
        self._chunks += 1
