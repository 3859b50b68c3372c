"""English and Chinese. The English text is the key into the catalogs in zh/."""

import re
import tomllib
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from flask import g, request

from cronledger.model.errors.messages import MESSAGES
from cronledger.model.errors.refusal import Refusal
from cronledger.upkeep.status import Problem
from cronledger.web.console.common import cookies
from cronledger.web.console.common.words import ADVICE, SAME_AS

LANGUAGES = ("en", "zh")


class Said(NamedTuple):
    sentence: str
    advice: str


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
    code = SAME_AS.get(refusal.code, refusal.code)
    key = code if code in MESSAGES else "unlisted"
    if language() == "zh" and (texts := catalog("refusals")["refusals"].get(key)):
        said = _filled(texts, refusal.details)
    else:
        shown = Refusal(code, **refusal.details)
        said = Said(shown.sentence, shown.advice)
    return said._replace(advice=_(ADVICE[refusal.code])) if refusal.code in ADVICE else said


def say_problem(problem: Problem) -> Said:
    code, details = problem["problem"], problem["details"]
    if language() == "en":
        return Said(problem["message"], problem["advice"])
    problems = catalog("refusals")["problems"]
    if "node" in details:
        said = _filled(problems.get(f"node_{code}", problems["node_other"]), details)
        return said._replace(sentence=f"{details['node']}：{said.sentence}")
    if code in problems:
        return _filled(problems[code], details)
    return say_refusal(Refusal(code, **details))


def _filled(texts: list[str], details: dict[str, object]) -> Said:
    if "cause" in details:
        details = details | {"cause": phrase(str(details["cause"]))}
    return Said(*(text.format_map(details) for text in texts))
