"""The variables of config.sh that the panel itself read, and that are settings here."""

import re

from cronledger.model.cron import CronError, parse_cron
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.config_file import assignments
from cronledger.model.units.duration import parse_duration_ms

SETTING_OF_VARIABLE = {
    "CommandTimeoutTime": "time-limit",
    "RandomDelay": "random-delay",
    "RandomDelayFileExtensions": "random-delay-extensions",
    "RandomDelayIgnoredMinutes": "random-delay-ignored-minutes",
    "DefaultCronRule": "default-schedule",
    "RepoFileExtensions": "pull-extensions",
    "AutoAddCron": "pull-adds-tasks",
    "AutoDelCron": "pull-archives-tasks",
}
# What the panel takes where config.sh has a delay, and is silent on these.
DELAY_DEFAULTS = {"RandomDelayFileExtensions": "js", "RandomDelayIgnoredMinutes": "0 30"}
SETTING_OF_PROXY = {"ProxyUrl": "pull-proxy"}
SETTING_OF_MIRROR = {"NpmMirror": "node-mirror", "PipMirror": "python-mirror"}
_SETTING_OF_ADDRESS = SETTING_OF_PROXY | SETTING_OF_MIRROR


def setting_text(name: str, value: str | None) -> str | None:
    """Returns a variable's value as a setting, or None. Raises ValueError if it is unclear."""
    if value is None:
        raise ValueError
    value = value.strip()
    if name in _SETTING_OF_ADDRESS.values():
        return value or None
    if name in ("pull-adds-tasks", "pull-archives-tasks"):
        return "true" if value == "true" else "false"
    if not value:
        return None
    if name in ("time-limit", "random-delay"):
        return value if parse_duration_ms(value) else None
    if name == "default-schedule":
        return parse_cron(value).expression
    word = "[0-5]?[0-9]" if name.endswith("minutes") else "[A-Za-z0-9]{1,16}"
    if len(value) > 500 or not all(re.fullmatch(word, each) for each in value.split()):
        raise ValueError
    return value


def edited_settings(old: str, new: str) -> dict[str, str | None]:
    """Finds the settings that an edit of config.sh asks for. None is the default.

    A line that was not touched asks for nothing, since its setting may have been changed since.
    """
    before, after = assignments(old), assignments(new)
    edited: dict[str, str | None] = {}
    for variable, name in (SETTING_OF_VARIABLE | _SETTING_OF_ADDRESS).items():
        old_lines, new_lines = _lines_setting(variable, old), _lines_setting(variable, new)
        was, value = before.get(variable, ""), after.get(variable, None if new_lines else "")
        if value is None and [*old_lines.values()] == [*new_lines.values()]:
            continue
        if value is not None and value == was:
            continue
        if variable not in after and not new_lines:
            edited[name] = DELAY_DEFAULTS.get(variable)
            continue
        try:
            edited[name] = setting_text(name, value)
        except (ValueError, CronError):
            line = max(new_lines, default=1)
            raise Refusal("hook_setting_unclear", variable=variable, line=line) from None
    return edited


def _lines_setting(variable: str, text: str) -> dict[int, str]:
    sets = re.compile(rf"[^#]*(?<![\w$]){variable}(?:\+?=|\s*＝|\s+=(?!=))").match
    return {number: line for number, line in enumerate(text.split("\n"), 1) if sets(line)}
