"""config.sh and the panel's global hooks: code that runs around every task."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple, Self

from cronledger.model.errors.refusal import Refusal
from cronledger.model.line_ends import with_line_feeds

CONFIG, EXTRA = "config.sh", "extra.sh"
HOOK_NAMES = (CONFIG, "task_before.sh", "task_before.js", "task_before.py", "task_after.sh", EXTRA)
MAX_HOOK_BYTES = 1024 * 1024

_SCHEMA = "cronledger/hook@v1"


class Hook(NamedTuple):
    text: str
    # Of the file in the panel's config folder at the time, or with no file there, of this text.
    file_digest: str

    def to_bytes(self) -> bytes:
        document = {"schema": _SCHEMA, "text": self.text, "fileDigest": self.file_digest}
        return json.dumps(document).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        document = json.loads(data)
        if document["schema"] != _SCHEMA:
            raise Refusal("store_secret_is_newer", schema=document["schema"])
        return cls(document["text"], document["fileDigest"])

    def __repr__(self) -> str:
        return "Hook()"


def hook_text(name: str, data: bytes) -> str:
    """Decodes a hook, without a byte order mark and with the line ends that bash knows."""
    if len(data) > MAX_HOOK_BYTES:
        raise Refusal("hook_too_large", name=name)
    if b"\0" in data:
        raise Refusal("hook_not_text", name=name)
    return with_line_feeds(data.decode(errors="surrogateescape"))


def read_hook_file(name: str, path: Path) -> str:
    with path.open("rb") as file:
        return hook_text(name, file.read(MAX_HOOK_BYTES + 1))


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def text_digest(text: str) -> str:
    return hashlib.sha256(as_bytes(text)).hexdigest()


def code_lines(text: str) -> int:
    """Counts the lines that are neither blank nor a comment. The panel's own hooks have none."""
    lines = (line.strip() for line in text.split("\n"))
    return sum(1 for line in lines if line and not line.startswith(("#", "//")))
