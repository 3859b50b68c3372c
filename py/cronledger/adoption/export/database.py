"""The way back: a Project's tasks, Envs and subscriptions as a QingLong 2.21 database."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from cronledger.adoption.export.not_carried import OldPanelConfig, config_to_carry
from cronledger.adoption.export.rows import env_row, subscription_row, task_losses, task_row
from cronledger.adoption.export.scripts import files_to_carry
from cronledger.adoption.retirement.sealed_source import source_or_sealed_copy
from cronledger.envs import listing
from cronledger.keys.private_files import create_private, require_unused
from cronledger.keys.secret_store import SecretStore
from cronledger.model.units.duration import DAY_MS
from cronledger.model.urls import without_credentials
from cronledger.panel.config_folder import ConfigFolder
from cronledger.panel.libraries import KIND_OF_TYPE
from cronledger.panel.login import login_in_file, new_login, require_no_default_login_beside
from cronledger.panel.reader import open_panel
from cronledger.panel.settings import SETTING_OF_FIELD
from cronledger.panel.writer import NewPanel, dated, image_of, new_panel, panel_time
from cronledger.settings.secret_parts import whole_value
from cronledger.settings.values import list_settings, project_zone
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, perform
from cronledger.subscriptions.edit import QL_ALIAS
from cronledger.subscriptions.read import heads, source_of

_SWITCHES = {"adds_tasks": "pull-adds-tasks", "archives_tasks": "pull-archives-tasks"}

# What the file cannot say, or says otherwise. Each is followed by the numbers or names concerned.
NOTES = {
    "archived": "Archived tasks are left out",
    "shell_line": "The panel puts `task` in front of these shell lines. Check the tasks",
    "overlap": "In the panel a new run will stop one that is still going, for the tasks",
    "overlap_unchecked": "In the panel a run may start beside an unfinished one, for the tasks",
    "timezone": "The panel has one time zone, so it will keep other times for the tasks",
    "misfire": "The panel will not make up for a run that was missed, for the tasks",
    "retries": "The panel will not try a failed run again, for the tasks",
    "follows": "The panel will not start these tasks when the one that they follow succeeds",
    "boot_beside_schedule": "The panel will keep the schedule, and drop @boot, for the tasks",
    "crond_reads_differently": "The panel's crond may misread the schedules of the tasks",
    "fail_on": "The panel has no --fail-on, so that stays behind for the tasks",
    "no_notify": "The panel cannot keep notifications off for the tasks",
    "task_not_adoptable": "`adopt` could not take back the tasks",
    "sandbox": "The panel has no sandbox, and `adopt` would not restore it. These tasks are off",
    "subscription_off": "With no schedule, or under review or a hold, these subscriptions are off",
    "subscription_login": "No login is stored for the private subscriptions",
    "twins": "Two rows are alike, so the panel will not refuse a third in",
    "settings": "Set these in the panel's config.sh",
    "settings_unknown": "The panel has nothing like the settings",
    "hooks": "Copy what `cronledger hook show NAME` prints into the panel's config folder, for",
    "channels": "Set up in the panel the notification channels",
    "apps": "Add, reset or remove in the panel, as you did here, the apps",
    "scripts": "No script is in the file. Copy to the panel those that it lacks, or has otherwise",
    "old_tasks": "The old panel's tasks that were never adopted are kept",
    "old_subscriptions": "The old panel's subscriptions that were never adopted are kept",
    "old_envs": "The Project has no Envs, so the old panel's rows are kept",
    "dropped_envs": "The Project lacks these Env rows of the old panel, and they are left out",
}


@dataclass
class Exported:
    timezone: str
    tasks: int = 0
    envs: int = 0
    subscriptions: int = 0
    login: dict[str, str] | None = field(default=None, repr=False)  # if it was made for this file
    notes: dict[str, list[int | str]] = field(default_factory=lambda: defaultdict(list))

    def note(self, code: str, items: list[int] | list[str]) -> None:
        if items:
            self.notes[code] += items


def export_project(
    actor: Actor,
    secret_store: SecretStore,
    path: Path,
    onto: Path | None = None,
    scripts: Path | None = None,
) -> Exported:
    """The file is private, and is there whole or not at all. The old panel is only read."""
    authorize(actor, "project.export")
    require_unused(path)
    require_no_default_login_beside(path)
    old, old_panel_config = None, OldPanelConfig()
    files: list[str] = []
    if onto:
        with (
            source_or_sealed_copy(actor, secret_store, onto) as source,
            open_panel(source) as old_panel,
        ):
            old, old_panel_config = image_of(old_panel), OldPanelConfig.of(old_panel)
        files = files_to_carry(secret_store.home, actor.project_id, scripts, onto, source)
    with new_panel(old) as panel, create_private(path) as file:
        perform(actor, "begin_export", operation="project.export")
        with actor.store.snapshot():
            done = _Export(actor, secret_store, panel).write()
            for code, names in config_to_carry(actor, secret_store, old_panel_config).items():
                done.note(code, names)
        done.note("scripts", files)
        done.login = _give_login(panel, old_panel_config.config, actor.store.now_ms())
        file.write(panel.to_bytes())
    return done


def _give_login(panel: NewPanel, old_config: ConfigFolder, now_ms: int) -> dict[str, str] | None:
    """The old panel's own if it has one. Otherwise a new one, which is returned."""
    if panel.run("has_login"):
        return None
    old = login_in_file(old_config)
    new = None if old else new_login()
    panel.run("set_login", {"info": json.dumps(old or new), **dated(now_ms, now_ms)})
    return new


class _Export:
    def __init__(self, actor: Actor, secret_store: SecretStore, panel: NewPanel) -> None:
        self._actor, self._secret_store, self._panel = actor, secret_store, panel
        self._done = Exported(project_zone(actor).key)
        self._settings = {each["name"]: each for each in list_settings(actor)}
        self._ql_subscriptions: set[int] = set()  # the panel has only their `ql` lines
        self._hidden_words: dict[str, str] = {}

    def write(self) -> Exported:
        for head in heads(self._actor):
            self._write_subscription(head)
        self._write_tasks()
        self._write_envs()
        self._keep_what_was_never_adopted()
        self._write_zone_and_libraries()
        self._write_system_settings()
        self._done.note("twins", list(self._panel.tables_with_twins()))
        return self._done

    def _rows(self, query: str, **parameters: object) -> list[Row]:
        return list(self._actor.store.rows(query, project_id=self._actor.project_id, **parameters))

    def _write_subscription(self, head: Row) -> None:
        source, number = source_of(head, self._secret_store), head["subscription_id"]
        if (head["alias"] or "").startswith(QL_ALIAS):
            self._ql_subscriptions.add(number)
            for word in filter(None, (source.url, source.proxy)):
                self._hidden_words[without_credentials(word)] = word
            return
        defaults = {key: self._settings[name]["value"] == "true" for key, name in _SWITCHES.items()}
        row = subscription_row(head, source, defaults)
        self._panel.run("add_subscription", row)
        self._done.subscriptions += 1
        has_old_source = not head["secret_ref"] and self._panel.run("keep_old_source", row)
        if row["kind"] == "private-repo" and not (head["secret_ref"] or has_old_source):
            self._done.note("subscription_login", [number])
        if row["is_disabled"] and json.loads(head["spec_json"])["enabled"]:
            self._done.note("subscription_off", [number])

    def _write_tasks(self) -> None:
        shut_in = {row["number"] for row in self._rows("tasks_with_unexportable_sandbox")}
        for task in self._actor.store.rows("tasks_to_export", project_id=self._actor.project_id):
            # As it was adopted, and as an earlier export had it.
            birth = task["legacy_created_at"] or panel_time(task["added_at_ms"])
            self._panel.run("forget_task", {"id": task["number"], "created_at": birth})
            if task["legacy_id"]:
                origin = {"id": task["legacy_id"], "created_at": task["legacy_created_at"]}
                self._panel.run("forget_task", origin)
            if task["archived"]:
                self._done.note("archived", [task["number"]])
                continue
            row = task_row(task, self._hidden_words)
            if row["sub_id"] in self._ql_subscriptions:
                row["sub_id"] = None
            if task["number"] in shut_in:
                row["is_disabled"] = 1
                self._done.note("sandbox", [task["number"]])
            self._panel.run("add_task", row)
            self._done.tasks += 1
            for loss in task_losses(task, row, self._done.timezone):
                self._done.note(loss, [task["number"]])

    def _write_envs(self) -> None:
        secret_ref = self._rows("environment")[0]["secret_ref"]
        if secret_ref is None:
            self._done.note("old_envs", self._panel.run("keep_old_envs"))
            return
        for env in listing.listed(self._secret_store.open(secret_ref)):
            self._panel.run("add_env", env_row(env))
            self._done.envs += 1
        self._done.note("dropped_envs", self._panel.run("dropped_envs"))

    def _keep_what_was_never_adopted(self) -> None:
        for origin in self._rows("subscription_origins"):
            birth = origin["legacy_created_at"] or panel_time(origin["added_at_ms"])
            self._panel.run("forget_subscription", {"id": origin["id"], "created_at": birth})
        self._done.note("old_subscriptions", self._panel.run("keep_old_subscriptions"))
        self._done.note("old_tasks", self._panel.run("keep_old_tasks"))

    def _write_system_settings(self) -> None:
        """One that was never set here stays as the old panel has it."""
        fields: dict[str, int | str | None] = {}
        for theirs, name in SETTING_OF_FIELD.items():
            setting = self._settings[name]
            if not setting["is_set"]:
                fields |= {theirs: None} if setting["revision"] else {}
                continue
            text = whole_value(self._actor, self._secret_store, name)
            if name == "log-retention":
                fields[theirs] = math.ceil(int(text) / DAY_MS)
            else:
                fields[theirs] = int(text) if name == "concurrency" else text
        self._panel.run("patch_system_settings", {"fields_json": json.dumps(fields)})

    def _write_zone_and_libraries(self) -> None:
        now_ms = self._actor.store.now_ms()
        now = dated(now_ms, now_ms)
        self._panel.run("set_timezone", now | {"timezone": self._done.timezone})
        type_of_kind = {kind: panel_type for panel_type, kind in KIND_OF_TYPE.items()}
        for library in self._rows("libraries"):
            self._panel.run(
                "add_library", {**library, **now, "type": type_of_kind[library["kind"]]}
            )
