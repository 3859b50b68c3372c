"""config.sh and the global hooks. What was approved is what runs, whatever is on disk."""

import os
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, TypedDict, cast

from cronledger.keys.kept_secrets import put_secrets, revisions_of, secret_ref_of
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.hooks import (
    CONFIG,
    EXTRA,
    HOOK_NAMES,
    Hook,
    code_lines,
    read_hook_file,
    text_digest,
)
from cronledger.model.scripts import data_folder_of
from cronledger.model.shell.config_file import assignments
from cronledger.model.shell.config_settings import (
    DELAY_DEFAULTS,
    SETTING_OF_VARIABLE,
    edited_settings,
)
from cronledger.model.shell.downloads import downloads_and_runs
from cronledger.model.syntax import require_syntax
from cronledger.settings.values import list_settings, set_settings
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, perform
from cronledger.store.readiness import writing
from cronledger.store.targets import named

_KIND = "hook"


class ListedHook(TypedDict):
    name: str
    revision: int | None  # none if it is not in the store
    lines: int | None  # of code
    created_by: str | None
    created_at_ms: int | None
    file: str | None  # on disk: same, changed or not_imported; none if it is absent or empty


class HookRevision(TypedDict):
    name: str
    revision: int
    operation: str
    created_by: str
    created_at_ms: int


class Saved(NamedTuple):
    hooks: list[str]  # that got a new revision
    settings: list[str]  # that now are as config.sh says


def config_folder_of(scripts: Path | None) -> Path | None:
    data = data_folder_of(scripts) if scripts else None
    return data / "config" if data else None


def hook_files(folder: Path, names: Collection[str] = HOOK_NAMES) -> dict[str, str]:
    found = (name for name in names if os.path.isfile(folder / name))
    return {name: read_hook_file(name, folder / name) for name in found}


def files_to_import(folder: Path | None, names: Collection[str]) -> dict[str, str]:
    """Reads hooks from a config folder or the data folder above. extra.sh comes only by name."""
    if folder and os.path.isdir(folder / "config"):
        folder /= "config"
    if folder and names:
        return {name: read_hook_file(name, folder / name) for name in names}
    texts = hook_files(folder, [name for name in HOOK_NAMES if name != EXTRA]) if folder else {}
    if not texts:
        raise Refusal("hook_files_missing", folder=folder or Phrase("the_data_folder"))
    return texts


def stored_hooks(actor: Actor, secret_store: SecretStore) -> dict[str, tuple[Row, Hook]]:
    """Reads the hooks with no audit event, so the caller must show none of their text."""
    rows = list(actor.store.rows("kept_secrets", project_id=actor.project_id, kind=_KIND))
    return {
        row["name"]: (row, Hook.from_bytes(secret_store.read(row["secret_ref"]))) for row in rows
    }


def list_hooks(
    actor: Actor, secret_store: SecretStore, config_folder: Path | None
) -> Iterator[ListedHook]:
    authorize(actor, "task.read")
    stored = stored_hooks(actor, secret_store)
    for name in HOOK_NAMES:
        row, hook = stored.get(name, ({}, None))
        digest, has_code = _on_disk(config_folder, name)
        file = "not_imported" if has_code else None
        if hook and digest:
            file = "same" if digest == hook.file_digest else "changed"
        if hook or file:
            yield {
                "name": name,
                "revision": row.get("revision"),
                "lines": code_lines(hook.text) if hook else None,
                "created_by": row.get("created_by"),
                "created_at_ms": row.get("created_at_ms"),
                "file": file,
            }


def _on_disk(folder: Path | None, name: str) -> tuple[str | None, bool]:
    """Returns the file's digest, and whether it has code."""
    try:
        text = hook_files(folder, [name]).get(name) if folder else None
    except (Refusal, OSError):
        return "unreadable", True
    if text is None:
        return None, False
    return text_digest(text), code_lines(text) > 0


def hook_revisions(actor: Actor) -> dict[str, int]:
    return revisions_of(actor, _KIND)


def hook_history(actor: Actor) -> Iterator[HookRevision]:
    authorize(actor, "task.read")
    for row in actor.store.rows("secret_history", project_id=actor.project_id, kind=_KIND):
        del row["secret_ref"]
        yield cast(HookRevision, row)


def show_hook(
    actor: Actor, secret_store: SecretStore, name: str, revision: int | None = None
) -> str:
    """Returns a hook's text. The reading is audited."""
    perform(actor, "begin_secret_change", operation="hook.read", target=name)
    if secret_ref := secret_ref_of(actor, _KIND, name, revision):
        return Hook.from_bytes(secret_store.read(secret_ref)).text
    if revision:
        raise Refusal("hook_revision_unknown", name=name, revision=revision)
    raise Refusal("hook_unknown", project_id=actor.project_id, name=name)


def show_hook_file(actor: Actor, config_folder: Path | None, name: str) -> str:
    """Reads the hook's file on the disk, which is not what runs. The reading is audited."""
    perform(actor, "begin_secret_change", operation="hook.read", target=name)
    return files_to_import(config_folder, [name])[name]


def set_hooks(
    actor: Actor,
    secret_store: SecretStore,
    texts: Mapping[str, str],
    config_folder: Path | None,
    *,
    accept_downloads: bool = False,
    seen: Mapping[str, int] | None = None,
) -> Saved:
    """Saves all the hooks or none, with the settings whose lines in config.sh have changed."""
    authorize(actor, "hook.set", named(texts))
    stored = {name: hook for name, (_, hook) in stored_hooks(actor, secret_store).items()}
    for name, text in texts.items():
        if name not in stored or text != stored[name].text:
            require_syntax(name, text)
    old = stored[CONFIG].text if CONFIG in stored else ""
    settings = _settings_to_set(actor, old, texts.get(CONFIG, old))
    with writing(actor.store):
        if settings:
            set_settings(actor, settings, secret_store=secret_store)
        changed = _differing(stored, texts, config_folder, accept_downloads=accept_downloads)
        if changed:
            put_secrets(actor, secret_store, "hook.set", _KIND, changed, seen)
    return Saved(list(changed), list(settings))


def _settings_to_set(actor: Actor, old: str, new: str) -> dict[str, str | None]:
    settings = edited_settings(old, new)
    if settings.get("random-delay"):  # it comes with the panel's defaults, as in an adoption
        never_set = {each["name"] for each in list_settings(actor) if not each["revision"]}
        for variable in sorted(DELAY_DEFAULTS.keys() - assignments(new).keys()):
            if (name := SETTING_OF_VARIABLE[variable]) in never_set:
                settings[name] = DELAY_DEFAULTS[variable]
    return settings


def keep_hooks(actor: Actor, secret_store: SecretStore, texts: Mapping[str, str]) -> None:
    """Saves a panel's hooks as it ran them: with no syntax check, and no change of a setting."""
    authorize(actor, "hook.set", named(texts))
    stored = {name: hook for name, (_, hook) in stored_hooks(actor, secret_store).items()}
    if changed := _differing(stored, texts, None, accept_downloads=False):
        put_secrets(actor, secret_store, "hook.set", _KIND, changed)


def _differing(
    stored: Mapping[str, Hook],
    texts: Mapping[str, str],
    config_folder: Path | None,
    *,
    accept_downloads: bool,
) -> dict[str, bytes]:
    """Returns the hooks that differ from the stored ones, in the form that the store keeps."""
    changed = {}
    for name, text in texts.items():
        file_digest, _ = _on_disk(config_folder, name)
        hook = Hook(text, file_digest or text_digest(text))
        if hook != stored.get(name):
            if not accept_downloads and downloads_and_runs(text):
                raise Refusal("hook_downloads_and_runs", name=name)
            changed[name] = hook.to_bytes()
    return changed


def remove_hook(actor: Actor, secret_store: SecretStore, name: str) -> int:
    """Removes a hook. Returns the revision that it had, which can still be shown."""
    authorize(actor, "hook.remove", name)
    revisions = hook_revisions(actor)
    if name not in revisions:
        raise Refusal("hook_unknown", project_id=actor.project_id, name=name)
    put_secrets(actor, secret_store, "hook.remove", _KIND, {name: None})
    return revisions[name]
