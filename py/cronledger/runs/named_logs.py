"""Runs' logs under the panel's names, with the lines by which its clients tell a run's end."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cronledger.keys.home import Home
from cronledger.model.log_names import last_digits_in, log_file, log_folder
from cronledger.model.units.instants import local_time
from cronledger.runtime.launch.logs import log_path, logs_folder, stored_name
from cronledger.scripts.recording import file_change
from cronledger.settings.values import project_zone
from cronledger.store.base import EVERY_ROW, Row
from cronledger.store.policy import Actor, authorize

LISTED_FOR_A_TASK = 100
_FOLDERS_AT_ONCE = 50
END_MARK = "\u3000" * 5

LogOnDisk = tuple[str, int, int]  # its file's name, its bytes, and when its run started


class NamedLog(NamedTuple):
    folder: str
    file: str
    run: Row
    path: Path  # which is there only on the node that ran it, until it is pruned


class NamedLogs:
    def __init__(self, actor: Actor, home: Home, operation: str) -> None:
        """Authorizes `operation`: task.read for one task's logs, or log.read for all of them."""
        authorize(actor, operation)
        self._actor, self._home, self._zone = actor, home, project_zone(actor)

    def of_task(
        self,
        task_key: int,
        folder: str,
        most: int = LISTED_FOR_A_TASK,
        last_digits: int | None = None,
    ) -> list[NamedLog]:
        """Lists a task's logs, newest first. `last_digits` keeps the runs whose ids end so."""
        query = "run_logs" if last_digits is None else "run_logs_by_last_digits"
        asked = {"task_key": task_key, "most": most, "last_digits": last_digits}
        return [
            NamedLog(
                folder,
                log_file(run["run_id"], run["started_at_ms"], self._zone),
                run,
                log_path(self._home, run),
            )
            for run in self._actor.store.rows(query, project_id=self._actor.project_id, **asked)
        ]

    def by_folder(self) -> Iterator[tuple[str, list[LogOnDisk]]]:
        """Yields each folder's newest logs on this machine, reading a few folders at once."""
        project_id = self._actor.project_id
        folders = sorted(self._tasks_by_folder().items())
        for start in range(0, len(folders), _FOLDERS_AT_ONCE):
            some = folders[start : start + _FOLDERS_AT_ONCE]
            found = self._actor.store.rows(
                "newest_logs",
                project_id=project_id,
                task_keys_json=json.dumps([key for _, keys in some for key in keys]),
                most=LISTED_FOR_A_TASK,
            )
            runs = {row["task_key"]: row["runs_json"] for row in found}
            for folder, keys in some:
                yield folder, [log for key in keys for log in self._on_disk(runs.get(key, "[]"))]

    def _on_disk(self, runs_json: str) -> list[LogOnDisk]:
        try:
            folder = os.open(logs_folder(self._home, self._actor.project_id), os.O_PATH)
        except FileNotFoundError:
            return []
        logs = []
        try:
            for run_id, admitted_at_ms, started_at_ms in json.loads(runs_json):
                try:
                    size = os.stat(stored_name(run_id, admitted_at_ms), dir_fd=folder).st_size
                except FileNotFoundError:
                    continue
                logs.append((log_file(run_id, started_at_ms, self._zone), size, started_at_ms))
        finally:
            os.close(folder)
        return logs

    def named(self, folder: str, file: str | None) -> Iterator[NamedLog]:
        """Yields the log with this file name, or all of the folder's if `file` is None."""
        last_digits = last_digits_in(file or "")
        if file is None or last_digits is not None:
            for key in self._tasks_by_folder().get(folder, ()):
                logs = self.of_task(key, folder, EVERY_ROW, last_digits)
                yield from (log for log in logs if file in (None, log.file))

    def remove(self, folder: str, file: str | None) -> None:
        """Deletes the named logs of runs that have ended. The runs themselves stay."""
        ended = [log for log in self.named(folder, file) if log.run["finished_at_ms"]]
        if paths := [log.path for log in ended if log.path.exists()]:
            with file_change(self._actor, "log.delete", [folder, file or ""]):
                for path in paths:
                    path.unlink(missing_ok=True)

    def text_of(self, log: NamedLog) -> str:
        run = log.run
        try:
            output = log.path.read_bytes().decode(errors="replace")
        except FileNotFoundError:
            output = f"No log of it is here. Its node is {run['node']}.\n"
        text = f"## Run {run['run_id']} started {local_time(run['started_at_ms'], self._zone)}\n\n"
        if not run["finished_at_ms"]:
            return text + output
        ended = local_time(run["finished_at_ms"], self._zone)
        seconds = (run["finished_at_ms"] - run["started_at_ms"]) // 1000
        return f"{text}{output}\n## {run['state']} {ended}, after {seconds} s{END_MARK}\n"

    def _tasks_by_folder(self) -> dict[str, list[int]]:
        keys = defaultdict(list)
        for task in self._actor.store.rows("task_logs", project_id=self._actor.project_id):
            folder = log_folder(task["log_name"], task["program"] or "", task["number"])
            keys[folder].append(task["task_key"])
        return keys
