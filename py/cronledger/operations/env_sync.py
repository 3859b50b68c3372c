"""The released name of adoption/env_sync.py. Nothing resident may import it."""

from cronledger.adoption.env_sync import NAMELESS, import_lines, sync

__all__ = ["NAMELESS", "import_lines", "sync"]
