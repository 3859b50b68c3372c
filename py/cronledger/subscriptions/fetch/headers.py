"""A script's name and schedule, from where the panel finds them, and as its author meant them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from cronledger.model.cron import CronError, parse_cron
from cronledger.model.text import UNPRINTABLE
from cronledger.subscriptions.fetch.comments import around, comment_lines
from cronledger.subscriptions.fetch.header_schedule import written_schedule

_NAME_LENGTH = 255
_TEXT = r"""(?:'([^']*)'|"([^"]*)"|`([^`]*)`|[“‘]([^”’]*)[”’])"""
_OPENS = r"[ \t]{0,9}[(（]"
_ENV_CALL = f"Env{_OPENS}"
_ENV_VARIABLE = re.compile(rf"(?a){_ENV_CALL}\s*([A-Za-z_$][\w$.]*)\s*[,)]")
_ENV_TEXT = re.compile(rf"{_ENV_CALL}\s*{_TEXT}")
_ENV_EXPRESSION = re.compile(rf"{_ENV_CALL}(?:[^()'\"`]*?{_TEXT}|([^()]*)[)）])")
_NAME_LABEL = re.compile(
    r"\W*+(?:(?:(?P<of>script|task|job|project)[ _-]?)?name\s*(?(of)[:：=]|[:：])|(?<=@)name\s"
    r"|(?:(?:脚本|任务|项目)名称?|名称)\s*[:：】])[\s:：]*(?P<name>.+)",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"[A-Z0-9]+(?:_[A-Z0-9]+)+")


class Header(NamedTuple):
    name: str
    schedule: str | None  # none if it names none, or one that cannot be read
    fault: str | None = None  # why it cannot be read


def read_header(data: bytes, file_name: str, *, reads_name_label: bool = True) -> Header:
    """The panel reads no plain `name:` in a single file."""
    text = _decoded(data).replace("\r\n", "\n").replace("\r", "\n")
    labelled = _labelled_names(text, reads_name_label=reads_name_label)
    name = _env_name(text) or next(labelled, file_name)
    name = UNPRINTABLE.sub(" ", name).strip()[:_NAME_LENGTH] or file_name[:_NAME_LENGTH]
    if (written := written_schedule(text, file_name)) is None:
        return Header(name, None)
    try:
        return Header(name, parse_cron(parse_cron(written).expression.replace("?", "*")).expression)
    except CronError as error:
        return Header(name, None, str(error))


def _decoded(data: bytes) -> str:
    for encoding in ("utf-8-sig", "gb18030"):
        with suppress(UnicodeError):
            return data.decode(encoding)
    return data.decode("utf-8-sig", errors="replace")


def _env_name(text: str) -> str | None:
    """Finds the name in the first `new Env(…)`, or else in a call without `new`."""
    for _, line in around(text, rf"new[ \t]{{1,9}}(?:\w{{1,40}}\.)?{_ENV_CALL}"):
        call = line[line.index("Env") :]
        if variable := _ENV_VARIABLE.match(call):
            return _value_of(text, variable[1])
        found = _ENV_EXPRESSION.match(call)  # which may have no quotes, as in a docstring
        return _unquoted(found.groups()) if found else None
    for before, call in around(text, rf"Env(?<![\w.$]Env)(?<!function Env){_OPENS}"):
        name = None
        if found := _ENV_TEXT.match(call):
            name = _unquoted(found.groups())
        elif (variable := _ENV_VARIABLE.match(call)) and re.search(r"\$\s*=\s*$", before):
            return _value_of(text, variable[1])
        if name and not _VARIABLE.fullmatch(name):  # or this Env reads the environment
            return name
    return None


def _value_of(text: str, variable: str) -> str | None:
    for before, assignment in around(text, re.escape(variable)):
        value = re.match(rf"(?::\s*\w+)?\s*=\s*{_TEXT}", assignment.removeprefix(variable))
        if value and not re.match(r"\w", before[-1:]):
            return _unquoted(value.groups())
    return None


def _labelled_names(text: str, *, reads_name_label: bool) -> Iterator[str]:
    """The panel's `name:` goes first. Any other label counts only in the top comment."""
    for line, is_at_top in sorted(comment_lines(text), key=lambda each: "name:" not in each.text):
        found = _NAME_LABEL.match(line)
        is_plain = found and "name:" in line and not found["of"]
        if not found or not (reads_name_label if is_plain else is_at_top or "name:" in line):
            continue
        quoted = re.match(_TEXT, written := found["name"])
        name = _unquoted(quoted.groups()) if quoted else written.rstrip(",")
        is_code = written.endswith(",") and (quoted or written.isascii())
        is_a_variable = _VARIABLE.fullmatch(name) and (quoted or not is_plain)
        if not (is_code or is_a_variable or re.fullmatch(r"\S+\.(?:js|py|sh|ts)", name)):
            yield name


def _unquoted(groups: Iterable[str | None]) -> str:
    """Minifiers write Chinese as escapes. Half of a pair cannot be stored, so it stays one."""
    text = "".join(filter(None, groups))
    return re.sub(r"(?i)\\u(?!d[89a-f])([0-9a-f]{4})", lambda found: chr(int(found[1], 16)), text)
