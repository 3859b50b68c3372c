"""A private file of lines under an HMAC: a header, a body, a receipt, and the signature."""

import hashlib
import hmac
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from cronledger.keys.keyring import Key, Keyring
from cronledger.keys.private_files import create_private, open_private
from cronledger.model.canonical import canonical_json, domain
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal

_MAX_BYTES = 32 * 1024 * 1024  # twice what the largest batch needs
_MAX_TAIL_BYTES = 32 * 1024  # of the receipt and the signature
_SIGNATURE_START = b'{"hmacSha256":'
_SIGNATURE = re.compile(rb'\{"hmacSha256":"([0-9a-f]{64})"\}\n')
_KEY_OF_TERM = {
    "decision_id": "decisionId",
    "project_id": "projectId",
    "profile": "profile",
    "reviewer_id": "reviewer",
    "issued_at_ms": "issuedAtMs",
    "expires_at_ms": "expiresAtMs",
}


class Terms(NamedTuple):
    """Who decided, for where, and until when."""

    decision_id: str
    project_id: str
    profile: str
    reviewer_id: str
    issued_at_ms: int
    expires_at_ms: int


def json_line(document: Mapping[str, object]) -> bytes:
    return canonical_json(document).encode() + b"\n"


def _schema(purpose: str) -> str:
    return domain(purpose).decode().strip()


def write_signed(
    path: Path,
    key: Key,
    purpose: str,
    terms: Terms,
    header: Mapping[str, object],
    body: Iterable[bytes],
    receipt: Callable[[], Mapping[str, object]],
) -> None:
    """The purpose is the MAC's domain. The receipt is asked for after the body's last line."""
    header = {_KEY_OF_TERM[field]: value for field, value in terms._asdict().items()} | dict(header)
    mac = hmac.new(key.secret, domain(purpose), "sha256")
    with create_private(path) as file:
        first = json_line({**header, "keyId": key.key_id, "schema": _schema(purpose)})
        for line in chain([first], body):
            mac.update(line)
            file.write(line)
        last = json_line(receipt())
        mac.update(last)
        file.write(last + json_line({"hmacSha256": mac.hexdigest()}))


class SignedFile:
    """Authenticated when opened, and from then on read through the same descriptor."""

    header: dict[str, Any]
    receipt: dict[str, Any]

    def __init__(self, path: Path, keyring: Keyring, purpose: str) -> None:
        self._path = path
        self._file = open_private(path, Phrase("decision_file"))
        try:
            self._identity = _identify(os.fstat(self._file.fileno()))
            self._authenticate(keyring, purpose)
        except BaseException:
            self._file.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _authenticate(self, keyring: Keyring, purpose: str) -> None:
        if os.fstat(self._file.fileno()).st_size > _MAX_BYTES:
            raise Refusal("decision_malformed")
        first = self._file.readline()
        if not first.endswith(b"\n") and b'{"'.startswith(first[:2]):
            raise Refusal("decision_truncated")
        self.header = _document(first)
        if self.header.get("schema") != _schema(purpose):
            raise Refusal("decision_malformed")
        key = keyring.find(str(self.header.get("keyId")))
        if key is None:
            raise Refusal("decision_key_unknown")

        mac = hmac.new(key.secret, domain(purpose) + first, "sha256")
        whole = hashlib.sha256(first)
        lines_read, last = 0, b""
        for line in self._file:
            whole.update(line)
            if line.startswith(_SIGNATURE_START) and line.endswith(b"\n"):
                break
            mac.update(line)
            lines_read += 1
            last = line
        else:
            raise Refusal("decision_truncated")
        signature = _SIGNATURE.fullmatch(line)
        claimed = signature[1] if signature else b""
        if not hmac.compare_digest(claimed, mac.hexdigest().encode()) or self._file.read(1):
            raise Refusal("decision_signature_invalid")
        self.receipt = _document(last)
        self._body_lines = lines_read - 1  # all but the receipt
        self.digest, self.key = whole.digest(), key
        self.terms = Terms(**{field: self.header[key] for field, key in _KEY_OF_TERM.items()})

    def project_for(self, chosen: str | None) -> str:
        """The decision's Project, unless the caller chose another."""
        if chosen not in (None, self.terms.project_id):
            raise Refusal(
                "project_mismatch",
                what=Phrase("a_decision"),
                theirs=self.terms.project_id,
                ours=chosen,
            )
        return self.terms.project_id

    def body(self) -> Iterator[bytes]:
        """The body, once more. At its end it must prove to be what was authenticated."""
        self._file.seek(0)
        whole = hashlib.sha256(self._file.readline())
        for line in islice(self._file, self._body_lines):
            whole.update(line)
            yield line
        whole.update(self._file.read(_MAX_TAIL_BYTES))
        if whole.digest() != self.digest:
            raise Refusal("decision_swapped")

    def confirm(self) -> None:
        """Refuse unless the descriptor and the path still are the file that was authenticated."""
        try:
            found = {_identify(os.fstat(self._file.fileno())), _identify(self._path.lstat())}
        except OSError:
            found = set()
        if found != {self._identity}:
            raise Refusal("decision_swapped")


def _identify(status: os.stat_result) -> tuple[int, ...]:
    return (
        status.st_dev,
        status.st_ino,
        status.st_mode,
        status.st_uid,
        status.st_size,
        status.st_mtime_ns,
    )


def _document(line: bytes) -> dict[str, Any]:
    try:
        document = json.loads(line)
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict):
        raise Refusal("decision_malformed")
    return document
