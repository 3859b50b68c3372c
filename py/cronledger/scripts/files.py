"""A Project's scripts and config files, under the policy. Each change is audited."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder, FolderEntry, Parts, parts_of
from cronledger.runtime.launch.panel_folders import config_folder
from cronledger.runtime.context import NodeContext
from cronledger.store.policy import Actor, authorize, require_allowed, verdict_of
from cronledger.store.readiness import writing

# Where logins, tokens and keys are kept, and the panel's copies of the Envs.
_CREDENTIALS = {".git", ".ssh", "ssh.d", ".netrc", ".git-credentials", ".npmrc"}
_PANEL_CREDENTIALS = {
    *"auth.json token.json grpc cookie.sh env.sh env.js env.py".split(),
    *"crontab.list dependence-proxy.sh".split(),
}
_AUDITED_BYTES = 255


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
    config = config_folder(node_context.home, actor.project_id, scripts)
    withheld = [config, *(config / name for name in _PANEL_CREDENTIALS), config.with_name("db")]
    return Folder(scripts, _CREDENTIALS, withheld + _ours(actor, node_context))


def configs_of(actor: Actor, node_context: NodeContext) -> Files:
    config = config_folder(
        node_context.home, actor.project_id, node_context.scripts_of(actor.project_id)
    )
    tokens = [config / name for name in ("auth.json", "token.json")]
    names = _CREDENTIALS | _PANEL_CREDENTIALS
    return Files(actor, "config", Folder(config, names, tokens + _ours(actor, node_context)))


def _ours(actor: Actor, node_context: NodeContext) -> list[Path]:
    """An owner may have put the home or the store among the scripts."""
    if actor.store.is_postgres:
        return [node_context.home.path]
    file = actor.store.call("store_file")["file"]
    return [node_context.home.path, *(Path(file + end) for end in ("", "-wal", "-shm", "-journal"))]
