"""Putting a pull's files among the scripts.

Every new content is first written beside them, and synced. Only once the store has the pull do the
files get their names, each in one step. What is left undone then, the next pull finds by digest.
"""

import errno
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cronledger.keys.private_files import make_private_folder
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import DRAFT_PREFIX, Folder
from cronledger.model.scripts import require_writable
from cronledger.store.policy import Actor
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.repository import blob_id


class Wanted(NamedTuple):
    digest: str
    is_program: bool = False


class FileInstaller:
    def __init__(self, actor: Actor, scripts: Folder, subscription_id: int, aside: Path) -> None:
        self._actor, self._scripts, self._aside = actor, scripts, aside
        self._drafts_name = f"{DRAFT_PREFIX}pull-{actor.project_id}-{subscription_id}"
        self._drafts = -1  # the descriptor of their folder, while it is open
        self._numbers: dict[str, str] = {}  # the name of each stale file's draft
        self._owners: list[str] = []  # the stale files that the owner wrote or changed
        self.stale: dict[str, Wanted] = {}  # what is not yet as it should be
        self.kept_aside: list[str] = []

    @contextmanager
    def of(self, wanted: Mapping[str, Wanted]) -> Iterator[None]:
        """Looks at what is there. Nothing but `install` changes it."""
        found = self._digests(wanted)
        self.stale = {path: file for path, file in wanted.items() if found.get(path) != file.digest}
        self._owners = self._not_pulled({path: found[path] for path in self.stale if path in found})
        self._numbers = {path: str(number) for number, path in enumerate(self.stale)}
        for parts in {(), *_by_folder(self.stale)} if self.stale else ():
            if (folder := self._scripts.path.joinpath(*parts)).is_dir():
                require_writable(folder)
        self._scripts.remove([self._drafts_name])
        with ExitStack() as stack:
            if self.stale:
                stack.callback(self._scripts.remove, [self._drafts_name])
                drafts = self._scripts.opened([self._drafts_name], making=True)
                self._drafts = stack.enter_context(drafts)
            yield

    def draft(self, path: str, data: bytes) -> None:
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        mode = 0o755 if self.stale[path].is_program else 0o644
        with open(os.open(self._numbers[path], flags, mode, dir_fd=self._drafts), "wb") as file:
            file.write(data)

    def make_safe(self, programs: Programs) -> None:
        """Before the store is told: all that could fail for lack of room."""
        for path in self._owners:
            self._keep_aside(path)
        if self.stale:
            # One call, where a sync of each file would take seconds.
            with programs.run(["sync", "-f", self._scripts.path]) as ended:
                if ended.status:
                    raise Refusal("io_failed", cause=ended.errors.strip())

    def install(self, going: Iterable[str]) -> None:
        for parts, names in _by_folder(self.stale).items():
            with self._scripts.opened(parts, making=True) as folder:
                for name, path in names:
                    self._give_to_the_owner_of(folder, self._numbers[path])
                    os.replace(
                        self._numbers[path], name, src_dir_fd=self._drafts, dst_dir_fd=folder
                    )
        self.remove(going)

    def _give_to_the_owner_of(self, folder: int, draft: str) -> None:
        """A sandbox has a user id of its own, and may change its own files."""
        if os.geteuid() == 0:
            found = os.fstat(folder)
            os.chown(draft, found.st_uid, found.st_gid, dir_fd=self._drafts, follow_symlinks=False)

    def remove(self, paths: Iterable[str]) -> None:
        """Of those that a pull once put there."""
        asked = {"project_id": self._actor.project_id, "paths_json": json.dumps(list(paths))}
        ours = [row["path"] for row in self._actor.store.rows("paths_that_were_pulled", **asked)]
        found = self._digests(path for path in ours if not self._is_a_folder(path))
        for path in self._not_pulled(found):
            self._keep_aside(path)
        for path in found:
            self._scripts.remove(path.split("/"))
        for parts in _by_folder(found):
            self._remove_if_empty(parts)

    def _is_a_folder(self, path: str) -> bool:
        return (self._scripts.path / path).is_dir()

    def _digests(self, paths: Iterable[str]) -> dict[str, str]:
        digests = {}
        for parts, names in _by_folder(paths).items():
            opening = self._scripts.opened(parts)
            with _naming(names[0][1]), suppress(FileNotFoundError), opening as folder:
                there = set(os.listdir(folder))
                for name, path in names:
                    if name in there:
                        with _naming(path):
                            digests[path] = blob_id(self._scripts.read_in(folder, name))
        return digests

    def _not_pulled(self, digests: Mapping[str, str]) -> list[str]:
        asked = {"project_id": self._actor.project_id, "files_json": json.dumps([*digests.items()])}
        ours = {row["path"] for row in self._actor.store.rows("files_that_were_pulled", **asked)}
        return [path for path in digests if path not in ours]

    def _keep_aside(self, path: str) -> None:
        *parts, name = path.split("/")
        make_private_folder((self._aside / path).parent)
        with self._scripts.opened(parts) as folder, open(self._aside / path, "wb") as copy:
            copy.write(self._scripts.read_in(folder, name))
            copy.flush()
            os.fsync(copy.fileno())
        self.kept_aside.append(path)

    def _remove_if_empty(self, parts: tuple[str, ...]) -> None:
        with suppress(OSError):
            while parts:
                with self._scripts.opened(parts[:-1]) as parent:
                    os.rmdir(parts[-1], dir_fd=parent)
                parts = parts[:-1]


def _by_folder(paths: Iterable[str]) -> dict[tuple[str, ...], list[tuple[str, str]]]:
    """Each file's name, with its path."""
    grouped = defaultdict(list)
    for path in paths:
        *parts, name = path.split("/")
        grouped[tuple(parts)].append((name, path))
    return grouped


@contextmanager
def _naming(path: str) -> Iterator[None]:
    """A link or a folder in a file's way."""
    try:
        yield
    except (NotADirectoryError, IsADirectoryError):
        raise Refusal("script_path_is_taken", path=path) from None
    except OSError as error:
        if error.errno != errno.ELOOP:
            raise
        raise Refusal("script_path_is_taken", path=path) from None
    except Refusal as refusal:
        if refusal.code not in ("path_is_a_link", "file_withheld"):
            raise
        raise Refusal("script_path_is_taken", path=path) from None
