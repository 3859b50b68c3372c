"""The versions of the Envs, going back to one, and importing many at once."""

from typing import Any

from flask import Response, request

from cronledger.envs import history
from cronledger.envs import versions as envs
from cronledger.envs.importing import env_file_of
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form, number, page_number
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, render, url
from cronledger.web.console.sandboxes import with_new_grants

_PAGE = 10


def undo_of(revision: envs.EnvChange[Any]) -> str | None:
    if not (revision.version and revision.previous_version):
        return None
    versions = {"version": revision.previous_version, "after": revision.version}
    return url("envs.history.restore", **versions)


@pages.show("/variables/history", "env.list")
def listing(context: RequestContext) -> Response:
    # Read before the list, or the buttons would also take back a version that is not on it.
    page, newest = page_number(), history.newest_version(context.actor)
    entries = list(
        history.history(context.actor, context.secret_store, page * _PAGE + 1, (page - 1) * _PAGE)
    )
    return render(
        "envs/variable_history",
        entries=entries[:_PAGE],
        page=page,
        has_older=len(entries) > _PAGE,
        newest=newest,
    )


@pages.act("/variables/restore", "env.restore")
def restore(context: RequestContext) -> Response:
    version, after = number("version") or 0, number("after") or 0
    revision = history.restore(context.actor, context.secret_store, version, after_version=after)
    text = _("The variables are as in version {version}.", version=version)
    return done(text, undo=undo_of(revision))


@pages.form("/variables/import", "env.edit")
def import_many(context: RequestContext) -> Response:
    form = Form({"text": ""})
    if form.is_sent:
        with form.showing_refusals({"env_": "text", "config_": "text"}):
            if file := request.files.get("file"):
                text = file.read().decode("utf-8-sig", errors="surrogateescape")
                found = env_file_of(text.replace("\r\n", "\n"), str(file.filename))
            else:
                found = env_file_of(
                    form.required("text").removeprefix("\ufeff"), _("The pasted text")
                )
            revision = envs.revise(context.actor, context.secret_store, found.add_to)
            return render(
                "envs/variable_import",
                201,
                form=None,
                lines=revision.result,
                granted=with_new_grants(context, "").strip(),
                undo=undo_of(revision),
            )
    return form.render("envs/variable_import")
