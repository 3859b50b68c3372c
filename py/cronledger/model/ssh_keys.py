"""A private SSH key, as it is saved or pasted."""

import base64
import hashlib
import json
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

from cronledger.model.errors.catalog import PhrasedError

LONGEST_KEY = 64 * 1024
_ARMOUR = re.compile(r"-----BEGIN ((?:[A-Z]+ )?PRIVATE KEY)-----(.*?)-----END \1-----", re.DOTALL)


class SshKey(NamedTuple):
    fingerprint: str  # as `ssh-keygen -l` and the git hosts show it
    text: str

    def __repr__(self) -> str:
        return f"SshKey({self.fingerprint})"


def read_key_file(path: Path) -> str:
    """Reads UTF-8, and also the UTF-16 that PowerShell saves."""
    with path.open("rb") as file:
        data = file.read(LONGEST_KEY + 1)
    return data.decode(json.detect_encoding(data), errors="replace")


def parse_ssh_key(text: str) -> SshKey:
    """A paste may have lost its line ends, or have gained spaces or quotes."""
    # Here, since most commands do without them.
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization as formats

    found = _ARMOUR.search(text[:LONGEST_KEY])
    if not found:
        is_public = re.search(r"\b(ssh|ecdsa)-\S+ AAAA|PUBLIC KEY", text[:LONGEST_KEY])
        raise PhrasedError("key_is_public" if is_public else "not_a_key")
    label, body = found[1], re.sub(r"\s|\\[nr]", "", found[2])
    clean = "\n".join(
        [f"-----BEGIN {label}-----", *textwrap.wrap(body, 64), f"-----END {label}-----"]
    )
    load = formats.load_ssh_private_key if "OPENSSH" in label else formats.load_pem_private_key
    try:
        if "ENCRYPTED" in found[0] or b"bcrypt" in base64.b64decode(body[:64]):
            raise PhrasedError("key_has_a_passphrase")
        public = load(clean.encode(), None).public_key()
        line = public.public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
    except PhrasedError:
        raise
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise PhrasedError("key_is_damaged") from None
    digest = hashlib.sha256(base64.b64decode(line.split()[1])).digest()
    return SshKey("SHA256:" + base64.b64encode(digest).decode().rstrip("="), clean)
