"""The package's TOML tables, each of which is read when it is first needed."""

from functools import cache
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).parents[1]


@cache
def read_table(path: str | Path) -> dict[str, Any]:
    """Takes a path within the package."""
    import tomllib  # here, since most commands read none

    return tomllib.loads((PACKAGE / path).read_text("utf-8"))
