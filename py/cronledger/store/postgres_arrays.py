"""Arrays that are encoded before they are sent, so that the server need not wait for that."""

from typing import Any, NamedTuple

from psycopg.abc import Buffer, DumperKey
from psycopg.adapt import Dumper, PyFormat, Transformer
from psycopg.pq import Format


class Encoded(NamedTuple):
    oid: int  # of the array's type
    format: Format  # text, if all its values are null
    data: Buffer | None


def encoded(values: list[Any]) -> Encoded:
    dumper = Transformer().get_dumper(values, PyFormat.BINARY)
    return Encoded(dumper.oid, dumper.format, dumper.dump(values))


class EncodedDumper(Dumper):
    """Passes the bytes on. A dumper has one type, so psycopg asks for another by the key."""

    format = Format.BINARY

    def get_key(self, obj: Encoded, format: PyFormat) -> DumperKey:
        return (self.cls, obj.oid)  # type: ignore[return-value]

    def upgrade(self, obj: Encoded, format: PyFormat) -> Dumper:
        dumper = EncodedDumper(self.cls)
        dumper.oid, dumper.format = obj.oid, obj.format
        return dumper

    def dump(self, obj: Encoded) -> Buffer | None:
        return obj.data
