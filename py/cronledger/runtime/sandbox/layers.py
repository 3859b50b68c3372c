"""Which layers of a sandbox this machine offers, and whether they are enough."""

import os
import subprocess
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.sandbox import landlock, view
from cronledger.runtime.sandbox.areas import Access, Area
from cronledger.runtime.sandbox.fence import Layers, drop_privileges
from cronledger.runtime.sandbox.system_areas import installations
from cronledger.runtime.sandbox.users import USER_IDS


@cache
def available_layers() -> Layers:
    """Each is tried, since a container may refuse what its kernel has."""

    def try_landlock() -> None:
        drop_privileges(None)
        landlock.restrict(landlock.version(), ())

    def try_view() -> None:
        view.leave_shared_mounts()
        device = Area("/dev/null", Access.USE)
        view.enter([(device, device.open())], (), {})

    return Layers(
        landlock=landlock.version() if _works(try_landlock) else 0,
        view=_works(try_view),
        own_user=os.geteuid() == 0 and _works(partial(drop_privileges, USER_IDS[-1])),
    )


def _works(attempt: Callable[[], None]) -> bool:
    def attempt_and_end() -> None:
        with suppress(OSError):
            attempt()
            os._exit(0)
        os._exit(1)

    return (
        subprocess.run(["never-started"], preexec_fn=attempt_and_end, check=False).returncode == 0
    )


def layers_for(folders: Iterable[str], *, store_is_on_a_socket: bool) -> Layers:
    """For a sandbox that is to work in these folders. It is refused where too little holds."""
    layers, cause = available_layers(), Phrase("no_landlock_and_no_root")
    if layers.own_user and (closed := _closed_to_others(folders, has_view=layers.view)):
        layers, cause = layers._replace(own_user=False), Phrase("no_way_through", path=closed)
    require_enough(layers, cause, store_is_on_a_socket=store_is_on_a_socket)
    return layers


def require_enough(layers: Layers, cause: Phrase, *, store_is_on_a_socket: bool) -> None:
    if not (layers.landlock or layers.own_user):
        raise Refusal("sandbox_unavailable", cause=cause)
    if store_is_on_a_socket and not layers.blocks_sockets:
        raise Refusal("sandbox_unavailable", cause=Phrase("store_socket_is_open"))


def _closed_to_others(folders: Iterable[str], *, has_view: bool) -> Path | None:
    """The first folder that another user id would have to enter, and cannot."""
    needed = list(map(Path, installations()))
    if not has_view:
        needed = [way for each in (*needed, *map(Path, folders)) for way in (*each.parents, each)]
    return next((each for each in needed if each.exists() and not each.stat().st_mode & 1), None)
