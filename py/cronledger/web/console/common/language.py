"""English and Chinese. The English text is the key into the catalogs in zh/."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any

from flask import g, request

from cronledger.model.errors.catalog import Said, declared, say
from cronledger.model.errors.refusal import Refusal
from cronledger.upkeep.status import Problem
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
def catalog(name: str) -> dict[str, Any]:
    return tomllib.loads(
        (files("cronledger.web.console") / "zh" / f"{name}.toml").read_text("utf-8")
    )


def _(text: str, /, **details: object) -> str:
    translated: str = catalog("pages").get(text, text) if language() == "zh" else text
    return translated.format_map(details) if details else translated


def _n(one: str, many: str, count: int, /, **details: object) -> str:
    """Chinese has one form, under the plural's key."""
    return _(one if count == 1 and language() == "en" else many, count=f"{count:,}", **details)


def phrase(english: str) -> str:
    """A cause or a meaning, which the operations give in English. An unknown one stays so."""
    if language() == "zh":
        for pattern, translated in _phrases():
            if found := pattern.fullmatch(english):
                return translated.format(*map(phrase, found.groups()))
    return english


@cache
def _phrases() -> list[tuple[re.Pattern[str], str]]:
    causes = sorted(catalog("refusals")["causes"].items(), key=lambda pair: "{}" in pair[0])
    return [
        (re.compile("(.+)".join(map(re.escape, key.split("{}")))), text) for key, text in causes
    ]


def say_refusal(refusal: Refusal) -> Said:
    return Refusal(refusal.code, **_translated(refusal.details)).said(language(), in_console=True)


def say_problem(problem: Problem) -> Said:
    code, details = problem["problem"], _translated(problem["details"])
    if "node" in details:
        sentence, advice = say("node_problems", code, details, language())
        return Said(_("{node}: {sentence}", node=details["node"], sentence=sentence), advice)
    return say("problems" if code in declared("problems") else "errors", code, details, language())


def _translated(details: dict[str, object]) -> dict[str, object]:
    cause = details.get("cause")
    is_english = isinstance(cause, str | Exception)
    return details | {"cause": phrase(str(cause))} if is_english else details
