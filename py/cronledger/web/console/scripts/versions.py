"""A script's versions, and the choice between the owner's text of a pulled file and upstream's."""

from flask import Response

from cronledger.model.errors.refusal import Refusal
from cronledger.scripts import versions
from cronledger.scripts.files import scripts_of
from cronledger.web.api.common.downloads import download as as_download
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import number, page_number
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, render
from cronledger.web.console.scripts.paths import asked_path, path_url

_PAGE, _SHOWN_LINES, _SHOWN_WIDTH = 50, 1200, 2000


def _version() -> int:
    if not (version := number("version")):
        raise Refusal("request_parameter_invalid", parameter="version")
    return version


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
    scripts, parts = asked_path(context)
    found = versions.history(scripts, parts, number("before"), _PAGE + 1)
    return render(
        "scripts/history", parts=parts, versions=found[:_PAGE], has_more=len(found) > _PAGE
    )


@pages.show("/scripts/version", "script.read")
def one(context: RequestContext) -> Response:
    """Shows how the file differs now from one of its versions."""
    (scripts, parts), version = asked_path(context), _version()
    lines = versions.differences(scripts, parts, version, None)
    shown = [line[:_SHOWN_WIDTH] for line in lines[:_SHOWN_LINES]]
    return render(
        "scripts/version", parts=parts, version=version, lines=shown, is_cut=shown != lines
    )


@pages.show("/scripts/version/download", "script.read")
def download(context: RequestContext) -> Response:
    scripts, parts = asked_path(context)
    data = versions.required_text(scripts, parts, _version())
    return as_download(parts[-1], data)


@pages.act("/scripts/restore", "script.write")
def restore(context: RequestContext) -> Response:
    scripts, parts = asked_path(context)
    is_different = versions.restore(scripts, parts, _version())
    return done(
        _("Restored.") if is_different else _("Nothing was different."), path_url("one", parts)
    )


@pages.act("/scripts/keep", "script.write")
def keep(context: RequestContext) -> Response:
    scripts, parts = asked_path(context)
    scripts.keep(parts)
    return done(_("Pulls leave your text as it is."), path_url("one", parts))


@pages.act("/scripts/follow", "script.write")
def follow(context: RequestContext) -> Response:
    scripts, parts = asked_path(context)
    if scripts.follow(parts):
        return done(_("It follows upstream again. Your text is in its history."))
    return done(_("The next pull puts upstream's text back."))
