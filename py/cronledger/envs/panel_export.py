"""The JSON file that the panel's Envs page exports."""

import json
import re
import unicodedata
from pathlib import Path
from typing import Any

from cronledger.envs.matching import Entry
from cronledger.model.canonical import is_storable
from cronledger.model.environment import EnvRow
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.task_line import is_shell_identifier

# A shell's text may begin with `[ -f` or `{ echo`, but not so.
_BEGINS_AS_JSON = re.compile(r'\s*(?:\[\s*[{\]]|\{\s*["“”])')
_STRING_OR_WIDE_SIGN = re.compile(r'"(?:[^"\\]|\\.)*+"|[“”]([^“”]*+)[“”]|[^\0-\x7f]')
_IS_ENABLED = {None: True, "0": True, "1": False}  # by the panel's status


def export_entries(text: str, path: Path | str) -> list[Entry] | None:
    """Reads the entries of an export, or returns None if the text is not JSON."""
    if not _BEGINS_AS_JSON.match(text):
        return None
    try:
        # A value that was typed without quotes keeps its digits as they are.
        document = json.loads(
            _STRING_OR_WIDE_SIGN.sub(_as_typed, text), parse_int=str, parse_float=str
        )
    except json.JSONDecodeError as error:
        cause = Phrase("json_broken", line=error.lineno, column=error.colno)
        raise Refusal("env_file_unknown", path=path, cause=cause) from None
    except RecursionError:
        raise Refusal("env_file_unknown", path=path, cause=Phrase("json_too_deep")) from None
    listed = document.get("data") if isinstance(document, dict) else document  # the API's answer
    if not isinstance(listed, list) or not any(map(_is_a_variable, listed)):
        cause = Phrase("json_lists_no_env")
        raise Refusal("env_file_unknown", path=path, cause=cause)
    return [_entry(number, fields) for number, fields in enumerate(listed, 1)]


def _as_typed(found: re.Match[str]) -> str:
    """Restores the quotes, signs and spaces that a chat has curled or widened."""
    if found[1] is not None:
        return f'"{found[1]}"'
    return found[0] if found[0][0] == '"' else unicodedata.normalize("NFKC", found[0])


def _is_a_variable(fields: Any) -> bool:
    return isinstance(fields, dict) and {"name", "value"} <= fields.keys()


def _entry(number: int, fields: Any) -> Entry:
    if not _is_a_variable(fields):
        return Entry(number, None, left_because=Phrase("left_not_an_env"))
    name, value = fields["name"], fields["value"]
    remark, status = fields.get("remarks"), fields.get("status")
    if not (isinstance(name, str) and is_shell_identifier(name)):
        # It is not shown, since it may be a value in the wrong place.
        return Entry(number, None, left_because=Phrase("left_name_unusable"))
    if not (isinstance(value, str) and isinstance(remark, str | None)):
        return Entry(number, name, left_because=Phrase("left_not_text"))
    if not is_storable(value + (remark or "")):
        return Entry(number, name, left_because=Phrase("left_not_utf8"))
    if not (isinstance(status, str | None) and status in _IS_ENABLED):
        return Entry(number, name, left_because=Phrase("left_status_unknown"))
    return Entry(number, name, EnvRow(0, name, value, remark or None, _IS_ENABLED[status]))
