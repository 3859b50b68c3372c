"""Where the SQL and its lock file are, and the named queries in them."""

import re
import sqlite3
from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent.parent
# A wheel carries them inside the package; a checkout has them at its root.
ROOT = _PACKAGE if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent.parent
SQL = ROOT / "sql"
LOCK_FILE = ROOT / "checksums.lock"


def named_queries(*files: Path) -> dict[str, list[str]]:
    """The statements under each `-- name:` line."""
    queries = {}
    for file in files:
        _, *parts = re.split(r"^-- name: (\w+)\n", file.read_text("utf-8"), flags=re.MULTILINE)
        for name, text in zip(parts[::2], parts[1::2], strict=True):
            queries[name] = _statements(text)
    return queries


@cache
def engine_queries(engine: str) -> dict[str, list[str]]:
    return named_queries(*(SQL / engine / "queries").glob("*.sql"))


def _statements(text: str) -> list[str]:
    statements, pending = [], ""
    for line in text.splitlines(keepends=True):
        if not line.startswith("--"):
            pending += line
        if sqlite3.complete_statement(pending):
            statements.append(pending.strip())
            pending = ""
    return statements
