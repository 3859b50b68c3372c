"""The released name of adoption/env_sync.py. Nothing resident may import it."""

from cronledger.adoption.env_sync import NAMELESS, sync
from cronledger.operations.env_import import import_lines

__all__ = ["NAMELESS", "import_lines", "sync"]
