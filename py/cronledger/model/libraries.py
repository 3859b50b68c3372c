"""The names of packages, and which one a script's output says is missing."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from cronledger.model.tables import read_table

_NOT_FOUND = re.compile(
    r"""No\ module\ named\ \\?'(?P<python>[\w.]{1,200})\\?'(?!;)
      | Cannot\ find\ (?:module|package)\ \\?'(?P<node>[^'\\\n]{1,300})\\?'
      | (?P<venv>task:\ this\ Python\ has\ its\ own\ packages)""",
    re.VERBOSE | re.ASCII,
)
_NODE_PACKAGE = re.compile(r"((?:@[a-z\d][a-z\d._-]*/)?[a-z\d][a-z\d._-]*)(?:/|$)", re.ASCII)
_NOT_A_PACKAGE = (".json", ".node", ".cjs", ".mjs", ".ts")  # many a package's name ends in .js
_SHORTEST_SECRET, _TELLING_PART = 6, 8


class MissingModule(NamedTuple):
    kind: str  # node or python
    module: str  # as the script asked for it
    package: str
    is_known: bool  # libraries.toml has it, so it is no script's own and no secret

    def is_in(self, folders: Iterable[Path]) -> bool:
        endings = ("", ".py") if self.kind == "python" else ("", ".js", ".ts")
        return any(
            (folder / f"{self.module}{end}").exists() for folder in folders for end in endings
        )

    def quotes_any(self, values: Iterable[str]) -> bool:
        """Says whether the name is part of a secret, in any case, which masking misses."""
        name, text = _letters_of(self.package), " ".join(map(_letters_of, values))
        starts = range(max(len(name) - _TELLING_PART, 0) + 1)
        return len(name) >= _SHORTEST_SECRET and any(
            name[start : start + _TELLING_PART] in text for start in starts
        )


def python_package(name: str) -> str:
    """Normalises a package's name as PEP 503 does."""
    return re.sub(r"[-_.]+", "-", name).lower()


def last_missing_module(output: str) -> MissingModule | None:
    """Finds a missing module by Node's or Python's words, also if a script caught the error.

    Only the last counts: a script has outlived any before it.
    """
    found = list(_NOT_FOUND.finditer(output))
    if not found or found[-1]["venv"]:
        return None
    kind = str(found[-1].lastgroup)
    module, table = found[-1][kind], read_table("model/libraries.toml")[kind]
    package = _of_python(module, table) if kind == "python" else _of_node(module)
    if not package or package in table["own"]:
        return None
    is_known = package in table["known"] or module in table.get("packages", ())
    return MissingModule(kind, module, package, is_known)


def _of_python(module: str, table: dict[str, Any]) -> str | None:
    if module in table["packages"]:
        return str(table["packages"][module])
    # Python names a module with a dot only if it has found the package.
    if "." in module or module.startswith("_") or module in sys.stdlib_module_names:
        return None
    return python_package(module)


def _of_node(module: str) -> str | None:
    found = _NODE_PACKAGE.match(module)
    return found[1] if found and not found[1].endswith(_NOT_A_PACKAGE) else None


def _letters_of(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "", text.lower())
