"""Installing a Project's libraries, so that tasks see either the old set or the new one.

`node` and `python` are links, each to a folder that was filled in one go and is never changed.
"""

import fcntl
import os
import pwd
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cronledger.model.errors.refusal import Refusal
from cronledger.model.scripts import require_writable
from cronledger.scripts.libraries.installers import (
    Installer,
    InstallFailed,
    Npm,
    Pip,
    with_rights_of,
)
from cronledger.scripts.libraries.names import Library


class Failure(NamedTuple):
    library: Library
    lines: list[str]  # the installer's last, or our own reason
    is_kept: bool = False  # what an earlier installation brought of it is still in place


class InstallResult(NamedTuple):
    installed: list[Library]
    failed: list[Failure]


def install(
    folder: Path,
    listed: list[Library],
    account: pwd.struct_passwd | None,
    report: Callable[[str], None],
) -> InstallResult:
    """`report` hears of each attempt, since one can take minutes."""
    result = InstallResult([], [])
    with _held(folder, account):
        variables = _variables(folder, account)
        for installer in (Npm(account, variables), Pip(account, variables)):
            installed, failed = _Build(installer, folder, account, report).run(listed)
            result.installed.extend(installed)
            result.failed.extend(failed)
    return result


@contextmanager
def _held(folder: Path, account: pwd.struct_passwd | None) -> Iterator[None]:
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
                raise Refusal("libraries_busy", path=folder) from None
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


def _new_folder(parent: Path, account: pwd.struct_passwd | None) -> Path:
    path = Path(tempfile.mkdtemp(prefix=".build-", dir=parent))
    path.chmod(0o755)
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
        variables["npm_config_cache"] = str(_new_folder(folder, account))
    return variables


class _Build:
    """The libraries of one kind."""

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
        wanted = self._wanted(listed)
        try:
            self._installer.run(self._built, "--version")
        except InstallFailed as error:
            cause = f"`{' '.join(self._installer.program)}` is missing, or cannot be run."
            return self._abandoned(wanted, [cause, *error.lines])
        self._add(wanted)
        try:
            self._keep_what_worked()
        except InstallFailed as error:
            cause = "Held back, since it cannot be joined with a library that failed and is kept."
            return self._abandoned(self._good, [cause, *error.lines])
        self._switch()
        return InstallResult(self._good, self._failed)

    def _wanted(self, listed: list[Library]) -> list[Library]:
        """A version on the list outranks the image's, and either outranks a bare name."""
        ours = [each for each in listed if each.kind == self._installer.kind]
        versioned: dict[str | None, Library] = {}
        wanted = []
        for library in ours:
            if library.package in (None, library.name):
                continue
            other = versioned.setdefault(library.package, library)
            if other != library and not self._installer.reconciles_versions:
                self._failed.append(Failure(library, [f"The list also has {other.name}."]))
            else:
                wanted.append(library)
        supplied = [Library(self._installer.kind, name) for name in self._installer.supplied]
        supplied = [each for each in supplied if each.package not in versioned]
        covered = {each.package for each in supplied}
        if not self._installer.reconciles_versions:
            covered.update(versioned)
        bare = [each for each in ours if each.name == each.package and each.name not in covered]
        return supplied + wanted + bare + [each for each in ours if each.package is None]

    def _add(self, libraries: list[Library]) -> None:
        """Together with the good ones, afresh. If that fails, by halves, to find the cause."""
        names = [each.name for each in libraries]
        self._report(f"Installing for {self._installer.kind}: {' '.join(names)}")
        attempt = _new_folder(self._folder, self._account)
        try:
            self._installer.install(attempt, [each.name for each in self._good] + names)
        except InstallFailed as error:
            shutil.rmtree(attempt)
            self._report(f"That failed: {error.cause}")
            # A URL has a host of its own, which may be the only one that is out of reach.
            is_hopeless = error.is_offline and all(each.package for each in self._good + libraries)
            if len(libraries) == 1 or is_hopeless:
                self._failed += [Failure(each, error.lines) for each in libraries]
            else:
                self._add(libraries[: len(libraries) // 2])
                self._add(libraries[len(libraries) // 2 :])
        else:
            shutil.rmtree(self._built)
            self._built = attempt
            self._good += libraries

    def _keep_what_worked(self) -> None:
        """A registry that is down must not cost tasks a library that they had."""
        old = self._installer.packages_in(self._link)
        good = {each.package for each in self._good}
        packages: set[str] = set()
        for place, failure in enumerate(self._failed):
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
        return self._record.read_text().split() if self._record.exists() else []

    def _abandoned(self, libraries: list[Library], lines: list[str]) -> InstallResult:
        recorded = self._recorded()
        failed = [Failure(each, lines, each.name in recorded) for each in libraries]
        return InstallResult([], self._failed + failed)
