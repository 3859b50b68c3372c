"""Recording a change to files. The record is committed first, and the files change after it."""

import json
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from cronledger.keys.home import Home
from cronledger.model.folder import MAX_FILE_BYTES, Parts
from cronledger.scripts.texts import Texts
from cronledger.store.base import Row
from cronledger.store.policy import Actor, performing

_AUDITED_BYTES = 255
HELD = ("kept", "outdated")  # the states of an edit that pulls leave alone


class Text(NamedTuple):
    """A script's text that the Project keeps, named by its digest."""

    digest: str
    size: int
    written_at_ms: int | None = None


def file_change(actor: Actor, operation: str, parts: Parts) -> AbstractContextManager[Row]:
    """Audits a change of a file, and runs the block if it is allowed. A failure keeps no event."""
    path = "/".join(parts).encode()[-_AUDITED_BYTES:].decode(errors="ignore")
    return performing(actor, "record_file_change", operation=operation, path=path)


def times_in_runs(actor: Actor, subscription_id: int, times: Collection[int | None]) -> set[int]:
    """Keeps those of the instants at which a script of the subscription was running."""
    if not times:
        return set()
    asked = {"project_id": actor.project_id, "subscription_id": subscription_id}
    rows = actor.store.rows("times_in_runs", times_json=json.dumps([*times]), **asked)
    return {row["at_ms"] for row in rows}


class Recorder:
    def __init__(self, actor: Actor, home: Home, operation: str = "script.write") -> None:
        self._actor, self._home, self._operation = actor, home, operation
        self.texts = Texts(home, actor.project_id)
        self._has_carried = False  # its mark waits for the commit

    @contextmanager
    def change(self, target: Parts) -> Iterator[None]:
        """Opens an audited change, inside which versions and edits can be put."""
        self.carry_over()
        with file_change(self._actor, self._operation, target):
            yield
            self.texts.sync()
            # The write lock is held, so no other change can come to need one of these.
            for row in list(self._actor.store.rows("spent_script_texts")):
                self.texts.remove(row["digest"])
            self._actor.store.call("finish_script_change")

    def text(self, data: bytes, written_at_ms: int | None = None) -> Text:
        return Text(self.texts.add(data), len(data), written_at_ms)

    def put_version(self, path: str, origin: str, text: Text | None = None) -> None:
        facts = text._asdict() if text else dict.fromkeys(Text._fields)
        self._actor.store.call("put_script_version", path=path, origin=origin, **facts)

    def put_edit(
        self, path: str, subscription_id: int, state: str, digest: str, upstream: str | None
    ) -> None:
        facts = {"subscription_id": subscription_id, "digest": digest, "upstream": upstream}
        self._actor.store.call("put_script_edit", path=path, state=state, **facts)

    def forget_edit(self, path: str) -> None:
        nothing = dict.fromkeys(("subscription_id", "state", "digest", "upstream"))
        self._actor.store.call("put_script_edit", path=path, **nothing)

    def carry_over(self) -> None:
        """Makes versions, once, of what release 0.2.0 put into kept/. That folder stays."""
        mark, kept = self.texts.folder / "carried", self._home.path / "kept"
        if self._has_carried or mark.exists() or not kept.is_dir():
            return
        self._has_carried = True
        files = [
            (file.stat().st_mtime_ns // 10**6, str(file.relative_to(folder)), file)
            for folder in self._folders_of_ours(kept)
            for file in folder.rglob("*")
            if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES
        ]
        self.texts.create()
        if not files:
            mark.touch(0o600)
            return
        with file_change(self._actor, self._operation, ["kept"]):
            for written_at_ms, path, file in sorted(files):
                self.put_version(path, "carried", self.text(file.read_bytes(), written_at_ms))
            self.texts.sync()
            self._actor.store.after_commit(lambda: mark.touch(0o600))

    def _folders_of_ours(self, kept: Path) -> Iterator[Path]:
        """Yields this Project's folders in kept/, known by the pull's number that ends each name.

        Any other goes to the first Project, whose admins can read the home anyway.
        """
        project_id, logs = self._actor.project_id, self._home.path / "logs"
        first = self._actor.store.recall("project_sandboxes", project_id=project_id)
        project_of = {
            log.name.partition("-")[0]: log.relative_to(logs).parts[0]
            for log in logs.glob("*/pulls/*/*.log")
        }
        for folder in kept.iterdir():
            attempt = folder.name.rpartition("-")[2]
            if project_of.get(attempt, first.get("first_project_id")) == project_id:
                yield folder
