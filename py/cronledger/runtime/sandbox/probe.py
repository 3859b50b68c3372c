"""What holds on this machine: a trial script is shut in, and tries each way out."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypedDict, cast

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.launch.process import LAUNCHER
from cronledger.runtime.sandbox.areas import Access, Area, Reach
from cronledger.runtime.sandbox.fence import Fence, Layers
from cronledger.runtime.sandbox.layers import layers_for
from cronledger.runtime.sandbox.system_areas import system_reach
from cronledger.runtime.sandbox.users import USER_IDS

_PATIENCE_SECONDS = 20


class Probed(TypedDict):
    holds: bool  # whether sandboxed scripts start here at all
    layers: list[str]
    gaps: list[str]  # the ways out that worked, as the trial script names them
    cause: Phrase | None  # why it does not hold


def probe(folders: Iterable[str], *, store_is_on_a_socket: bool) -> Probed:
    """For sandboxes that are to work in these folders."""
    try:
        layers = layers_for(folders, store_is_on_a_socket=store_is_on_a_socket)
    except Refusal as refusal:
        cause = refusal.details["cause"]
        return Probed(holds=False, layers=[], gaps=[], cause=cast(Phrase, cause))
    names = [name for name, is_there in layers._asdict().items() if is_there]
    gaps = None
    with suppress(OSError, subprocess.SubprocessError):
        gaps = _gaps(layers)
    if gaps is None:
        return Probed(holds=False, layers=names, gaps=[], cause=Phrase("trial_did_not_start"))
    return Probed(holds=True, layers=names, gaps=list(gaps), cause=None)


@cache
def _gaps(layers: Layers) -> tuple[str, ...] | None:
    with tempfile.TemporaryDirectory(dir="/tmp") as name, socket.socket(socket.AF_UNIX) as server:
        top = Path(name).resolve()
        for folder, mode in (("private", 0o700), ("own", 0o755)):
            (top / folder).mkdir()
            (top / folder).chmod(mode)
        for file in ("private/file", "public"):
            (top / file).write_text("text")
        top.chmod(0o755)
        (top / "public").chmod(0o644)
        server.bind(str(top / "private/socket"))
        server.listen()
        own = Area(str(top / "own"), Access.WRITE)
        reach = system_reach(frozenset({str(top)})) | Reach((own,))
        fence = Fence(layers, reach, own, own.path, USER_IDS[-1] if layers.own_user else None)
        tried = subprocess.run(
            [sys.executable, "-I", "-S", LAUNCHER / "trial.py", top, str(os.getpid())],
            env={},
            capture_output=True,
            text=True,
            timeout=_PATIENCE_SECONDS,
            check=False,
            cwd="/",
            preexec_fn=fence.enter,
        )
    return None if tried.returncode else tuple(tried.stdout.split())
