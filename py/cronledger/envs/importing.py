"""`env import`: the variables of a config.sh, a .env or the panel's JSON, or a list of cookies."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from cronledger.envs.matching import Entry, Outcome, take_accounts
from cronledger.envs.panel_export import export_entries
from cronledger.model.accounts import accounts_named, identity_of
from cronledger.model.canonical import is_storable
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.config_file import Line, config_lines
from cronledger.model.shell.dotenv import DOTENV, dotenv_lines
from cronledger.model.shell.pasted_assignments import straightened
from cronledger.model.shell.task_line import is_shell_identifier
from cronledger.model.text import PADDING

_NO_EXPORT = ("left_not_an_export", "left_not_exported")
# A cookie begins with an assignment too, but its first value is neither quoted nor another one.
_SETS_A_VARIABLE = re.compile(r"""(?m)^\w+=(?:["']|\w+=[^=;\s])""")


class EnvFile(NamedTuple):
    path: Path | str
    unit: str  # what its entries' numbers count
    entries: list[Entry]
    is_bare: bool = False  # a value on each line, and no variable's name


def read_env_file(path: Path) -> EnvFile:
    return env_file_of(path.read_text("utf-8-sig", errors="surrogateescape"), path)


def env_file_of(text: str, path: Path | str) -> EnvFile:
    if entries := export_entries(text.removeprefix("\ufeff"), path):
        return EnvFile(path, "entry", entries)
    typed = straightened(text)
    is_dotenv = Path(path).name == DOTENV and re.search(r"(?m)^\s*\w+\s*=", typed)
    lines = dotenv_lines(typed, path) if is_dotenv else config_lines(typed, path)
    named = (line.left_because for line in lines if line.name)
    if not all(reason and reason.key in _NO_EXPORT for reason in named):
        return EnvFile(path, "line", _entries_of(lines))
    if _SETS_A_VARIABLE.search(typed):
        raise _no_exports(path)
    values = [each for each in pasted_entries(None, text.split("\n")) if not is_comment(each)]
    return EnvFile(path, "line", values, is_bare=True)


def _no_exports(path: Path | str) -> Refusal:
    return Refusal("env_file_unknown", path=path, cause=Phrase("file_has_no_export"))


def is_comment(entry: Entry) -> bool:
    return bool(entry.row and (entry.row.value or "").startswith(("#", "＃", "//")))


def pasted_entries(name: str | None, texts: Iterable[str], remark: str = "") -> list[Entry]:
    """An entry for each text that is not blank."""
    return [
        Entry(number, name, EnvRow(0, name, value, remark, enabled=True))
        if is_storable(value)
        else Entry(number, name, left_because=Phrase("left_not_utf8"))
        for number, text in enumerate(texts, 1)
        if (value := pasted_value(name, text))
    ]


def pasted_value(name: str | None, text: str) -> str:
    """Without the `export NAME=` and the quotes that a script's instructions put around it."""
    text, own = text.strip(PADDING), re.escape(name or "")
    wrapped = rf"""(?:export +)?{own}=(["'])(.*)\1 *;? *(?:#.*)?|export +{own}=([^"'].*)"""
    found = [re.fullmatch(wrapped, line) for line in straightened(text).split("\n") if line]
    if name and all(found):
        text = "\n".join(line[2] or line[3] or "" for line in found if line)
    return "\n".join(_bare_cookie(own, line) for line in text.split("\n"))


def _bare_cookie(own_name: str, line: str) -> str:
    """Without what a header, a script's list or a chat adds to it. Any other value stays."""
    cookie = re.fullmatch(
        rf"""(?:{own_name}=(?=\w+=[^=;\s])|(?i:cookie)[:：]\s*)?"""
        r"""(?:["'“‘](?P<quoted>[\w.-]+=[^"'“”‘’]*)["'”’][,，]?|(?P<plain>[\w.-]+=.*))""",
        line.strip(PADDING),
    )
    if not (cookie and identity_of(line)):
        return line
    text = re.sub(r"；(?=\s*(?:[\w.-]+=|$))", ";", cookie["quoted"] or cookie["plain"])
    return re.sub(r";\s+[#＃].*", ";", text).replace(";\xa0", "; ")


def _entries_of(lines: Sequence[Line]) -> list[Entry]:
    """A line that a later one sets again keeps its row, since it may be another account."""
    names = {line.name for line in lines if line.value}
    entries = []
    for number, name, value, left_because, literal in lines:
        if left_because and left_because.key == "left_set_again" and name in names:
            value = literal
        row = EnvRow(0, name, value, "imported", enabled=True) if value else None
        entries.append(Entry(number, name, row, left_because))
    return entries


def import_lines(bundle: Bundle, lines: Sequence[Line]) -> list[Outcome]:
    return list(_add_new_variables(bundle, _entries_of(lines)))


def import_file(
    bundle: Bundle,
    file: EnvFile,
    key: str | None = None,
    name: str | None = None,
    *,
    enable: bool = False,
) -> list[Outcome]:
    """With a key, a variable whose entries have it is taken account by account.

    A bare file's values go to the variable `name`, or else to the one whose rows have the key.
    """
    entries = file.entries
    if not key:
        if file.is_bare:
            raise _no_exports(file.path)
        return list(_add_new_variables(bundle, entries))
    rows = (entry.row for entry in entries if entry.row)
    if not (keyed := {row.name for row in rows if accounts_named(row.value or "", key)}):
        raise Refusal("env_match_key_absent")
    if file.is_bare:
        name = _variable_for(bundle, key, name)
        keyed = {name}
        entries = [
            each._replace(name=name, row=each.row and each.row._replace(name=name))
            for each in entries
        ]
    elif name:
        raise Refusal("env_import_has_names")
    accounts = [entry for entry in entries if entry.row and entry.name in keyed]
    others = [entry for entry in entries if not (entry.row and entry.name in keyed)]
    outcomes = [
        *take_accounts(bundle, accounts, key, enable=enable),
        *_add_new_variables(bundle, others),
    ]
    return sorted(outcomes, key=lambda outcome: outcome.number)


def _variable_for(bundle: Bundle, key: str, name: str | None) -> str:
    if not name:
        names = {row.name for row in bundle.rows if accounts_named(row.value or "", key)}
        if len(names) != 1:
            raise Refusal("env_import_needs_name")
        name = names.pop() or ""
    if not is_shell_identifier(name):
        raise Refusal("env_name_invalid")
    return name


def _add_new_variables(bundle: Bundle, entries: Sequence[Entry]) -> Iterator[Outcome]:
    """An active variable is left alone. Rows of one name become its accounts, in their order."""
    active = {row.name for row in bundle.rows if row.is_active}
    places = {(row.name, row.value): place for place, row in enumerate(bundle.rows)}
    for number, name, row, left_because in entries:
        outcome = Outcome(number, name, "left", left_because=left_because)
        if left_because or not row:
            yield outcome
        elif name in active:
            yield outcome._replace(left_because=Phrase("left_name_taken"))
        elif (place := places.setdefault((name, row.value), len(bundle.rows))) == len(bundle.rows):
            yield outcome._replace(what="added", row=bundle.add(row))
        elif row.enabled and not bundle.rows[place].enabled:
            bundle.rows[place] = bundle.rows[place]._replace(enabled=True, skipped=False)
            yield outcome._replace(what="added", row=bundle.rows[place])
        else:
            yield outcome._replace(left_because=Phrase("left_here_already"))
