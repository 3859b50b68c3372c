"""The panel's config folder: its hooks, and the settings in config.sh. Nothing is ever run."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from cronledger.model.cron import CronError
from cronledger.model.errors.refusal import Refusal
from cronledger.model.hooks import CONFIG, EXTRA, HOOK_NAMES, MAX_HOOK_BYTES, hook_text
from cronledger.model.panel_files import LOGIN_FILE
from cronledger.model.shell.config_file import assignments
from cronledger.model.shell.config_settings import DELAY_DEFAULTS, SETTING_OF_VARIABLE, setting_text

ConfigFiles = dict[str, bytes]

ENV_FILE = "env.sh"  # older panels wrote their Envs here, and some owners did too
CONFIG_FILES = (*HOOK_NAMES, ENV_FILE, LOGIN_FILE)


@dataclass
class ConfigFolder:
    path: Path | None  # none in an archive
    texts: dict[str, str] = field(default_factory=dict, repr=False)
    unreadable: dict[str, str] = field(default_factory=dict)  # each name, with a sentence

    @classmethod
    def at(cls, path: Path) -> Self:
        folder = cls(path)
        for name in CONFIG_FILES:
            try:
                if os.path.isfile(path / name):
                    with open(path / name, "rb") as file:
                        folder._add(name, file.read(MAX_HOOK_BYTES + 1))
            except OSError as error:
                folder.unreadable[name] = f"{name} cannot be read: {error.strerror}."
        return folder

    @classmethod
    def of_archive(cls, files: ConfigFiles) -> Self:
        folder = cls(None)
        for name, data in files.items():
            folder._add(name, data)
        return folder

    def _add(self, name: str, data: bytes) -> None:
        try:
            self.texts[name] = hook_text(name, data)
        except Refusal as refusal:
            self.unreadable[name] = refusal.sentence

    def hooks(self) -> dict[str, str]:
        """Those that the panel ran."""
        runs_extra = self.variables().get("EnableExtraShell") == "true"
        names = (name for name in HOOK_NAMES if name != EXTRA or runs_extra)
        return {name: self.texts[name] for name in names if name in self.texts}

    def settings(self) -> tuple[dict[str, str], list[str]]:
        """The Project's settings, as `setting set` takes them; and the variables that give none."""
        variables = DELAY_DEFAULTS | self.variables()
        settings, unclear = {}, []
        for variable, name in SETTING_OF_VARIABLE.items():
            try:
                if variable in variables and (text := setting_text(name, variables[variable])):
                    settings[name] = text
            except (ValueError, CronError):
                unclear.append(variable)
        if "random-delay" not in settings:
            settings = {name: text for name, text in settings.items() if "delay" not in name}
        return settings, unclear

    def env_file_names(self) -> set[str]:
        found = assignments(self.texts.get(ENV_FILE, ""))
        return {name for name, value in found.items() if value != ""}

    def variables(self) -> dict[str, str | None]:
        return assignments(self.texts.get(CONFIG, ""))


def config_line(name: str, stored: str) -> str | None:
    """How config.sh says a setting, from its value as the store keeps it. None if it cannot."""
    variables = [variable for variable, ours in SETTING_OF_VARIABLE.items() if ours == name]
    if name in ("time-limit", "random-delay"):
        stored = str(math.ceil(int(stored) / 1000))
    elif name != "default-schedule":
        stored = stored.replace(",", " ")
    return f'{variables[0]}="{stored}"' if variables else None
