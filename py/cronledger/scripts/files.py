"""A Project's scripts and config files, under the policy. Each change is audited."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder, FolderEntry, Parts, parts_of
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.panel_folders import config_folder
from cronledger.runtime.sandbox.project import shares_its_folders
from cronledger.store.policy import Actor, auditing, authorize, may, require_allowed, verdict_of
from cronledger.store.readiness import writing

# Where logins, tokens and keys are kept, and the panel's copies of the Envs.
_CREDENTIALS = {".git", ".ssh", "ssh.d", ".netrc", ".git-credentials", ".npmrc"}
_PANEL_CREDENTIALS = {
    *"auth.json token.json grpc cookie.sh env.sh env.js env.py".split(),
    *"crontab.list dependence-proxy.sh".split(),
}
_AUDITED_BYTES = 255
# The config folder is on every task's PYTHONPATH, and a shell will source a file of any name.
# So all in it counts as code, except these. A folder with a dot may be a package's metadata.
_DATA_FILE = re.compile(r"([^./]+/)*[^./][^/]*\.(json|ya?ml|toml|ini|txt|csv)")
_NOT_MERE_DATA = re.compile(
    r"auth|token|cookie|login|passw|secret|credential|session|(^|/)(bak/|env\.)"
    r"|package(-lock)?\.json|tsconfig|pyproject|requirements|\.(sh|py|[cm]?js|ts)\."
)


class Files:
    def __init__(self, actor: Actor, kind: str, folder: Folder) -> None:
        self._actor, self._kind, self._folder = actor, kind, folder

    def entries(self, parts: Parts) -> list[FolderEntry]:
        authorize(self._actor, f"{self._kind}.read")
        return self._folder.entries(parts)

    def read(self, parts: Parts) -> bytes | None:
        authorize(self._actor, f"{self._kind}.read")
        return self._folder.read(parts)

    def write(self, parts: Parts, data: bytes) -> None:
        with file_change(self._actor, f"{self._kind}.write", parts):
            self._folder.write(parts, data)

    def replace(self, parts: Parts, seen: bytes | None, data: bytes) -> None:
        """Only if it is still as it was seen. None is a file that was not there."""
        with file_change(self._actor, f"{self._kind}.write", parts):
            if self._folder.read(parts) != seen:
                code = "file_exists" if seen is None else "edited_meanwhile"
                raise Refusal(code, path="/".join(parts))
            self._folder.write(parts, data)

    def write_all(self, folder: Parts, contents: Mapping[str, bytes], *, replacing: bool) -> None:
        """By name. Every name is judged before any file is written."""
        files = [(parts_of(*folder, name), data) for name, data in contents.items()]
        for parts, _ in files:
            if self.read(parts) is not None and not replacing:
                raise Refusal("file_exists", path="/".join(parts))
        for parts, data in files:
            self.write(parts, data)

    def make_folder(self, parts: Parts) -> None:
        with file_change(self._actor, f"{self._kind}.write", parts):
            self._folder.make_folder(parts)

    def rename(self, parts: Parts, new_parts: Parts) -> None:
        with file_change(self._actor, f"{self._kind}.write", parts):
            self._folder.rename(parts, new_parts)

    def remove(self, parts: Parts) -> None:
        with file_change(self._actor, f"{self._kind}.write", parts):
            self._folder.remove(parts)


class ConfigFiles:
    """Whoever may not write code reaches only plain data, and so not config.sh's secrets."""

    def __init__(self, actor: Actor, files: Files) -> None:
        self._actor, self._files = actor, files

    def names(self) -> list[str]:
        return [entry.name for entry in self._files.entries([]) if not entry.is_folder]

    def read(self, parts: Parts) -> bytes | None:
        self._require_data(parts)
        return self._files.read(parts)

    def write(self, parts: Parts, data: bytes) -> None:
        self._require_data(parts)
        self._files.write(parts, data)

    def _require_data(self, parts: Parts) -> None:
        path = "/".join(parts).lower()
        is_data = _DATA_FILE.fullmatch(path) and not _NOT_MERE_DATA.search(path)
        if not (is_data or may(self._actor, "code.write")):
            with auditing(self._actor, "config_file_is_not_data", "code.write"):
                raise Refusal("config_file_is_not_data")


@contextmanager
def file_change(actor: Actor, operation: str, parts: Parts) -> Iterator[None]:
    """The block runs if it is allowed. If it fails, no event is kept."""
    path = "/".join(parts).encode()[-_AUDITED_BYTES:].decode(errors="ignore")
    with writing(actor.store):
        verdict = verdict_of(actor, "record_file_change", operation=operation, path=path)
        if verdict["outcome"] == "allowed":
            yield
            return
    require_allowed(verdict)


def scripts_of(actor: Actor, node_context: NodeContext) -> Files:
    return Files(actor, "script", scripts_folder_of(actor, node_context))


def scripts_folder_of(actor: Actor, node_context: NodeContext) -> Folder:
    scripts = node_context.scripts_of(actor.project_id)
    if scripts is None:
        raise Refusal("scripts_folder_unknown")
    require_own_folders(actor, node_context)
    config = config_folder(node_context.home, actor.project_id, scripts)
    withheld = [config, *(config / name for name in _PANEL_CREDENTIALS), config.with_name("db")]
    return Folder(scripts, _CREDENTIALS, withheld + _ours(actor, node_context))


def configs_of(actor: Actor, node_context: NodeContext) -> ConfigFiles:
    require_own_folders(actor, node_context)
    config = config_folder(
        node_context.home, actor.project_id, node_context.scripts_of(actor.project_id)
    )
    withheld = [*(config / name for name in _PANEL_CREDENTIALS), *_ours(actor, node_context)]
    folder = Folder(config, _CREDENTIALS | _PANEL_CREDENTIALS, withheld)
    return ConfigFiles(actor, Files(actor, "config", folder))


def require_own_folders(actor: Actor, node_context: NodeContext) -> None:
    """In the first Project's folders, a later one could read config.sh, or change a script."""
    project = actor.store.call("project_sandboxes", project_id=actor.project_id)
    if project.get("is_sandboxed") and shares_its_folders(
        node_context, actor.project_id, project["first_project_id"]
    ):
        raise Refusal("folder_is_the_first_projects", project_id=actor.project_id)


def _ours(actor: Actor, node_context: NodeContext) -> list[Path]:
    """An owner may have put the home or the store among the scripts."""
    if actor.store.is_postgres:
        return [node_context.home.path]
    file = actor.store.call("store_file")["file"]
    return [node_context.home.path, *(Path(file + end) for end in ("", "-wal", "-shm", "-journal"))]
