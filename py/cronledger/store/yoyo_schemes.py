"""What yoyo loads for cronledger+sqlite:// and cronledger+postgresql:// (see pyproject.toml)."""

from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, unquote, urlencode

from yoyo.connections import DatabaseURI
from yoyo.migrations import default_migration_table
from yoyo.scripts.main import InvalidArgument

from cronledger.model.errors.refusal import Refusal, refusal_for_os_error
from cronledger.store.base import Store
from cronledger.store.connect import connect
from cronledger.store.location import exists, path_of
from cronledger.store.readiness import require_ready
from cronledger.store.sqlite import SqliteStore
from cronledger.store.yoyo_backend import StoreBackend


@contextmanager
def _without_a_traceback() -> Iterator[None]:
    """yoyo prints only this exception as a sentence."""
    try:
        yield
    except Refusal as refusal:
        raise InvalidArgument(str(refusal)) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InvalidArgument(str(refusal_for_os_error(error))) from None


class _UrlBackend(StoreBackend):
    def __init__(self, uri: DatabaseURI, migration_table: str) -> None:
        self.uri, self.migration_table = uri, migration_table
        with _without_a_traceback():
            if migration_table != default_migration_table:
                raise Refusal("yoyo_not_allowed", what="--migration-table")
            super().__init__(self._open())

    def _open(self) -> Store:
        raise NotImplementedError

    def apply_pending(self) -> list[str]:
        applied = super().apply_pending()
        require_ready(self.store)
        return applied

    @contextmanager
    def lock(self, timeout: float = 10) -> Iterator[None]:
        """Each of yoyo's commands does its work in here."""
        with _without_a_traceback():
            yield


class SqliteBackend(_UrlBackend):
    def _open(self) -> Store:
        if self.uri.netloc or self.uri.args or not self.uri.database:
            raise Refusal("yoyo_url_invalid")
        self._location = str(path_of(unquote(self.uri.database)).absolute())
        if not exists(self._location):
            return SqliteStore(None)  # as empty as the file would be, which `list` must not make
        return connect(self._location, upgrade=False)

    def apply_pending(self) -> list[str]:
        self.store.close()
        self.store = connect(self._location, create=True, upgrade=False)
        return super().apply_pending()


class PostgresBackend(_UrlBackend):
    def _open(self) -> Store:
        parts = {
            "user": self.uri.username,
            "password": self.uri.password,
            "host": unquote(self.uri.hostname or ""),
            "port": self.uri.port,
            "dbname": unquote(self.uri.database or ""),
        }
        settings = {name: value for name, value in parts.items() if value} | self.uri.args
        return connect(f"postgresql://?{urlencode(settings, quote_via=quote)}")
