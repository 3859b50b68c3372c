"""A panel's settings, from its system settings and from config.sh, as the Project's."""

import json
import re
from typing import Any, NamedTuple

from cronledger.model.endpoints import HIDDEN_LOGIN, parse_mirror, parse_proxy, with_login
from cronledger.model.errors.catalog import PhrasedError
from cronledger.model.shell.config_settings import SETTING_OF_MIRROR, SETTING_OF_PROXY
from cronledger.model.ssh_keys import parse_ssh_key
from cronledger.panel.config_folder import ConfigFolder
from cronledger.panel.reader import Panel

SETTING_OF_FIELD = {
    "logRemoveFrequency": "log-retention",
    "cronConcurrency": "concurrency",
    "nodeMirror": "node-mirror",
    "pythonMirror": "python-mirror",
    "dependenceProxy": "library-proxy",
    "globalSshKey": "ssh-key",
}
_READ_ELSEWHERE = ("timezone", "lang")
_WITHOUT_A_SETTING = """AutoStartBot BotRepoUrl CpuWarn DiskWarn GithubProxyUrl MaxConcurrentNum
    MemoryWarn QlBaseUrl""".split()
_MOST = {"log-retention": 999_999, "concurrency": 10_000}


class CodeSetting(NamedTuple):
    """One that decides what code runs."""

    text: str
    shown: str

    def __repr__(self) -> str:
        return f"CodeSetting({self.shown})"


class PanelSettings(NamedTuple):
    plain: dict[str, str]  # as `setting set` takes them
    code: dict[str, CodeSetting]
    left_behind: dict[str, str]


def panel_settings(panel: Panel, config: ConfigFolder | None) -> PanelSettings:
    config = config or ConfigFolder(None)
    plain, unclear = config.settings()
    found = PanelSettings(plain, {}, {})
    variables, fields = config.variables(), _system_settings(panel)
    # A later panel keeps the mirrors' lines from its old config.sh, and ignores them.
    names = SETTING_OF_PROXY | (SETTING_OF_MIRROR if panel.has_mirrors_in_config() else {})
    for variable, name in names.items():
        if text := variables.get(variable, ""):
            _take(found, name, text, variable, "config.sh")
        elif text is None:
            unclear.append(variable)
    for variable in unclear:
        found.left_behind[f"setting:{variable}"] = (
            f"{variable} in config.sh is no plain value: see `setting`."
        )
    for field, name in SETTING_OF_FIELD.items():
        if field in fields:
            _take(found, name, str(fields[field]), field, "the system settings")

    unused = [each for each in (*_WITHOUT_A_SETTING, *SETTING_OF_MIRROR) if each not in names]
    if listed := ", ".join(each for each in unused if variables.get(each, "") != ""):
        found.left_behind["config_settings"] = (
            f"Settings in config.sh that do nothing here: {listed}."
        )
    others = fields.keys() - {*SETTING_OF_FIELD, *_READ_ELSEWHERE}
    if listed := ", ".join(ascii(field[:40])[1:-1] for field in sorted(others)):
        found.left_behind["system_settings"] = f"System settings that do nothing here: {listed}."
    return found


def _system_settings(panel: Panel) -> dict[str, Any]:
    """Those that have a value. The panel takes 0 for none."""
    for (info,) in panel.optional("Auths", "system_settings"):
        fields = json.loads(info.decode(errors="replace"))
        return {key: value for key, value in fields.items() if value and value != "0"}
    return {}


def _take(found: PanelSettings, name: str, text: str, theirs: str, place: str) -> None:
    if not text.strip():
        return
    try:
        if name in _MOST:
            found.plain[name] = _number(name, text.strip())
        else:
            found.code[name] = _code_setting(name, text)
    except ValueError as cause:
        found.left_behind[f"setting:{theirs}"] = (
            f"{theirs} in {place}: {cause}. See `cronledger setting set {name}`."
        )


def _number(name: str, text: str) -> str:
    if not (re.fullmatch("[1-9][0-9]{0,5}", text) and int(text) <= _MOST[name]):
        raise PhrasedError("not_a_count_up_to", most=_MOST[name])
    return f"{text}d" if name == "log-retention" else text


def _code_setting(name: str, text: str) -> CodeSetting:
    if name == "ssh-key":
        key = parse_ssh_key(text)
        return CodeSetting(key.text, key.fingerprint)
    endpoint = parse_proxy(text) if name.endswith("proxy") else parse_mirror(text)
    if endpoint.login == HIDDEN_LOGIN:  # as an export's note shows it
        raise PhrasedError("login_not_kept")
    return CodeSetting(
        endpoint.url, with_login(endpoint.public_url, endpoint.login and HIDDEN_LOGIN)
    )
