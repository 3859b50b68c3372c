"""Rows whose command is the panel's own `ql`."""

import re
import shlex
from itertools import groupby

from cronledger.model.shell.ql_line import SUBCOMMANDS, public_words, subcommand_of

_PANEL_COMMAND = re.compile(r"(?:task[ \t]+)?ql(?:\s|$)")
_BETWEEN_COMMANDS = ";&|\n"


class NotCarried(ValueError):
    """Its message never quotes the line."""


def is_ql_line(line: str) -> bool:
    return "ql" in line and _PANEL_COMMAND.match(line) is not None


def ql_calls(line: str) -> list[list[str]]:
    """The words after each `ql` of the line."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=_BETWEEN_COMMANDS)
    lexer.whitespace = " \t"  # a newline ends a command
    lexer.whitespace_split = True
    lexer.commenters = ""
    try:
        groups = groupby(lexer, lambda word: bool(word) and not word.strip(_BETWEEN_COMMANDS))
        commands = [list(words) for _, words in groups]
    except ValueError:
        raise NotCarried("a quote is never closed") from None
    commands = [words[1:] if words[0] == "task" else words for words in commands]
    return [words[1:] for words in commands if words[:1] == ["ql"]]


def public_line(line: str) -> str:
    """Without the credentials of its URLs, which are kept encrypted."""
    for words in ql_calls(line):
        if subcommand_of(words)[0] not in SUBCOMMANDS:
            raise NotCarried("it is the panel's own upkeep, which has no meaning here")
        for word, public in zip(words, public_words(words), strict=True):
            if word != public and not names_a_variable(word, line):
                line = line.replace(word, public)
    if any(has_credential(words, line) for words in ql_calls(line)):
        raise NotCarried("its URL has a credential that cannot be taken out")
    return line


def has_credential(words: list[str], line: str) -> bool:
    """Whether this `ql` call of the line spells one out."""
    pairs = zip(words, public_words(words), strict=True)
    return any(word != public and not names_a_variable(word, line) for word, public in pairs)


def names_a_variable(word: str, line: str) -> bool:
    """As in https://$TOKEN@host/. The shell fills that in at each run."""
    return bool(re.search(r"\$[{\w]", word)) and word in line and f"'{word}'" not in line
