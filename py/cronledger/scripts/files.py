"""A Project's scripts, under the policy, with a record of each change."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import MAX_FILE_BYTES, Folder, FolderEntry, Parts, parts_of
from cronledger.model.line_ends import runnable
from cronledger.model.text import printable
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.panel_folders import config_folder
from cronledger.runtime.sandbox.project_layout import shares_its_folders
from cronledger.scripts.recording import HELD, Recorder, Text, file_change, times_in_runs
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize
from cronledger.store.readiness import writing

# Where logins, tokens and keys are kept, and the panel's copies of the Envs.
CREDENTIALS = {".git", ".ssh", "ssh.d", ".netrc", ".git-credentials", ".npmrc"}
PANEL_CREDENTIALS = {
    *"auth.json token.json grpc cookie.sh env.sh env.js env.py".split(),
    *"crontab.list dependence-proxy.sh".split(),
}
_MADE_AGAIN = ("node_modules", "__pycache__", ".pnpm-store")  # so they need no versions


class Scripts:
    """Each change first keeps what it replaces. The file changes once the record is committed."""

    def __init__(self, actor: Actor, folder: Folder, recorder: Recorder) -> None:
        self.actor, self._folder, self.recorder = actor, folder, recorder

    def parts_of(self, path: str) -> Parts:
        """Splits a path as a person gives it, perhaps with the scripts folder in front."""
        return parts_of(path.removeprefix(f"{self._folder.path}/"))

    def entries(self, parts: Parts) -> list[FolderEntry]:
        authorize(self.actor, "script.read", "/".join(parts))
        return self._folder.entries(parts)

    @property
    def path(self) -> Path:
        return self._folder.path

    def entry(self, parts: Parts) -> FolderEntry:
        """Describes a file or a folder, and refuses one that is not there."""
        authorize(self.actor, "script.read", "/".join(parts))
        if not (entry := self._folder.entry(parts)):
            raise Refusal("path_unknown")
        return entry

    def read(self, parts: Parts) -> bytes | None:
        authorize(self.actor, "script.read", "/".join(parts))
        return self._folder.read(parts)

    def owner(self, parts: Parts) -> int | None:
        """Returns the id of the subscription whose pulls write this file."""
        return self._row("script_owner", "/".join(parts)).get("subscription_id")

    def pulled_place(self, parts: Parts) -> Row:
        """Finds the subscription's folder or file that the path is in or holds, or an empty row."""
        return self._row("pulled_place", "/".join(parts))

    def write(self, parts: Parts, data: bytes, *, is_exact: bool = False) -> None:
        with self.recorder.change(parts):
            self._write(parts, data if is_exact else runnable("/".join(parts), data))

    def replace(
        self, parts: Parts, seen: bytes | None, data: bytes, *, is_kept: bool = True
    ) -> None:
        """Writes a file only if it is still as it was seen. None is a file that was not there."""
        with self.recorder.change(parts):
            if self._folder.read(parts) != seen:
                code = "file_exists" if seen is None else "edited_meanwhile"
                raise Refusal(code, path="/".join(parts))
            self._write(parts, runnable("/".join(parts), data), is_kept=is_kept)

    def write_all(self, folder: Parts, contents: Mapping[str, bytes], *, replacing: bool) -> None:
        """Writes several files into a folder. Every name is checked before any file is written."""
        files = [(parts_of(*folder, name), data) for name, data in contents.items()]
        for parts, _ in files:
            if self.read(parts) is not None and not replacing:
                raise Refusal("file_exists", path="/".join(parts))
        for parts, data in files:
            self.write(parts, data)

    def make_folder(self, parts: Parts) -> None:
        with file_change(self.actor, "script.write", parts):
            self.actor.store.until_committed(self._folder.making_folder(parts))

    def move(self, parts: Parts, target: str) -> Parts:
        """Moves as `mv` does: into a folder that exists or ends in a slash. Returns the path."""
        authorize(self.actor, "script.write", "/".join(parts))
        self.entry(parts)
        new_parts = self.parts_of(target)
        found = self._folder.entry(new_parts) if new_parts else None
        if list(new_parts) == list(parts):
            return parts
        if target.endswith("/") or not new_parts or (found and found.is_folder):
            new_parts = [*new_parts, parts[-1]]
        with writing(self.actor.store):
            self.actor.store.until_committed(self._folder.making_folder(new_parts[:-1]))
            self.rename(parts, new_parts)
        return new_parts

    def rename(self, parts: Parts, new_parts: Parts) -> None:
        """Renames a path. It never replaces a file, so one too large to keep may still move."""
        with self.recorder.change(parts):
            self.actor.store.until_committed(self._folder.renaming(parts, new_parts))
            # Outside of its sandbox, the owner's scripts would write through a link in it.
            old, new = (self.pulled_place(each).get("place") for each in (parts, new_parts))
            leaves = old not in (None, new)
            if leaves and (link := self._folder.first_link(parts)):
                raise Refusal("pulled_folder_has_a_link", path=printable(link))
            for each, entry in self._files_at(parts):
                if entry.size <= MAX_FILE_BYTES and (text := self._note_removal(each)):
                    path = "/".join([*new_parts, *each[len(parts) :]])
                    self.recorder.put_version(path, "saved", Text(text.digest, text.size))
                    self._note_edit(path, text.digest, None)

    def remove(self, parts: Parts) -> None:
        with self.recorder.change(parts):
            self.actor.store.until_committed(self._folder.removing(parts))
            for each, _ in self._files_at(parts):
                self._note_removal(each)

    def keep(self, parts: Parts) -> None:
        """Has pulls leave the owner's text, and brings it back if a pull or a run replaced it."""
        path = "/".join(parts)
        with self.recorder.change(parts):
            owner, edit, found = self._pulled_file(parts)
            if edit and (not found or self._has_displaced(found, edit)):
                if (data := self.recorder.texts.read(edit["digest"])) is None:
                    raise Refusal("script_version_not_here", path=path)
                self._write(parts, data)
            elif found:
                upstream = self._upstream(path, edit, found)
                self.recorder.put_edit(path, owner, "kept", found.digest, upstream)
            else:
                raise Refusal("path_unknown")

    def follow(self, parts: Parts) -> bool:
        """Gives an edit up. Returns whether upstream's text is in place without another pull."""
        path = "/".join(parts)
        with self.recorder.change(parts):
            owner, edit, found = self._pulled_file(parts)
            upstream = self._upstream(path, edit, found)
            if upstream == "" and edit["state"] in HELD:
                self.actor.store.until_committed(self._folder.removing(parts))
                self.recorder.put_version(path, "removed")
            elif upstream and (data := self.recorder.texts.read(upstream)) is not None:
                self._write(parts, data)
            elif found:
                self.recorder.put_edit(path, owner, "released", found.digest, upstream)
                return False
            self.recorder.forget_edit(path)
            return upstream is not None

    def _has_displaced(self, found: Text, edit: Row) -> bool:
        if found.digest == edit["digest"]:
            return False
        by_a_run = times_in_runs(self.actor, edit["subscription_id"], [found.written_at_ms])
        return bool(by_a_run) or self._is_pulled(edit["path"], found)

    def _pulled_file(self, parts: Parts) -> tuple[int, Row, Text | None]:
        if (owner := self.owner(parts)) is None:
            raise Refusal("script_is_not_pulled", path="/".join(parts))
        return owner, self._row("script_edit", "/".join(parts)), self._keep_present_text(parts)

    def _write(self, parts: Parts, data: bytes, *, is_kept: bool = True) -> None:
        path = "/".join(parts)
        if len(data) > MAX_FILE_BYTES:
            raise Refusal("file_too_large")
        self.actor.store.until_committed(self._folder.writing(parts, data))
        before, text = self._keep_present_text(parts), self.recorder.text(data)
        self.recorder.put_version(path, "saved", text)
        self._note_edit(path, text.digest, before, is_kept=is_kept)

    def _note_edit(
        self, path: str, digest: str, before: Text | None, *, is_kept: bool = True
    ) -> None:
        """Records an edit of a pulled file. What a run writes through the API is none."""
        owner = self.owner(path.split("/"))
        if owner is None or self.actor.subject_id.startswith("run/"):
            return
        upstream = self._upstream(path, self._row("script_edit", path), before)
        if digest == upstream:
            self.recorder.forget_edit(path)
        else:
            self.recorder.put_edit(path, owner, "kept" if is_kept else "released", digest, upstream)

    def _upstream(self, path: str, edit: Row, found: Text | None) -> str | None:
        """Returns the digest of upstream's text, as the last pull had it, if that is known."""
        if edit.get("state") not in HELD and found and self._is_pulled(path, found):
            return found.digest
        return edit.get("upstream")

    def _is_pulled(self, path: str, text: Text) -> bool:
        return bool(self._row("script_was_pulled", path, digest=text.digest))

    def _note_removal(self, parts: Parts) -> Text | None:
        text = self._keep_present_text(parts)
        self.recorder.put_version("/".join(parts), "removed")
        self.recorder.forget_edit("/".join(parts))
        return text

    def _keep_present_text(self, parts: Parts) -> Text | None:
        entry = self._folder.entry(parts)
        if entry and entry.size > MAX_FILE_BYTES:
            raise Refusal("script_too_large_to_keep", path="/".join(parts))
        if not entry or (data := self._folder.read(parts)) is None:
            return None
        text = self.recorder.text(data, entry.changed_at_ms)
        self.recorder.put_version("/".join(parts), "found", text)
        return text

    def _files_at(self, parts: Parts) -> Iterator[tuple[Parts, FolderEntry]]:
        """Yields the file at the path, or all the files below it."""
        entry = self._folder.entry(parts)
        if entry and not entry.is_folder:
            yield parts, entry
        elif entry and entry.name not in _MADE_AGAIN:
            for inner in self._folder.entries(parts):
                yield from self._files_at(parts_of(*parts, inner.name))

    def _row(self, query: str, path: str, **asked: object) -> Row:
        return self.actor.store.call(query, project_id=self.actor.project_id, path=path, **asked)


def scripts_of(actor: Actor, node_context: NodeContext) -> Scripts:
    folder = scripts_folder_of(actor, node_context)
    return Scripts(actor, folder, Recorder(actor, node_context.home))


def scripts_folder_of(actor: Actor, node_context: NodeContext) -> Folder:
    scripts = node_context.scripts_of(actor.project_id)
    if scripts is None:
        raise Refusal("scripts_folder_unknown")
    require_own_folders(actor, node_context)
    config = config_folder(node_context.home, actor.project_id, scripts)
    withheld = [config, *(config / name for name in PANEL_CREDENTIALS), config.with_name("db")]
    return Folder(scripts, CREDENTIALS, withheld + own_paths(actor, node_context))


def require_own_folders(actor: Actor, node_context: NodeContext) -> None:
    """Keeps a later Project out of the first one's folders, with their config.sh and scripts."""
    project = actor.store.recall("project_sandboxes", project_id=actor.project_id)
    if project.get("is_sandboxed") and shares_its_folders(
        node_context, actor.project_id, project["first_project_id"]
    ):
        raise Refusal("folder_is_the_first_projects", project_id=actor.project_id)


def own_paths(actor: Actor, node_context: NodeContext) -> list[Path]:
    """Lists the home and the store's files, which an owner may have put among the scripts."""
    if actor.store.is_postgres:
        return [node_context.home.path]
    file = actor.store.call("store_file")["file"]
    return [node_context.home.path, *(Path(file + end) for end in ("", "-wal", "-shm", "-journal"))]
