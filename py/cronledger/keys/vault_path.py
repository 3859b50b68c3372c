"""What the --secrets setting means: a folder, or a path in a HashiCorp Vault."""

import re
from pathlib import Path
from typing import NamedTuple

from cronledger.model.errors.refusal import Refusal

_PART = r"[A-Za-z0-9_][A-Za-z0-9_.-]*"
_URL = re.compile(rf"vault://({_PART})/({_PART}(?:/{_PART})*)/?")
_LONGEST = 240


class VaultPath(NamedTuple):
    mount: str
    path: str

    def __str__(self) -> str:
        return f"vault://{self.mount}/{self.path}"


SecretsPlace = Path | VaultPath


def secrets_place(text: str) -> SecretsPlace:
    """A misspelt URL never becomes a folder."""
    if "://" not in text and not text.lower().startswith("vault:"):
        return Path(text).expanduser()
    if len(text) > _LONGEST or not (found := _URL.fullmatch(text)):
        raise Refusal("secrets_place_invalid")
    return VaultPath(found[1], found[2])
