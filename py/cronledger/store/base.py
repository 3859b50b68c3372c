"""What the rest of cronledger may ask of a store: named queries, in transactions."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from enum import StrEnum
from typing import Any, ClassVar, Self, TypeVar

from cronledger.model.errors.refusal import Refusal
from cronledger.model.resources import engine_queries

Row = dict[str, Any]
Chunk = list[tuple[Any, ...]]
# Each object that the store owns, as "kind name", and its definition.
Catalog = dict[str, str]
EVERY_ROW = 2**31 - 1  # as the limit of a query

_Result = TypeVar("_Result")
_RETRY_PAUSES_SECONDS = (0.01, 0.05, 0.2)


class Role(StrEnum):
    """A database role that a PostgreSQL login takes on for a job."""

    ADMIN = "ql3_admin"
    MANAGER = "ql3_automation_manager"
    OPERATOR = "ql3_operator"
    RUNTIME = "ql3_runtime"
    AUDITOR = "ql3_auditor"
    GATEWAY = "ql3_gateway"
    MONITOR = "ql3_monitor"
    OWNER = "ql3_owner"


class _NotKept(Exception):
    """Rolls back the changes that waited for the commit of a dry run."""


class Store(ABC):
    engine: ClassVar[str]
    profiles: ClassVar[tuple[str, ...]]  # the first is the default
    # A server knows its logins, computes digests, and is migrated only when its DBA asks.
    is_postgres: ClassVar[bool]
    chunk_bytes: ClassVar[int]  # of specs, in one call of feed()
    chunk_tasks: ClassVar[int]  # in one call of a routine that takes a range of them
    connection: Any
    is_on_a_socket = False  # over a Unix socket, a server may trust any process of our user
    is_resident = False  # True for a node or a listener, which repeats small queries

    def __init__(self) -> None:
        self.ql_call: str | None = None  # the event of the `ql` that this connection works for
        self.queries = engine_queries(self.engine)
        self._depth = 0
        self._awaiting_commit: list[ExitStack] = []  # one for each open transaction
        self.ready_at: Row | None = None  # the state in which it was last found ready
        self.kept_answers: dict[Hashable, bytes] = {}  # see kept_answer.py
        self.kept_at: str | None = None  # the data_stamp for which they hold
        self.is_dry_run = False  # inside a transaction that will not be kept
        # What the policy has allowed the current request. A write asks again, in SQL.
        self.allowed: dict[tuple[str, str, str], Row] | None = None
        # The rows that the current request has recalled, until it begins to write.
        self.recalled: dict[tuple[object, ...], list[Row]] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    @abstractmethod
    def rows(self, query: str, /, **parameters: object) -> Iterator[Row]:
        """Run a query's statements, and stream the rows of the last."""

    @abstractmethod
    def feed(self, query: str, rows: Chunk) -> None:
        """Hand a chunk to a routine. A refusal may have the failed row's `position`."""

    @abstractmethod
    def refusing(self) -> AbstractContextManager[None]:
        """Turn the driver's errors into refusals."""

    @abstractmethod
    def catalog(self, ours: Catalog) -> Catalog:
        """Returns the store's version of these objects, and any that it must not have."""

    @abstractmethod
    def expected_catalog(self) -> Catalog: ...

    @property
    @abstractmethod
    def in_transaction(self) -> bool: ...

    @property
    def can_commit(self) -> bool:
        """Whether the open transaction has survived every error so far."""
        return self.in_transaction

    def call(self, query: str, /, **parameters: object) -> Row:
        """Runs a query to its end, and returns its first row or an empty one."""
        rows = list(self.rows(query, **parameters))
        return rows[0] if rows else {}

    def recall_rows(self, query: str, /, **parameters: object) -> list[Row]:
        """Runs a query once a request, until that request writes. Do not change the rows."""
        if self.recalled is None:
            return list(self.rows(query, **parameters))
        if (key := (query, *parameters.items())) not in self.recalled:
            self.recalled[key] = list(self.rows(query, **parameters))
        return self.recalled[key]

    def recall(self, query: str, /, **parameters: object) -> Row:
        return next(iter(self.recall_rows(query, **parameters)), {})

    def run_script(self, script: str) -> None:
        with self.refusing():
            self.connection.execute(script)

    def prepare_for_daily_work(self) -> None:  # noqa: B027
        """Let readers and a writer pass each other, where that is not the engine's only way."""

    def prepare_for_bulk_load(self) -> None:  # noqa: B027
        """Prepares this connection to write a lot. Call it outside a transaction."""

    def refresh_statistics(self) -> None:  # noqa: B027
        """Updates the planner's statistics after a load."""

    def break_off(self) -> None:  # noqa: B027
        """Makes a call fail that waits for a silent server. Call it from another thread."""

    def make_room(self) -> None:  # noqa: B027
        """Empties the write-ahead log, so that many writes need no more disk than one."""

    def release_memory(self) -> None:  # noqa: B027
        """Frees the pages that this connection has cached."""

    def become_shrinkable(self) -> None:  # noqa: B027
        """Converts the store so that `release_space` works on it. This may take long, once."""

    def release_space(self, most_pages: int) -> bool:
        """Gives freed pages back to the disk, and returns whether more are left."""
        return False

    def acting_as(self, role: Role) -> AbstractContextManager[None]:
        return nullcontext()

    def taking_turn(self) -> AbstractContextManager[None]:
        """Wait now for other batches, so that those of this block need not."""
        return nullcontext()

    @contextmanager
    def waiting_briefly(self) -> Iterator[None]:
        """Shortens the wait for locks, for a caller who keeps others waiting."""
        self.call("wait_briefly")
        try:
            yield
        finally:
            with suppress(Refusal):  # a lost connection must not hide how the block ended
                self.call("wait_as_usual")

    def retrying(self, attempt: Callable[[], _Result]) -> _Result:
        """Start a transaction again, three times at most, if it lost to another."""
        if self._depth:  # only the outermost can start again
            return attempt()
        for pause in _RETRY_PAUSES_SECONDS:
            try:
                return attempt()
            except Refusal as refusal:
                if refusal.code != "store_contended":
                    raise
            time.sleep(pause)
        return attempt()

    def now_ms(self) -> int:
        return int(self.recall("now")["now_ms"])

    def _begin(self, query: str) -> None:
        """Begins a transaction, and rolls it back if it times out on a lock while open."""
        was_open = self.in_transaction
        try:
            self.call(query)
        except Refusal:
            if self.in_transaction and not was_open:
                self.call("roll_back")
            raise

    def snapshot(self) -> AbstractContextManager[None]:
        """Opens a transaction in which all reads see one state."""
        return self.transaction(begin="begin_snapshot")

    def until_committed(self, change: AbstractContextManager[None]) -> None:
        """Enters the change now, and leaves it when the outermost transaction is committed.

        If the transaction fails, the change meets that error, and so is never completed.
        """
        self._awaiting_commit[-1].enter_context(change)

    def after_commit(self, action: Callable[[], object]) -> None:
        @contextmanager
        def waiting() -> Iterator[None]:
            yield
            action()

        self.until_committed(waiting())

    @contextmanager
    def transaction(self, *, keep: bool = True, begin: str = "begin") -> Iterator[None]:
        """Opens a transaction, rolled back if `keep` is false. Writers use `writing`."""
        with suppress(_NotKept), ExitStack() as changes:
            self._awaiting_commit.append(changes)
            try:
                with self._transaction(keep=keep, begin=begin):
                    yield
            finally:
                self._awaiting_commit.pop()
            if not keep:
                raise _NotKept
            if self._awaiting_commit:
                self._awaiting_commit[-1].enter_context(changes.pop_all())

    @contextmanager
    def _transaction(self, *, keep: bool, begin: str) -> Iterator[None]:
        nested = self._depth > 0
        if begin != "begin_snapshot":
            self.recalled = None
        if keep and begin not in ("begin_snapshot", "begin_setup"):
            self.prepare_for_daily_work()
        if nested:
            self.call("savepoint")
        else:
            self._begin(begin)
        self._depth += 1
        was_dry_run = self.is_dry_run
        self.is_dry_run = was_dry_run or not keep
        committed = False
        try:
            yield
            if keep:
                self.call("release_savepoint" if nested else "commit")
                committed = True
        finally:
            self._depth -= 1
            self.is_dry_run = was_dry_run
            # After a full disk or a lost connection the engine has already rolled back.
            if not committed and self.in_transaction:
                self.call("roll_back_to_savepoint" if nested else "roll_back")
