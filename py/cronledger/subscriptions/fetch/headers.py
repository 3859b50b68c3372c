"""A script's name and schedule, from where the panel finds them, and as its author meant them."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from cronledger.model.cron import CronError, parse_cron
from cronledger.model.text import UNPRINTABLE

_NAME_LENGTH = 255
_NEAR = 400  # characters. A minified script is one line, and no pattern may run along it.
_NUMERIC = r"(?:[0-9?]|\*(?![0-9*]))[0-9*,/-]{0,200}"
_WORD = r"(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_FIELD = rf"(?:[0-9*?]|{_WORD}|L)(?>[0-9*/L-]|{_WORD}|[,#](?=(?a:\w)))*+(?:(?<=[*?])|(?![^\W_]))"
_BEFORE_FILE_NAME = re.compile(rf'(?a)(?<![\w.])({_NUMERIC}(?: {_NUMERIC}){{4,6}})[\s,"]')
_LIST_GOES_ON = re.compile(r"[,，、]\s*[0-9]")
_LEADING_FIELDS = re.compile(rf"{_FIELD}(?:\s+{_FIELD})*", re.IGNORECASE)
_QUOTED_AFTER_CRON = re.compile(r'cron "([^"]*)"')
_TEXT = r"""(?:'([^']*)'|"([^"]*)"|`([^`]*)`)"""
_ENV_ARGUMENT = re.compile(rf"new Env\s*\(\s*(?:[^()'\"`]*?{_TEXT}|([^()]*)\))")
_NAME_LABEL = re.compile(r"(?<!\w)name:(.*)")


class Header(NamedTuple):
    name: str
    schedule: str | None  # none if it names none, or one that cannot be read
    fault: str | None = None  # why it cannot be read


def read_header(data: bytes, file_name: str, *, reads_name_label: bool = True) -> Header:
    text = _decoded(data).replace("\r", "\n")
    name = _env_name(text) or (_labelled_name(text) if reads_name_label else None) or file_name
    name = UNPRINTABLE.sub(" ", name).strip()[:_NAME_LENGTH] or file_name[:_NAME_LENGTH]
    written = _beside_file_name(text, file_name) or _after_label(text) or _quoted(text)
    if written is None:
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


def _around(text: str, word: str) -> Iterator[tuple[str, str]]:
    """For each place that has the word, its line before it, and from it on."""
    place = -1
    for _ in range(200):
        if (place := text.find(word, place + 1)) < 0:
            return
        before = text[max(0, place - _NEAR) : place].rpartition("\n")[2]
        yield before, text[place : place + _NEAR].partition("\n")[0]


def _beside_file_name(text: str, file_name: str) -> str | None:
    """As in `10 8 * * * x.js`, and in the lines of Loon, Surge and Quantumult X."""
    schedules = []
    for before, _ in _around(text, file_name):
        if found := _BEFORE_FILE_NAME.search(before):
            fields = found[1].rstrip(",").split()
            is_a_comments_star = fields[0] == "*" and len(fields) > 5
            schedules.append(" ".join(fields[1:] if is_a_comments_star else fields))
    return min(schedules, default=None)


def _after_label(text: str) -> str | None:
    for _, line in _around(text, "cron:"):
        written = re.sub(r"\*/(?![0-9]).*", "", line.removeprefix("cron:")).strip().strip("'\"` ")
        found = _LEADING_FIELDS.match(written)
        if not found or _LIST_GOES_ON.match(written, found.end()):  # half a list would be a guess
            return written or None
        fields = found[0].split()
        ends_in_a_comments_star = f"{found[0]}*/" in line and fields[5:] == ["*"]
        return " ".join(fields[:5] if ends_in_a_comments_star else fields)
    return None


def _quoted(text: str) -> str | None:
    for _, line in _around(text, "cron "):
        found = _QUOTED_AFTER_CRON.match(line)
        return found[1] if found and found[1] else None
    return None


def _env_name(text: str) -> str | None:
    for _, line in _around(text, "new Env"):
        if re.match(r"new Env\w", line):  # another class
            continue
        if not (found := _ENV_ARGUMENT.match(line)):
            return None
        *quoted, bare = found.groups()
        if bare is None:
            return _unquoted(quoted)
        if not re.fullmatch(r"[A-Za-z_$][\w$.]*", variable := bare.strip(), re.ASCII):
            return variable  # as in a docstring's new Env(签到)
        for before, assignment in _around(text, variable):
            value = re.match(rf"(?::\s*\w+)?\s*=\s*{_TEXT}", assignment.removeprefix(variable))
            if value and not re.match(r"\w", before[-1:]):
                return _unquoted(value.groups())
        return None
    return None


def _labelled_name(text: str) -> str | None:
    for before, line in _around(text, "name:"):
        if found := _NAME_LABEL.search(before[-1:] + line):
            written = re.sub(r"\*/\s*$", "", found[1]).strip()
            if quoted := re.match(_TEXT, written):
                return _unquoted(quoted.groups())
            if not re.search(r"[({=]|const |let ", before):  # or it is code, as in f(name: str)
                return written.rstrip(",")
    return None


def _unquoted(groups: Iterable[str | None]) -> str:
    """Minifiers write Chinese as escapes. Half of a pair cannot be stored, so it stays one."""
    text = "".join(filter(None, groups))
    return re.sub(r"(?i)\\u(?!d[89a-f])([0-9a-f]{4})", lambda found: chr(int(found[1], 16)), text)
