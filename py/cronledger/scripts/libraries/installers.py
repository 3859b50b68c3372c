"""npm and pip: each fills an empty folder, and can bring packages over from an older one."""

import csv
import json
import os
import pwd
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import ClassVar

from cronledger.model.environment import child_environment
from cronledger.model.libraries import python_package
from cronledger.runtime.launch.run_as import popen_options
from cronledger.scripts.libraries.logins import without_logins
from cronledger.scripts.libraries.names import Kind, Library

NOT_INSTALLED, OFFLINE = "library_not_installed", "registry_unreachable"

_LAST_LINES = 10
_LOAD_SECONDS = 120
_LOAD_CHECK = Path(__file__).with_name("load.js")
# How npm, and how pip, say that they did not reach the registry.
_OFFLINE = re.compile(
    r"^npm \S+ code (?:ENOTFOUND|EAI_AGAIN|ECONN\w+|ETIMEDOUT|E\w+UNREACH|\w*CERT\w*)"
    r"|after connection broken by.*\(from versions: none\)",
    re.MULTILINE | re.DOTALL,
)


class InstallFailed(Exception):
    def __init__(self, *lines: str, code: str = NOT_INSTALLED) -> None:
        self.lines, self.code = list(lines), code

    @property
    def cause(self) -> str:
        """Returns the first error, since both installers end on advice or a log's path."""
        return next((line for line in self.lines if "err" in line[:10].lower()), self.lines[-1])


@contextmanager
def with_rights_of(account: pwd.struct_passwd | None) -> Iterator[None]:
    """Acts as this user, who can fill the folders that they own with links to anywhere."""
    if account is None:
        yield
        return
    group, groups = os.getegid(), os.getgroups()
    os.setgroups(os.getgrouplist(account.pw_name, account.pw_gid))
    os.setegid(account.pw_gid)
    os.seteuid(account.pw_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)


class Installer(ABC):
    kind: ClassVar[Kind]
    program: ClassVar[tuple[str, ...]]
    absence: ClassVar[str]  # the code for a machine without it

    def __init__(
        self,
        account: pwd.struct_passwd | None,
        variables: Mapping[str, str],
        network: Mapping[str, str],
    ) -> None:
        """`network` has the variables that only fetching needs. They may hold a login."""
        self._account, self._variables, self._network = account, variables, network

    @abstractmethod
    def install(self, folder: Path, names: list[str]) -> None: ...

    @abstractmethod
    def packages_in(self, folder: Path) -> set[str]: ...

    @abstractmethod
    def bring_over(self, old: Path, new: Path, packages: set[str]) -> None:
        """Copies packages and their dependencies, without fetching. What `new` has stays."""

    def load_fault(self, folder: Path, package: str) -> list[str]:
        """Says why a script could not load the package. pip fails by itself in that case."""
        return []

    def package_of(self, folder: Path, library: Library) -> str | None:
        return library.package

    def run(self, folder: Path, *arguments: str, **variables: str) -> None:
        self._run(folder, [*self.program, *arguments], {**self._network, **variables})

    def _run(
        self, folder: Path, words: list[str], variables: dict[str, str], seconds: int | None = None
    ) -> None:
        environment = child_environment({**self._variables, **variables}, without_vaults=True)
        try:
            done = subprocess.run(
                words,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                umask=0o022,  # tasks may run as another user
                timeout=seconds,
                check=False,
                **(popen_options(self._account) if self._account else {}),
            )
        except OSError as error:
            raise InstallFailed(f"{words[0]}: {error.strerror}") from None
        except subprocess.TimeoutExpired:
            raise InstallFailed(f"It had not ended after {seconds} seconds.") from None
        if done.returncode:
            said = done.stdout.decode(errors="replace")
            lines = [
                line for line in without_logins(said, environment).splitlines() if line.strip()
            ]
            last_lines = lines[-_LAST_LINES:] or [f"It ended with {done.returncode}."]
            code = OFFLINE if _OFFLINE.search(said) else NOT_INSTALLED
            raise InstallFailed(*last_lines, code=code)


class Npm(Installer):
    kind = "node"
    program = ("npm",)
    absence = "npm_missing"

    def install(self, folder: Path, names: list[str]) -> None:
        self._install(folder, names, {})

    def _install(self, folder: Path, names: list[str], kept: dict[str, str]) -> None:
        """npm 12 runs no install script, and takes no URL, unless told. The owner chose these."""
        sources = [_source_of(name) for name in [*names, *map("@".join, kept.items())]]
        manifest = {"dependencies": kept, "allowScripts": dict.fromkeys(sources, True)}
        with with_rights_of(self._account):
            (folder / "package.json").write_text(json.dumps(manifest))
        has_urls = any(Library(self.kind, source).package != source for source in sources)
        urls = {"npm_config_allow_git": "all", "npm_config_allow_remote": "all"} if has_urls else {}
        here = ("--prefix", str(folder), "--global=false", "--save", "--save-prod")
        quietly = ("--no-audit", "--no-fund", "--no-update-notifier")
        self.run(folder, "install", *here, *quietly, "--", *names, **urls)
        with with_rights_of(self._account):
            # node-gyp writes npm's settings there, with any login, and sandboxes can read it.
            for path in list(folder.glob("node_modules/**/build/config.gypi")):
                path.unlink()

    def load_fault(self, folder: Path, package: str) -> list[str]:
        words = ["node", "-e", _LOAD_CHECK.read_text("utf-8"), "--", package]
        try:
            self._run(folder, words, {}, _LOAD_SECONDS)
        except InstallFailed as error:
            return error.lines
        return []

    def package_of(self, folder: Path, library: Library) -> str | None:
        """Finds the package of a URL or a path too, by the end of what npm has saved."""
        if library.package:
            return library.package
        with with_rights_of(self._account):
            saved = self._dependencies(folder)
        end = _last_part(library.name)
        found = [package for package in saved if saved[package] == library.name] or [
            package for package in saved if _last_part(saved[package]) == end
        ]
        return found[0] if len(found) == 1 else None

    def packages_in(self, folder: Path) -> set[str]:
        with with_rights_of(self._account):
            return set(self._dependencies(folder))

    def bring_over(self, old: Path, new: Path, packages: set[str]) -> None:
        # Given the old tree, npm leaves alone what still fits, and prunes what is not asked for.
        with with_rights_of(self._account):
            before = self._dependencies(old)
            wanted = {name: before[name] for name in packages} | self._dependencies(new)
            if (new / "node_modules").exists():
                shutil.rmtree(new / "node_modules")
            shutil.copytree(old, new, symlinks=True, dirs_exist_ok=True)
        self._install(new, [], wanted)

    def _dependencies(self, folder: Path) -> dict[str, str]:
        if not (folder / "package.json").exists():
            return {}
        return dict(json.loads((folder / "package.json").read_bytes()).get("dependencies", {}))


class Pip(Installer):
    kind = "python"
    program = ("python3", "-m", "pip")
    absence = "pip_missing"

    def install(self, folder: Path, names: list[str]) -> None:
        quietly = ("--quiet", "--no-input", "--disable-pip-version-check")
        self.run(folder, "install", "--target", str(folder), "--no-user", *quietly, "--", *names)

    def packages_in(self, folder: Path) -> set[str]:
        return set(self._distributions(folder))

    def bring_over(self, old: Path, new: Path, packages: set[str]) -> None:
        available, present = self._distributions(old), self.packages_in(new)
        pending = list(packages)
        while pending:
            package = pending.pop()
            if package in available and package not in present:
                present.add(package)
                with with_rights_of(self._account):
                    self._copy(available[package], old, new)
                pending += map(_package_of, available[package].requires or [])

    def _copy(self, distribution: metadata.Distribution, old: Path, new: Path) -> None:
        for file, *_ in csv.reader((distribution.read_text("RECORD") or "").splitlines()):
            # pip records bin/ as it was before --target moved it: some folders up.
            path = Path(*(part for part in Path(file).parts if part not in ("..", "/")))
            if (old / path).is_file() and not (new / path).exists():
                (new / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(old / path, new / path)

    def _distributions(self, folder: Path) -> dict[str, metadata.Distribution]:
        return {
            _package_of(path.name.partition("-")[0]): metadata.Distribution.at(path)
            for path in folder.glob("*.dist-info")
        }


def _package_of(requirement: str) -> str:
    return python_package(re.split(r"[^\w.-]", requirement)[0])


def _last_part(source: str) -> str:
    return source.replace(".git", "").rpartition("/")[2]


def _source_of(name: str) -> str:
    """Returns what npm knows a library by: its package in the registry, or else its URL or path."""
    package = Library("node", name).package
    rest = name.removeprefix(f"{package}@")
    if rest.startswith("npm:"):  # another name for a package
        return _source_of(rest.removeprefix("npm:"))
    return package if package and (rest == package or not re.search("[:/]", rest)) else rest
