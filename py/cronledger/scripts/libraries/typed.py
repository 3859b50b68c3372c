"""Libraries as a person types or pastes them: lists of names, or an installer's command lines."""

import re
from collections.abc import Iterator

from cronledger.model.errors.catalog import Phrase
from cronledger.model.shell.pasted_commands import pasted_lines
from cronledger.scripts.libraries.names import Kind, ParsedLibraries, invalid_entry, read_entry

_INSTALLERS: dict[Kind, str] = {
    "node": r"c?npm|pnpm|yarn(?: +global)?|bun",
    "python": r"(?:(?:python[\d.]*|py) +-m +|uv +)?pip[\d.]*|uv|poetry|pipenv",
    "system": r"apk|apt|apt-get|yum|dnf",
}
# What may stand before an installer: a label or a prompt, and a way to run it elsewhere.
_BEFORE = r"(?:.*[:：$#>%!] *)?(?:sudo +)?(?:docker +exec +(?:-\S+ +)*\S+ +)?(?:\S*/)?"
_COMMANDS = {
    kind: re.compile(rf"{_BEFORE}(?:{names})(?: +-\S+)* +(?:install|i|add)(?: +|$)", re.IGNORECASE)
    for kind, names in _INSTALLERS.items()
}
_OTHER_COMMAND = re.compile(
    rf"(?<!\S)(?:{'|'.join(_INSTALLERS.values())})(?: +-\S+)* +"
    r"(?:install|i|add|uninstall|remove|rm|del|update|upgrade|list|show|config|run|ci)(?!\S)",
    re.IGNORECASE,
)
_MARKER = re.compile(
    r"; *(?:python_\w*version|(?:sys|platform|os|implementation)_\w+|extra) *[<>=!~]"
)
_LIST_NUMBER = re.compile(r"^[0-9]{1,2}(?:[.)] +|[、）] *)")
_SEPARATOR = re.compile(r"(;|&&)")


def read_typed(kind: Kind, text: str) -> ParsedLibraries:
    """Reads all the text, or refuses it. An installer's command decides its own names' kind."""
    entries = [
        read_entry(*entry) for _, line in pasted_lines(text) for entry in _entries(kind, line)
    ]
    if not entries:
        raise invalid_entry(kind, "", Phrase("library_not_named"))
    libraries = dict.fromkeys(each for entry in entries for each in entry.libraries)
    return ParsedLibraries(list(libraries), any(entry.had_options for entry in entries))


def _entries(kind: Kind, line: str) -> Iterator[tuple[Kind, str]]:
    if _MARKER.search(line):
        raise invalid_entry(kind, line, Phrase("library_has_a_marker"))
    line = _LIST_NUMBER.sub("", line)
    parts, is_shell = ["", *_SEPARATOR.split(line.rstrip("。"))], "&&" in line
    for before, part in zip(parts[::2], map(str.strip, parts[1::2]), strict=True):
        commands = ((each, pattern.match(part)) for each, pattern in _COMMANDS.items())
        if named := [(each, part[found.end() :]) for each, found in commands if found]:
            is_shell = True
        elif part and (is_shell or (before and re.search(r"\s[-/]", part))):
            raise invalid_entry(kind, line, Phrase("library_has_operators"))
        for entry in named or [(kind, part)] * bool(part):
            if _OTHER_COMMAND.search(entry[1]):
                raise invalid_entry(kind, line, Phrase("library_has_a_command"))
            yield entry
