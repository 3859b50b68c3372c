"""What the rest of cronledger may ask of a store: named queries, in transactions."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, Self

from cronledger.model.resources import SQL, named_queries

Row = dict[str, Any]
Chunk = list[tuple[Any, ...]]
# Each object that the store owns, as "kind name", and its definition.
Catalog = dict[str, str]


class Store(ABC):
    engine: ClassVar[str]
    profiles: ClassVar[tuple[str, ...]]  # the first is the default
    connection: Any

    def __init__(self) -> None:
        self.queries = named_queries(*(SQL / self.engine / "queries").glob("*.sql"))
        self._depth = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.connection.close()

    @abstractmethod
    def rows(self, query: str, /, **parameters: object) -> Iterator[Row]:
        """Run a query's statements, and stream the rows of the last."""

    @abstractmethod
    def feed(self, query: str, rows: Chunk) -> None:
        """Hand a chunk to a routine. A refusal has the failed row's `position`, where known."""

    @abstractmethod
    def refusing(self) -> AbstractContextManager[None]:
        """Turn the driver's errors into refusals."""

    @abstractmethod
    def catalog(self) -> Catalog: ...

    @abstractmethod
    def expected_catalog(self) -> Catalog: ...

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    def call(self, query: str, /, **parameters: object) -> Row:
        """Run a query to its end. Its first row, or an empty one."""
        return next(iter(list(self.rows(query, **parameters))), {})

    def now_ms(self) -> int:
        return int(self.call("now")["now_ms"])

    def snapshot(self) -> AbstractContextManager[None]:
        """Several reads that see one state."""
        return self.transaction(begin="begin_snapshot")

    @contextmanager
    def transaction(self, *, keep: bool = True, begin: str = "begin") -> Iterator[None]:
        """All or nothing; with `keep` false, nothing. Writers use readiness.writing()."""
        nested = self._depth > 0
        self.call("savepoint" if nested else begin)
        self._depth += 1
        committed = False
        try:
            yield
            if keep:
                self.call("release_savepoint" if nested else "commit")
                committed = True
        finally:
            self._depth -= 1
            # After a full disk or a lost connection the engine has already rolled back.
            if not committed and self.in_transaction:
                self.call("roll_back_to_savepoint" if nested else "roll_back")
