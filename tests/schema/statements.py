"""Split SQL text into statements, and name the object that each one defines."""

import re
from typing import NamedTuple

_TOKEN = re.compile(
    r"""--[^\n]* | /\*.*?\*/ | (\$\w*\$).*?\1 | '(?:[^']|'')*' | "[^"]*" | \w+ | \S""",
    re.DOTALL | re.VERBOSE,
)
# In these, a semicolon ends the statement only after END.
_HAS_BODY = re.compile(r"create trigger (?!.* execute function ).* begin |.* begin atomic ")
_CREATE = re.compile(
    r"create (?:unique |constraint )?(table|index|sequence|type|view|function|trigger) (\w+)"
)
_COMMENT = re.compile(r"comment on (\w+ \w+(?: \. \w+| on \w+)?) is ")


class SchemaError(Exception):
    """Something for the developer to put right."""


class Statement(NamedTuple):
    text: str
    comment: str  # the `--` lines right above it
    place: str  # file:line

    @property
    def key(self):
        """Such as `view clock` or `trigger guard on runs`. None if it defines nothing."""
        plain = words(self.text)
        if created := _CREATE.match(plain):
            kind, name = created.groups()
            table = re.search(r" on (\w+)", plain)[1] if kind == "trigger" else None
            return f"{kind} {name} on {table}" if table else f"{kind} {name}"
        if commented := _COMMENT.match(plain):
            return "comment on " + commented[1].replace(" . ", ".")
        return None


def words(sql):
    """The text without its comments, its layout, the quotes on its names and their case."""
    tokens = (token[0] for token in _tokens(sql))
    return " ".join(each if each[0] == "'" else each.strip('"').lower() for each in tokens)


def split(sql, file=""):
    statements, tokens, previous_end = [], [], 0
    for token in _tokens(sql):
        tokens.append(token)
        if token[0] == ";" and _is_complete([each[0].lower() for each in tokens]):
            start = tokens[0].start()
            comment = re.search(r"(?m)(^--.*\n)*\Z", sql[previous_end:start])[0]
            line = sql.count("\n", 0, start) + 1
            statements.append(Statement(sql[start : token.end()], comment, f"{file}:{line}"))
            tokens, previous_end = [], token.end()
    if tokens:
        raise SchemaError(f"{file}: the last statement has no end.")
    return statements


def _tokens(sql):
    return (token for token in _TOKEN.finditer(sql) if not token[0].startswith(("--", "/*")))


def _is_complete(tokens):
    return tokens[-3:] == [";", "end", ";"] or not _HAS_BODY.match(" ".join(tokens))
