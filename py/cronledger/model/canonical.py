"""Canonical JSON, and digests that SQL can compute as well."""

import hashlib
import json
import re

# Callers pass no floats: the two engines print them differently.
canonical_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), sort_keys=True, check_circular=False
).encode

# A lone surrogate stands for a byte that was not UTF-8.
_NOT_UTF8 = re.compile("[\ud800-\udfff]")


def is_storable(text: str) -> bool:
    """Says whether both engines keep this text as it is."""
    return "\0" not in text and (text.isascii() or _NOT_UTF8.search(text) is None)


def domain(name: str) -> bytes:
    """The prefix that keeps one kind of digest from standing in for another."""
    return f"cronledger/{name}@v1\n".encode()


def digest(name: str, *lines: str) -> bytes:
    """SHA-256 of a domain and lines of text. No line may hold a line feed."""
    return hashlib.sha256("\n".join((f"cronledger/{name}@v1", *lines)).encode()).digest()


def as_storable(text: str) -> str:
    """Replaces each character that a store cannot hold."""
    return _NOT_UTF8.sub("\ufffd", text).replace("\0", "\ufffd")
