"""The texts in each feature's errors.toml, read when one is first needed.

[errors.CODE]          category; and under en and zh: sentence, advice
[problems.CODE]        what `status` finds; the same, with no category
[node_problems.CODE]   what a node says of itself; the same, with a {detail} at most
[fallbacks.KIND]       for a code of that kind which is not declared
[phrases.KEY]          en and zh: a part of a sentence, such as its {cause}

The console shows console_sentence and console_advice where a language has them. After the advice it
offers console_link, which is a page's path within the Project.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any, NamedTuple

from cronledger.model.tables import PACKAGE

KINDS = ("errors", "problems", "node_problems", "fallbacks", "phrases")


class Said(NamedTuple):
    sentence: str
    advice: str


class Phrase:
    """A declared phrase with its details, for the reader's language. `str` gives English."""

    def __init__(self, key: str, /, **details: object) -> None:
        self.key = key
        self.details = details

    def text(self, language: str) -> str:
        return _filled(declared("phrases")[self.key][language], self.details, language)

    def __str__(self) -> str:
        return self.text("en")


class Phrases(Phrase):
    """Several in a row."""

    def __init__(self, phrases: Iterable[Phrase]) -> None:
        super().__init__("semicolon")
        self._phrases = list(phrases)

    def text(self, language: str) -> str:
        return super().text(language).join(each.text(language) for each in self._phrases)


class Listed(Phrase):
    """Names in a row, with the comma of the reader's language between them."""

    def __init__(self, names: Iterable[object], *, has_more: bool = False) -> None:
        super().__init__("comma")
        self._names = [*map(str, names), *["…"] * has_more]

    def text(self, language: str) -> str:
        return super().text(language).join(self._names)


class PhrasedError(Phrase, ValueError):
    """Why a parser takes no such text. Its caller gives it to a refusal as the cause."""


@cache
def read_files() -> Callable[[], dict[str, dict[str, Any]]]:
    """Reads every feature's file, and returns what parses them: parsed, they are far larger."""
    import tomllib  # here, since most commands need no text

    files = {path.parent.name: path.read_bytes() for path in sorted(PACKAGE.glob("*/errors.toml"))}
    return lambda: {feature: tomllib.loads(data.decode()) for feature, data in files.items()}


@cache
def features() -> dict[str, dict[str, Any]]:
    return read_files()()


@cache
def declared(kind: str) -> dict[str, Any]:
    return {key: each for file in features().values() for key, each in file.get(kind, {}).items()}


def say(
    kind: str,
    code: str,
    details: Mapping[str, object],
    language: str = "en",
    *,
    in_console: bool = False,
) -> Said:
    if kind == "problems" and code not in declared(kind):
        kind = "errors"  # `status` also reports refusals
    texts = (declared(kind).get(code) or declared("fallbacks")[kind])[language]
    prefix = "console_" if in_console else ""
    chosen = (texts.get(prefix + part, texts[part]) for part in Said._fields)
    return Said(*(_filled(text, details, language) for text in chosen))


def _filled(text: str, details: Mapping[str, object], language: str) -> str:
    phrases = {
        name: each.text(language) for name, each in details.items() if isinstance(each, Phrase)
    }
    return text.format_map({**details, **phrases})
