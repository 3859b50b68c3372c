"""A script's versions, and the choice between the owner's text of a pulled file and upstream's."""

from flask import Response, request

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import parts_of
from cronledger.scripts import versions
from cronledger.scripts.files import Scripts, scripts_of
from cronledger.web.api.common.downloads import download as as_download
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import number, page_number
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, render, url

_PAGE, _SHOWN_LINES, _SHOWN_WIDTH = 50, 1200, 2000


def _asked(context: RequestContext) -> tuple[Scripts, list[str]]:
    return scripts_of(context.actor, context.node_context), parts_of(request.args.get("path"))


def _version() -> int:
    if not (version := number("version")):
        raise Refusal("request_parameter_invalid", parameter="version")
    return version


def _page_of(parts: list[str]) -> str:
    return url("scripts.files.one", path="/".join(parts))


@pages.show("/scripts/changes", "script.read")
def changes(context: RequestContext) -> Response:
    scripts, page = scripts_of(context.actor, context.node_context), page_number()
    found = versions.newest_versions(scripts, (page - 1) * _PAGE, _PAGE + 1)
    return render(
        "scripts/changes",
        versions=found[:_PAGE],
        edits=versions.edits(context.actor),
        page=page,
        has_more=len(found) > _PAGE,
    )


@pages.show("/scripts/history", "script.read")
def history(context: RequestContext) -> Response:
    scripts, parts = _asked(context)
    found = versions.history(scripts, parts, number("before"), _PAGE + 1)
    return render(
        "scripts/history", parts=parts, versions=found[:_PAGE], has_more=len(found) > _PAGE
    )


@pages.show("/scripts/version", "script.read")
def one(context: RequestContext) -> Response:
    """What differs from it to the file as it is now."""
    (scripts, parts), version = _asked(context), _version()
    lines = versions.differences(scripts, parts, version, None)
    shown = [line[:_SHOWN_WIDTH] for line in lines[:_SHOWN_LINES]]
    return render(
        "scripts/version", parts=parts, version=version, lines=shown, is_cut=shown != lines
    )


@pages.show("/scripts/version/download", "script.read")
def download(context: RequestContext) -> Response:
    scripts, parts = _asked(context)
    data = versions.required_text(scripts, parts, _version())
    return as_download(parts[-1], data)


@pages.act("/scripts/restore", "script.write")
def restore(context: RequestContext) -> Response:
    scripts, parts = _asked(context)
    is_different = versions.restore(scripts, parts, _version())
    return done(_("Restored.") if is_different else _("Nothing was different."), _page_of(parts))


@pages.act("/scripts/keep", "script.write")
def keep(context: RequestContext) -> Response:
    scripts, parts = _asked(context)
    scripts.keep(parts)
    return done(_("Pulls leave your text as it is."), _page_of(parts))


@pages.act("/scripts/follow", "script.write")
def follow(context: RequestContext) -> Response:
    scripts, parts = _asked(context)
    if scripts.follow(parts):
        return done(_("It follows upstream again. Your text is in its history."))
    return done(_("The next pull puts upstream's text back."))
