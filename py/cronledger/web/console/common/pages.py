"""The table of pages. Each names what its visitor must be allowed, or it cannot be listed."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from flask import Response

Handler = Callable[..., Response]


class Needs(Enum):
    """What a page outside any Project requires of its visitor."""

    NOTHING = auto()
    SESSION = auto()


class Page(NamedTuple):
    name: str  # its module and its function, as in tasks.edit.add
    method: str
    path: str
    needs: str | Needs  # an operation, in the Project of the path
    handler: Handler
    writes: bool


PAGES: dict[tuple[str, str], Page] = {}  # by name and method


def show(path: str, needs: str | Needs, *, writes: bool = False) -> Callable[[Handler], Handler]:
    return _listing("GET", path, needs, writes=writes)


def act(path: str, needs: str | Needs) -> Callable[[Handler], Handler]:
    return _listing("POST", path, needs, writes=True)


def form(path: str, needs: str | Needs) -> Callable[[Handler], Handler]:
    """Registers one handler that both shows a form and takes it."""
    return lambda handler: show(path, needs)(act(path, needs)(handler))


def _listing(
    method: str, path: str, needs: str | Needs, *, writes: bool
) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        module = handler.__module__.removeprefix("cronledger.web.console.")
        name = f"{module}.{handler.__name__}"
        whole_path = path if isinstance(needs, Needs) else f"/p/<project>{path}"
        PAGES[name, method] = Page(name, method, whole_path, needs, handler, writes)
        return handler

    return add
