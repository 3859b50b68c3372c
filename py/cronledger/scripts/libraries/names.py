"""A library, and how the text that people gave the panel's installers becomes libraries."""

import re
import shlex
from functools import partial
from itertools import takewhile
from typing import Literal, NamedTuple

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.libraries import python_package

Kind = Literal["node", "python", "system"]
KINDS: tuple[Kind, ...] = ("node", "python", "system")

# The options of npm and pnpm, of pip, and of apk and apt, that take the next word.
_OPTIONS_WITH_A_VALUE: dict[Kind, str] = {
    "node": """--registry --prefix -C --dir --tag --cache --proxy --https-proxy --loglevel --omit
        --include --location --python --arch --cpu --os --userconfig --store-dir --global-dir""",
    "python": """-i --index-url --extra-index-url -f --find-links --trusted-host --proxy --cert
        -r --requirement -c --constraint -t --target --prefix --root --cache-dir --log --timeout
        --default-timeout --retries --no-binary --only-binary --platform --python-version
        --upgrade-strategy --progress-bar --root-user-action --use-feature --use-deprecated
        -C --config-settings --global-option --install-option""",
    "system": "-X --repository -t --virtual --target-release -o --option --arch",
}
# < and > before a version compare. Anywhere else they redirect.
_SHELL_OPERATOR = re.compile(r"[;&|`$()\\\n]|[<>](?!=?\d)|(?:^|\s)\d*[<>]")
_SPACED_COMPARISON = re.compile(r"[ ]*([<>=~!]=)[ ]*(?=\d)")
_SPACED_COMMA = re.compile(r",[ ]+(?=[<>=~!])")
_EXTRAS = re.compile(r"\[[\w., -]*\]")
# A comma parts two names, but not in a range of versions, a list of extras or a URL.
_NAME = re.compile(r"[^,]*://.*|(?:\[[^\]]*\]|,(?=[<>=~!])|[^,])+")
_MIRROR = re.compile(r"https?://(?!.*\.(?:tgz|gz|zip|whl|git)\b)")
_CREDENTIALS = re.compile(r"://(?!git@)[^/]*@|://[^/]*:(?!\d+/)[^/@]*/.*@|://.*[?]")
_STORABLE = re.compile(r"(?!-)[!-~]{1,512}")
_GIT_BY_SSH = re.compile(r"git@.*:")
_BARE = re.compile(r"@?[\w./-]+")
_PACKAGE = {
    "node": re.compile(r"((?:@[\w.-]+/)?\w[\w.-]*)(?:@|$)"),
    "python": re.compile(r"(\w[\w.-]*)(?:[\[<>=~!@]|$)"),
}


class Library(NamedTuple):
    kind: Kind
    name: str  # as its installer takes it, perhaps with a version

    @property
    def package(self) -> str | None:
        """Its name without a version. None for a URL or a path, which do not tell."""
        found = _PACKAGE.get(self.kind, _PACKAGE["python"]).match(self.name)
        if not found or _GIT_BY_SSH.match(self.name):
            return None
        return python_package(found[1]) if self.kind == "python" else found[1]

    @property
    def identity(self) -> tuple[Kind, str]:
        """Its kind and package. The list has one name for each identity."""
        return self.kind, (self.package if self.kind != "system" else None) or self.name

    @property
    def is_bare(self) -> bool:
        """It names a package, and no version."""
        return bool(self.package and _BARE.fullmatch(self.name))


class ParsedLibraries(NamedTuple):
    libraries: list[Library]
    had_options: bool


def read_entry(kind: Kind, text: str) -> ParsedLibraries:
    """Reads an entry of several words. It is refused whole if any part is shell text or unfit."""
    text = _SPACED_COMPARISON.sub(r"\1", re.sub("[，、]", ",", text.strip()))
    text = _EXTRAS.sub(lambda extras: extras[0].replace(" ", ""), _SPACED_COMMA.sub(",", text))
    refusal = partial(invalid_entry, kind, text)

    if _SHELL_OPERATOR.search(text):
        raise refusal(Phrase("library_has_operators"))
    try:
        words = list(takewhile(lambda word: not word.startswith("#"), shlex.split(text)))
    except ValueError:
        raise refusal(Phrase("library_quote_open")) from None
    plain = _without_options(kind, words)
    names = [name for word in plain for name in _NAME.findall(word)]
    if not names:
        raise refusal(Phrase("library_not_named"))
    if any(map(_CREDENTIALS.search, names)):
        raise refusal(Phrase("library_has_credentials"))
    if not all(map(_STORABLE.fullmatch, names)):
        raise refusal(Phrase("library_name_unfit"))
    return ParsedLibraries([Library(kind, name) for name in dict.fromkeys(names)], plain != words)


def invalid_entry(kind: Kind, text: str, cause: Phrase) -> Refusal:
    return Refusal("library_invalid", kind=kind, entry=_beginning(text), cause=cause)


def _without_options(kind: Kind, words: list[str]) -> list[str]:
    with_a_value = _OPTIONS_WITH_A_VALUE[kind].split()
    names = []
    for before, word in zip(["", *words], words, strict=False):
        is_value = before in with_a_value or (before.startswith("-") and _MIRROR.match(word))
        if not (word.startswith("-") or is_value):
            names.append(word)
    return names


def _beginning(text: str) -> str:
    """Returns enough of an entry to know it by. The rest may be a command or a secret."""
    public = re.sub(r"://.*@", "://", text).lstrip("'\"")
    beginning = re.split(r"[^\w@./:+-]", public)[0][:80]
    return beginning if beginning == text else f"{beginning}..."
