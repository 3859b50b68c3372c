"""A chunk's column as a binary array. psycopg's own encoder would take as long as all our work."""

import struct
from collections.abc import Sequence
from functools import partial
from typing import Any

from psycopg.postgres import types

_length = struct.Struct("!i").pack
_NULL = _length(-1)
# Each element begins with its length.
_FIXED_WIDTH = {
    "bool": partial(struct.Struct("!i?").pack, 1),
    "int4": partial(struct.Struct("!ii").pack, 4),
    "int8": partial(struct.Struct("!iq").pack, 8),
}


def encode_array(type_name: str, values: Sequence[Any]) -> bytes:
    if pack := _FIXED_WIDTH.get(type_name):
        elements = [_NULL if value is None else pack(value) for value in values]
    else:
        if type_name == "text":
            values = [None if value is None else value.encode() for value in values]
        elements = [_NULL if value is None else _length(len(value)) + value for value in values]
    # One dimension, which may have nulls, numbered from 1.
    return struct.pack("!5i", 1, True, types[type_name].oid, len(values), 1) + b"".join(elements)
