"""A refusal or a problem in the visitor's language, with a link to the page that mends it."""

from collections.abc import Mapping
from urllib.parse import quote

from flask import current_app, g, request
from markupsafe import Markup

from cronledger.model.errors.catalog import Said, declared, say
from cronledger.model.errors.refusal import Refusal
from cronledger.upkeep.problems import Problem
from cronledger.web.console.common import words
from cronledger.web.console.common.display import prose
from cronledger.web.console.common.language import _, language
from cronledger.web.console.common.request_context import can


def say_refusal(refusal: Refusal) -> Said:
    said = refusal.said(language(), in_console=True)
    return _with_link(said, "errors", refusal.code, refusal.details)


def say_problem(problem: Problem) -> Said:
    code, details = problem["problem"], problem["details"]
    kind = "node_problems" if "node" in details else "problems"
    sentence, advice = say(kind, code, details, language(), in_console=True)
    if "node" in details:
        sentence = _("{node}: {sentence}", node=details["node"], sentence=sentence)
    return _with_link(Said(sentence, advice), kind, code, details)


def _with_link(said: Said, kind: str, code: str, details: Mapping[str, object]) -> Said:
    entry = declared(kind).get(code) or declared("errors").get(code, {})
    if "console_link" not in entry or "context" not in g or not g.context.shown_project:
        return said
    quoted = {name: quote(str(each), safe="") for name, each in details.items()}
    link = entry["console_link"].format_map(quoted)
    path = f"/p/{quote(g.context.shown_project)}{link}"
    page, _parts = current_app.url_map.bind("").match(path.partition("?")[0].partition("#")[0])
    if not can(page):
        return said
    text = _("Open: {area}", area=_(words.AREAS[area_of(link)]))
    anchor = Markup(' <a class="remedy" href="{}">{}</a>').format(
        quote(request.script_root) + path, text
    )
    return Said(said.sentence, prose(said.advice) + anchor)


def area_of(link: str) -> str:
    return link.replace("?", "/").replace("#", "/").split("/")[1]
