"""English and Chinese. A page's English text is its key in a file of zh/; errors have codes."""

import tomllib
from functools import cache
from importlib.resources import files

from flask import g, request

from cronledger.model.errors.catalog import Phrase, declared
from cronledger.web.console.common import cookies

LANGUAGES = ("en", "zh")


def language() -> str:
    if "language" not in g:
        if (chosen := request.args.get("lang")) in LANGUAGES:
            g.chosen_language = chosen
        browsers = (tag.partition("-")[0].lower() for tag in request.accept_languages.values())
        wished = (chosen, cookies.read("language"), *browsers)
        g.language = next((each for each in wished if each in LANGUAGES), "en")
    return str(g.language)


@cache
def chinese_pages() -> dict[str, str]:
    return {
        english: chinese
        for file in (files("cronledger.web.console") / "zh").iterdir()
        for english, chinese in tomllib.loads(file.read_text("utf-8")).items()
    }


def _(text: str, /, **details: object) -> str:
    translated = chinese_pages().get(text, text) if language() == "zh" else text
    return translated.format_map(details) if details else translated


def _n(one: str, many: str, count: int, /, **details: object) -> str:
    """Translates a text with a count. Chinese has one form, under the plural's key."""
    return _(one if count == 1 and language() == "en" else many, count=f"{count:,}", **details)


def say_phrase(phrase: Phrase) -> str:
    return phrase.text(language())


def advice_for(code: str) -> str | None:
    """Returns the advice for a failure of which the store keeps only the code."""
    entry = declared("errors").get(code)
    return entry[language()].get("console_advice") if entry else None
