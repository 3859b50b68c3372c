"""Ends what a dead node of this machine has left: its runs, its pulls and its processes."""

import os
import signal
import socket
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.linux import send_signal
from cronledger.runtime.node.node_files import NodeFile, node_files
from cronledger.store.base import Store

RUN_VARIABLE = "TASK_RUN"
CUT_OFF = {"state": "failed", "commit_id": None, "error": "pull_was_cut_off"}


def run_mark(node: str, run_id: int | str) -> str:
    """Returns the value by which a run's processes are found. Each has it in its environment."""
    return f"{node}/{run_id}"


def end_runs_of_dead_nodes(home: Home, store: Store) -> list[int]:
    """Marks dead nodes' runs as lost without waiting for their leases, and returns their ids."""
    lost: list[int] = []
    end_pulls_of_dead_nodes(home, store)
    pulling = {attempt["node"] for attempt in store.rows("running_attempts")}
    for dead in _dead_nodes(home, store):
        node = dead.path.name
        if node in pulling:
            continue
        run_ids = [run["run_id"] for run in store.rows("runs_of_node", node=node)]
        _kill_processes({f"{RUN_VARIABLE}={run_mark(node, each)}".encode() for each in run_ids})
        ending = {"state": "lost", "reason": "node_died", "exit_code": None}
        with store.transaction():
            for run_id in run_ids:
                store.call("finish_run", run_id=run_id, node=node, **ending)
            if store.is_postgres and dead.joined_at_ms:
                store.call("leave_schedulers", node=node)
        dead.path.unlink(missing_ok=True)
        lost += run_ids
    return lost


def end_pulls_of_dead_nodes(home: Home, store: Store) -> None:
    """Fails the pulls of dead nodes, so that no pull or backup need wait for their leases."""
    holders = {attempt["node"] for attempt in store.rows("running_attempts")}
    files = {dead.path.name: dead.path for dead in _dead_nodes(home, store)} if holders else {}
    for node in holders:
        # A SQLite store's nodes are all on this machine, also those of another home.
        if node in files or (not store.is_postgres and _has_no_process(home, node)):
            try:
                with store.transaction():
                    store.call("finish_pull", node=node, **CUT_OFF)
            except Refusal as refusal:
                if refusal.code != "pull_is_ended_by_its_node":
                    raise
                continue  # its file stays, for somebody who may pull in that Project
            if node in files:  # a pull's node does nothing else
                files[node].unlink(missing_ok=True)


def _has_no_process(home: Home, node: str) -> bool:
    host, _, rest = node.partition(":")
    process_id, is_here = rest.partition(":")[0], host == socket.gethostname()
    if is_here and process_id.isdecimal() and not (home.path / "nodes" / node).exists():
        try:
            os.kill(int(process_id), 0)
        except OSError as error:
            return isinstance(error, ProcessLookupError)
    return False


def _dead_nodes(home: Home, store: Store) -> Iterator[NodeFile]:
    for file in node_files(home, store):
        # A server's nodes may share a home over a network, where a lock says less.
        is_here = not store.is_postgres or file.path.name.startswith(f"{socket.gethostname()}:")
        if is_here and not file.is_alive:
            yield file


def _kill_processes(marks: Collection[bytes]) -> None:
    """Kills the processes with these marks, in case the node's guardian was killed too."""
    if not marks:
        return
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            # The descriptor stays with this process, even if its id goes to another.
            process = os.open(folder, os.O_DIRECTORY)
            try:
                with open(os.open("environ", os.O_RDONLY, dir_fd=process), "rb") as environment:
                    if any(entry in marks for entry in environment.read().split(b"\0")):
                        send_signal(process, signal.SIGKILL)
            finally:
                os.close(process)
