"""Where a Project's checkouts are, and which commit each has.

A pull notes the commit last, when the scripts are in place too. The note lies beside the checkouts,
and not in the store, since each node may have a disk of its own.
"""

import hashlib
import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder, own_like
from cronledger.model.scripts import data_folder_of

FOLDERS, FILES = "repo", "raw"
NOTES = ".checkouts"  # in each of those two


class CheckoutRoot(NamedTuple):
    """The folder that has a Project's `repo` and `raw`."""

    project_id: str
    base: Path
    way: tuple[str, ...] = ()  # from the base to that folder

    @property
    def path(self) -> Path:
        return self.base.joinpath(*self.way)

    def checkout(self, place: str, *, is_file: bool) -> "Checkout":
        """Returns a place's checkout. As in the panel, a single file's name loses its raw_."""
        if is_file:
            return Checkout(self, FILES, place.removeprefix("raw_"))
        return Checkout(self, FOLDERS, place)

    @contextmanager
    def opened(self, *parts: str) -> Iterator[int]:
        """Yields the descriptor of a folder below the root, and makes the folder if need be."""
        way = [*self.way, *parts]
        # The owner may have put `repo` on another disk, by a link.
        is_linked = not self.way and (self.base / parts[0]).is_symlink()
        folder = Folder(self.base / way.pop(0) if is_linked else self.base)
        with folder.opened([], making=True) as top, entered(top, way) as descriptor:
            yield descriptor


class Checkout(NamedTuple):
    root: CheckoutRoot
    kind: str  # FOLDERS or FILES
    name: str

    @property
    def parts(self) -> list[str]:
        return [self.kind, *self.name.split("/")]

    @property
    def path(self) -> str:
        return f"{self._top}/{self.name}"

    @property
    def is_there(self) -> bool:
        return os.path.lexists(self.path)

    @property
    def is_the_panels_clone(self) -> bool:
        return os.path.lexists(f"{self.path}/.git")

    def note_name(self, ending: str) -> str:
        return f"{hashlib.sha256(self.name.encode()).hexdigest()[:20]}.{ending}"

    def is_at(self, commit: str) -> bool:
        """Returns whether the checkout is at this commit.

        It also counts as current if another Project shares the folders and pulled last, since the
        scripts are then that Project's too.
        """
        if self.is_there and not self.is_the_panels_clone:
            with suppress(Refusal, OSError):
                if note := Folder(self._top).read([NOTES, self.note_name("commit")]):
                    noted, _, project_id = note.decode(errors="replace").partition(" ")
                    return noted == commit or project_id != self.root.project_id
        return False

    @property
    def _top(self) -> Path:
        return Path(os.path.realpath(self.root.path / self.kind))


def checkout_root(
    home: Home, project_id: str, scripts: Path | None, run_as: pwd.struct_passwd | None
) -> CheckoutRoot:
    """Returns the data folder, or a folder among the scripts if the former is only temporary."""
    data = data_folder_of(scripts) if scripts else None
    if scripts and run_as and not data:
        return CheckoutRoot(project_id, scripts, (".cronledger", ".data", project_id))
    return CheckoutRoot(project_id, data or home.path.absolute() / "data" / project_id)


@contextmanager
def entered(top: int, parts: list[str]) -> Iterator[int]:
    """Opens a folder below `top`, making what is missing and following no link.

    Whatever the umask, other users can enter each folder that it makes, except that of the notes.
    """
    folder = os.dup(top)
    try:
        for name in parts:
            above, is_new = folder, False
            with suppress(FileExistsError):
                os.mkdir(name, 0o700, dir_fd=above)
                is_new = True
            folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=above)
            owner = os.fstat(above)
            os.close(above)
            if is_new:
                with suppress(PermissionError):  # as on a disk with FAT
                    own_like(folder, owner)
                    os.fchmod(folder, 0o700 if name == NOTES else 0o755)
        yield folder
    finally:
        os.close(folder)
