"""Sizes as people write them: 4096, 512K, 10MiB, 1G."""

import re

from cronledger.model.errors.catalog import PhrasedError

_UNIT_BYTES = {"G": 1024**3, "M": 1024**2, "K": 1024, "": 1}
_SIZE = re.compile(r"([0-9]{1,15}) ?(?:([KMG])I?)?B?")


def parse_size(text: str) -> int:
    found = _SIZE.fullmatch(text.upper())
    if not found:
        raise PhrasedError("not_a_size")
    return int(found[1]) * _UNIT_BYTES[found[2] or ""]


def format_size(size: int) -> str:
    unit = next(unit for unit, factor in _UNIT_BYTES.items() if size % factor == 0)
    return f"{size // _UNIT_BYTES[unit]}{unit}"
