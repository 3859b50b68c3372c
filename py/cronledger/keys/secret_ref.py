"""The public name of one version of a secret."""

import base64
import hashlib
import json
from typing import NamedTuple

from cronledger.model.errors.catalog import PhrasedError

_PREFIX = "qlsecret:v1:"
_WHOLE_COPY = "environment-whole"


class SecretRef(NamedTuple):
    project_id: str
    name: str
    version: int

    def __str__(self) -> str:
        # In this order, which is not the sorted one.
        fields = {"projectId": self.project_id, "name": self.name, "version": self.version}
        text = json.dumps(fields, ensure_ascii=False, separators=(",", ":"))
        return _PREFIX + base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")

    @property
    def file_name(self) -> str:
        """Returns the secret's name in a folder, or in Vault."""
        return hashlib.sha256(str(self).encode()).hexdigest()

    @property
    def whole_copy(self) -> "SecretRef":
        """Names the copy that this version of the Envs gets when its base is pruned."""
        return self._replace(name=_WHOLE_COPY)

    @property
    def is_whole_copy(self) -> bool:
        return self.name == _WHOLE_COPY

    @classmethod
    def parse(cls, text: str) -> "SecretRef":
        """Raises ValueError unless the text is canonical, and pinned to a version."""
        try:
            fields = json.loads(base64.urlsafe_b64decode(text.removeprefix(_PREFIX) + "=="))
            ref = cls(str(fields["projectId"]), str(fields["name"]), int(fields["version"]))
            if str(ref) == text and ref.version >= 1:
                return ref
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
            pass
        raise PhrasedError("secret_ref_unreadable")
