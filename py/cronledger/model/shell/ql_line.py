"""The grammar of the panel's `ql` command, as far as it works here.

ql repo URL [WHITELIST BLACKLIST DEPENDENCES BRANCH EXTENSIONS PROXY ADD DELETE]
ql raw URL [PROXY ADD DELETE]
ql rmlog DAYS
ql extra
"""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import takewhile

from cronledger.model.urls import without_credentials

SUBCOMMANDS = ("repo", "raw", "rmlog", "extra")
_FIELDS = {
    "repo": "url whitelist blacklist dependences branch extensions proxy add delete".split(),
    "raw": "url proxy add delete".split(),
}


def subcommand_of(words: Sequence[str]) -> tuple[str, Sequence[str]]:
    """Returns the subcommand and its arguments. -l only echoes the log."""
    if words and words[0] == "-l":
        words = words[1:]
    return (words[0], words[1:]) if words else ("", ())


def pull_fields(words: Sequence[str]) -> dict[str, str] | None:
    """Names the arguments of `repo` and `raw`. One that is left out is empty."""
    subcommand, given = subcommand_of(words)
    if subcommand not in _FIELDS:
        return None
    names = _FIELDS[subcommand]
    return dict.fromkeys(names, "") | dict(zip(names, given, strict=False)) | {"ql": subcommand}


def pulls_in(text: str) -> Iterator[dict[str, str]]:
    """The fields of each `ql repo` and `ql raw` in shell lines, as far as they are plain words."""
    for line in text.replace("\\\n", "").splitlines():
        reader = shlex.shlex(line, posix=True, punctuation_chars=True)
        reader.whitespace_split = True
        with suppress(ValueError):  # a quotation that goes on in the next line
            words = list(reader)
            for place in (place for place, word in enumerate(words) if word == "ql"):
                own = takewhile(lambda word: not word or word.strip("();<>|&"), words[place + 1 :])
                if fields := pull_fields(list(own)):
                    yield fields


def public_words(words: Sequence[str]) -> list[str]:
    """Returns the words without the credentials of the URL and of the proxy."""
    subcommand, given = subcommand_of(words)
    names, public = _FIELDS.get(subcommand, []), list(words)
    for place, name in enumerate(names[: len(given)], len(words) - len(given)):
        if name in ("url", "proxy"):
            public[place] = without_credentials(public[place])
    return public
