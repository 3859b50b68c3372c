"""What a panel has around its tasks and Envs: settings, libraries, config.sh and hooks.

Each is brought once. What the owner has since set or removed here stays as it is.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypedDict

from cronledger.adoption.review.summary import Summary
from cronledger.keys.secret_store import SecretStore
from cronledger.model.hooks import code_lines, text_digest
from cronledger.model.shell.downloads import downloads_and_runs
from cronledger.model.units.duration import parse_duration_ms
from cronledger.panel.left_behind import BROUGHT_BY_ADOPT
from cronledger.panel.libraries import panel_libraries
from cronledger.panel.reader import Panel
from cronledger.panel.settings import CodeSetting, panel_settings
from cronledger.runtime.node.stepwise_deletion import OldRuns
from cronledger.scripts.hooks import hook_history, keep_hooks, stored_hooks
from cronledger.scripts.libraries.listing import add_libraries, never_listed
from cronledger.scripts.libraries.names import Library
from cronledger.settings.values import list_settings, project_zone, set_settings
from cronledger.store.policy import Actor


@dataclass
class PanelConfig:
    """The settings, libraries and hooks of the panel that the Project lacks."""

    settings: dict[str, str] = field(default_factory=dict)
    code_settings: dict[str, CodeSetting] = field(default_factory=dict)  # only on consent
    costly_retention: str | None = None  # it would delete runs at once, so only on a typed yes
    libraries: list[Library] = field(default_factory=list)
    hooks: dict[str, str] = field(default_factory=dict, repr=False)  # they come only on consent
    folder: Path | None = None  # that the hooks are in
    changed_hooks: list[str] = field(default_factory=list)  # of those, in place of a stored one

    @property
    def hooks_with_code(self) -> dict[str, int]:
        counted = {name: code_lines(text) for name, text in self.hooks.items()}
        return {name: n for name, n in counted.items() if n or name in self.changed_hooks}


class Brought(TypedDict):
    settings: dict[str, str]
    libraries: list[str]
    hooks: list[str]


def find_panel_config(
    panel: Panel, actor: Actor, secret_store: SecretStore, summary: Summary
) -> PanelConfig:
    """Find what can be brought, and make the summary say what stays behind."""
    found = PanelConfig(libraries=never_listed(actor, panel_libraries(panel).libraries))
    for key in BROUGHT_BY_ADOPT:
        summary.left_behind.pop(key, None)
    config = panel.fence.source.config_folder(summary.choices.scripts)
    unset, (plain, code, _) = never_set(actor), panel_settings(panel, config)
    found.settings = {name: text for name, text in plain.items() if name in unset}
    found.code_settings = {name: each for name, each in code.items() if name in unset}
    if "log-retention" in found.settings and _deletes_runs(actor, found.settings["log-retention"]):
        found.costly_retention = found.settings.pop("log-retention")
    if config is None:
        return found

    found.folder = config.path
    for key in ("config", "hooks"):
        summary.left_behind.pop(key, None)
    stored = stored_hooks(actor, secret_store)
    removed = {each["name"] for each in hook_history(actor)} - stored.keys()
    approved = {name: hook.file_digest for name, (_, hook) in stored.items()}
    for name, text in config.hooks().items():
        if name in removed or approved.get(name) == text_digest(text):
            continue
        if downloads_and_runs(text):
            summary.left_behind[f"hook:{name}"] = (
                f"{name} runs whatever it downloads, as intruders' hooks do (downloads_and_runs)."
                f" If it is yours: cronledger hook import {name} --accept-downloads"
            )
            continue
        found.hooks[name] = text
        if name in stored:
            found.changed_hooks.append(name)
    return found


def never_set(actor: Actor) -> set[str]:
    """The names of the settings that the Project has never had."""
    return {each["name"] for each in list_settings(actor) if each["revision"] == 0}


def _deletes_runs(actor: Actor, retention: str) -> bool:
    """Whether it is shorter than today's, and the Project has a run that is older than it."""
    (today,) = (each["value"] for each in list_settings(actor) if each["name"] == "log-retention")
    keep_ms = parse_duration_ms(retention)
    if keep_ms >= parse_duration_ms(today or "0"):
        return False
    return any(OldRuns(actor.project_id, actor.store.now_ms() - keep_ms).that_may_go(actor.store))


def bring(
    actor: Actor,
    secret_store: SecretStore,
    found: PanelConfig,
    summary: Summary,
    *,
    with_hooks: bool,
    with_code_settings: bool,
) -> Brought:
    """Store what was found. The hooks are the texts that the owner saw, not read again."""
    settings = dict(found.settings)
    # A Project's zone is that of its first schedule, and this panel may have none.
    if (
        summary.earlier_timezone is None
        and project_zone(actor).key != summary.timezone
        and "timezone" in never_set(actor)
    ):
        settings["timezone"] = summary.timezone
    code = found.code_settings if with_code_settings else {}
    if settings or code:
        texts = settings | {name: each.text for name, each in code.items()}
        set_settings(actor, texts, secret_store=secret_store)
        settings |= {name: each.shown for name, each in code.items()}
    libraries = add_libraries(actor, found.libraries) if found.libraries else []
    hooks = list(found.hooks_with_code) if with_hooks else []
    if hooks:  # the empty ones too, so that `status` notices when one is filled
        keep_hooks(actor, secret_store, found.hooks)
    return {"settings": settings, "libraries": [each.name for each in libraries], "hooks": hooks}
