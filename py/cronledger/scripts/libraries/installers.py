"""npm and pip: each fills an empty folder, and can bring packages over from an older one."""

import csv
import json
import os
import pwd
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import ClassVar

from cronledger.model.environment import child_environment
from cronledger.runtime.launch.run_as import popen_options
from cronledger.scripts.libraries.names import Kind, Library

_LAST_LINES = 10
# How npm, and how pip, say that they did not reach the registry.
_OFFLINE = re.compile(
    r"^npm \S+ code (?:ENOTFOUND|EAI_AGAIN|ECONN\w+|ETIMEDOUT|E\w+UNREACH|\w*CERT\w*)"
    r"|after connection broken by.*\(from versions: none\)",
    re.MULTILINE | re.DOTALL,
)


class InstallFailed(Exception):
    def __init__(self, *lines: str, is_offline: bool = False) -> None:
        self.lines, self.is_offline = list(lines), is_offline

    @property
    def cause(self) -> str:
        """Both installers end on advice or a log's path, so this is their first error."""
        return next((line for line in self.lines if "err" in line[:10].lower()), self.lines[-1])


@contextmanager
def with_rights_of(account: pwd.struct_passwd | None) -> Iterator[None]:
    """For work in folders that this user can change, and so can fill with links to anywhere."""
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
    supplied: ClassVar[tuple[str, ...]]  # by the panel's image
    reconciles_versions: ClassVar[bool]  # or of two for one package, it silently takes the last

    def __init__(self, account: pwd.struct_passwd | None, variables: dict[str, str]) -> None:
        self._account, self._variables = account, variables

    @abstractmethod
    def install(self, folder: Path, names: list[str]) -> None: ...

    @abstractmethod
    def packages_in(self, folder: Path) -> set[str]: ...

    @abstractmethod
    def bring_over(self, old: Path, new: Path, packages: set[str]) -> None:
        """With all that they need, and without fetching them. What `new` has stays."""

    def run(self, folder: Path, *arguments: str) -> None:
        try:
            done = subprocess.run(
                [*self.program, *arguments],
                cwd=folder,
                env=child_environment(self._variables, without_vaults=True),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                umask=0o022,  # tasks may run as another user
                check=False,
                **(popen_options(self._account) if self._account else {}),
            )
        except OSError as error:
            raise InstallFailed(f"{self.program[0]}: {error.strerror}") from None
        if done.returncode:
            # A mirror in the user's own configuration may have a password.
            said = re.sub(r"://[^/\s]*@", "://", done.stdout.decode(errors="replace"))
            lines = [line for line in said.splitlines() if line.strip()]
            last_lines = lines[-_LAST_LINES:] or [f"It ended with {done.returncode}."]
            raise InstallFailed(*last_lines, is_offline=bool(_OFFLINE.search(said)))


class Npm(Installer):
    kind = "node"
    program = ("npm",)
    # ts-node fails with TypeScript 7, and undici 7 does not load on Node 18.
    supplied = ("typescript@5", "ts-node@10", "undici@6")
    reconciles_versions = False

    def install(self, folder: Path, names: list[str]) -> None:
        here = ("--prefix", str(folder), "--global=false", "--save", "--save-prod")
        self.run(folder, "install", *here, "--no-audit", "--no-fund", "--", *names)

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
            (new / "package.json").write_text(json.dumps({"dependencies": wanted}))
        self.install(new, [])

    def _dependencies(self, folder: Path) -> dict[str, str]:
        if not (folder / "package.json").exists():
            return {}
        return dict(json.loads((folder / "package.json").read_bytes()).get("dependencies", {}))


class Pip(Installer):
    kind = "python"
    program = ("python3", "-m", "pip")
    supplied = ("requests",)
    reconciles_versions = True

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
    return Library("python", re.split(r"[\s;(]", requirement)[0]).package or ""
