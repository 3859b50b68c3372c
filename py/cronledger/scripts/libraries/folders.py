"""Installing a Project's libraries, so that tasks see either the old set or the new one.

`node` and `python` are links, each to a folder that was filled in one go and is never changed.
"""

import fcntl
import os
import pwd
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cronledger.model.errors.refusal import Refusal
from cronledger.model.scripts import require_writable
from cronledger.scripts.libraries.installers import (
    NOT_INSTALLED,
    OFFLINE,
    Installer,
    InstallFailed,
    Npm,
    Pip,
    with_rights_of,
)
from cronledger.scripts.libraries.names import Kind, Library

DOES_NOT_LOAD = "It is installed, but does not load:"
_HOW_TO_BUILD = "If a package that it needs has to be built, put that one on the list too."


class Failure(NamedTuple):
    library: Library
    lines: list[str]  # the installer's last, or our own reason
    code: str = NOT_INSTALLED
    is_kept: bool = False  # what an earlier installation brought of it is still in place


class InstallResult(NamedTuple):
    installed: list[Library]
    failed: list[Failure]


def install(
    folder: Path,
    kind: Kind,
    listed: list[Library],
    account: pwd.struct_passwd | None,
    report: Callable[[str], None],
    network: Mapping[str, str],
) -> InstallResult:
    """Installs the libraries of one kind, in a folder that is `held`.

    `report` hears of each attempt, since one can take minutes. `network` is added to the
    installer's environment.
    """
    installer = (Npm if kind == Npm.kind else Pip)(account, _variables(folder, account), network)
    return _Build(installer, folder, account, report).run(listed)


def in_place(folder: Path, kind: Kind) -> set[Library]:
    """Lists the libraries that tasks find now, by the names under which they were installed."""
    record = folder / f"{kind}.txt"
    if not ((folder / kind).is_dir() and record.is_file()):
        return set()
    return {Library(kind, name) for name in record.read_text(errors="replace").split()}


@contextmanager
def held(
    folder: Path, account: pwd.struct_passwd | None, on_waiting: Callable[[str], None] | None
) -> Iterator[None]:
    """Locks the folder for one installation. It waits for another only with `on_waiting`."""
    umask = os.umask(0o022)  # tasks may run as another user
    try:
        # Tasks can often write here, and a link would have us clear out a folder of their choice.
        if folder.is_symlink() or folder.parent.is_symlink():
            raise Refusal("libraries_behind_a_link", path=folder)
        if not folder.parent.parent.is_dir():
            raise Refusal("scripts_folder_missing", folder=folder.parent.parent)
        require_writable(next(each for each in (folder, *folder.parents) if each.exists()))
        folder.mkdir(parents=True, exist_ok=True)
        with with_rights_of(account):
            if account and not os.access(folder, os.R_OK | os.X_OK, effective_ids=True):
                raise Refusal("libraries_unreachable", path=folder, user=account.pw_name)
        with open(os.open(folder / "lock", os.O_CREAT | os.O_NOFOLLOW, 0o600), "rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                if not on_waiting:
                    raise Refusal("libraries_busy", path=folder) from None
                on_waiting("Waiting for the installation that is under way.")
                fcntl.flock(lock, fcntl.LOCK_EX)
            # The set before the present one was left for the tasks that were running then.
            _sweep(folder, spared=_in_use(folder))
            before = _in_use(folder)
            try:
                yield
            finally:
                _sweep(folder, spared=before | _in_use(folder))
    finally:
        os.umask(umask)


def _in_use(folder: Path) -> set[str]:
    return {(folder / kind).resolve().name for kind in (Npm.kind, Pip.kind)}


def _sweep(folder: Path, spared: set[str]) -> None:
    for path in folder.glob(".build-*"):
        if path.name not in spared:
            # The installer of a killed run may still be writing. The next sweep gets the rest.
            shutil.rmtree(path, ignore_errors=True)


def _new_folder(parent: Path, account: pwd.struct_passwd | None, mode: int = 0o755) -> Path:
    path = Path(tempfile.mkdtemp(prefix=".build-", dir=parent))
    path.chmod(mode)
    if account:
        os.lchown(path, account.pw_uid, account.pw_gid)
    return path


def _variables(folder: Path, account: pwd.struct_passwd | None) -> dict[str, str]:
    if account is None:
        return {}
    variables = {"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name}
    with with_rights_of(account):
        has_home = os.access(account.pw_dir, os.W_OK, effective_ids=True)
    if not has_home:  # npm does nothing without a cache
        # It has the mirror's address, and sandboxes can read the libraries.
        variables["npm_config_cache"] = str(_new_folder(folder, account, 0o700))
    return variables


class _Build:
    """One installation of the libraries of one kind."""

    def __init__(
        self,
        installer: Installer,
        folder: Path,
        account: pwd.struct_passwd | None,
        report: Callable[[str], None],
    ) -> None:
        self._installer, self._folder = installer, folder
        self._account, self._report = account, report
        self._link = folder / installer.kind
        self._record = folder / f"{installer.kind}.txt"  # the names behind the link
        self._built = _new_folder(folder, account)  # holds exactly self._good
        self._good: list[Library] = []
        self._failed: list[Failure] = []

    def run(self, listed: list[Library]) -> InstallResult:
        wanted = [each for each in listed if each.kind == self._installer.kind]
        try:
            self._installer.run(self._built, "--version")
        except InstallFailed as error:
            cause = f"`{' '.join(self._installer.program)}` is missing, or cannot be run."
            return self._abandoned(wanted, [cause, *error.lines], self._installer.absence)
        self._add(wanted)
        self._check_that_they_load()
        try:
            self._keep_what_worked()
        except InstallFailed as error:
            cause = "Held back, since it cannot be joined with a library that failed and is kept."
            return self._abandoned(self._good, [cause, *error.lines], error.code)
        self._switch()
        failed = {failure.library for failure in self._failed}
        return InstallResult([each for each in self._good if each not in failed], self._failed)

    def _check_that_they_load(self) -> None:
        """Notes each library that does not load. It stays, unless the copy before it loads."""
        installer, replaced = self._installer, []
        by_package = {installer.package_of(self._built, each): each for each in self._good}
        for package in sorted(installer.packages_in(self._built)):
            if lines := installer.load_fault(self._built, package):
                library = by_package.get(package, Library(installer.kind, package))
                self._failed.append(Failure(library, [DOES_NOT_LOAD, *lines, _HOW_TO_BUILD]))
                was_there = package in by_package and package in installer.packages_in(self._link)
                if was_there and not installer.load_fault(self._link, package):
                    replaced.append(library)
        if replaced:
            others = [each for each in self._good if each not in replaced]
            self._built, self._good = _new_folder(self._folder, self._account), []
            self._add(others)

    def _add(self, libraries: list[Library]) -> None:
        """Installs these with the good ones. If that fails, it halves them for the cause."""
        names = [each.name for each in libraries]
        self._report(f"Installing for {self._installer.kind}: {' '.join(names)}")
        attempt = _new_folder(self._folder, self._account)
        try:
            self._installer.install(attempt, [each.name for each in self._good] + names)
        except InstallFailed as error:
            shutil.rmtree(attempt)
            self._report(f"That failed: {error.cause}")
            # A URL has a host of its own, which may be the only one that is out of reach.
            has_urls = not all(each.package for each in self._good + libraries)
            if len(libraries) <= 1 or (error.code == OFFLINE and not has_urls):
                self._failed += [Failure(each, error.lines, error.code) for each in libraries]
            else:
                self._add(libraries[: len(libraries) // 2])
                self._add(libraries[len(libraries) // 2 :])
        else:
            shutil.rmtree(self._built)
            self._built = attempt
            self._good += libraries

    def _keep_what_worked(self) -> None:
        """Brings over the old copy of each failed library, so an outage costs tasks nothing."""
        old = self._installer.packages_in(self._link)
        good = {each.package for each in self._good}
        packages: set[str] = set()
        for place, failure in enumerate(self._failed):
            if failure.library in self._good:  # it does not load, and stays as it is
                continue
            package = failure.library.package
            if package and package in old and package not in good:
                packages.add(package)
            elif package is None and failure.library.name in self._recorded():
                packages |= old  # a URL does not tell which of them it brought
            else:
                continue
            self._failed[place] = failure._replace(is_kept=True)
        if packages:
            self._installer.bring_over(self._link, self._built, packages)

    def _switch(self) -> None:
        kept = [failure.library for failure in self._failed if failure.is_kept]
        # Both are made aside and renamed, so that a kill leaves each whole.
        aside = _new_folder(self._folder, None)
        (aside / "record").write_text("".join(f"{each.name}\n" for each in self._good + kept))
        (aside / "link").symlink_to(self._built.name)
        (aside / "link").replace(self._link)
        (aside / "record").replace(self._record)

    def _recorded(self) -> list[str]:
        return [each.name for each in in_place(self._folder, self._installer.kind)]

    def _abandoned(self, libraries: list[Library], lines: list[str], code: str) -> InstallResult:
        recorded = self._recorded()
        failed = [Failure(each, lines, code, each.name in recorded) for each in libraries]
        return InstallResult([], self._failed + failed)
