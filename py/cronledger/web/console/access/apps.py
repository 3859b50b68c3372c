"""The programs that may call the API. A secret is shown once."""

from flask import Response, request

from cronledger.access import apps
from cronledger.access.scopes import code_scopes, code_warning
from cronledger.access.token_files import TokenFiles, remove_with_files, reset_with_files
from cronledger.model.errors.refusal import Refusal
from cronledger.sandboxes.edit import grant_variables
from cronledger.web.console.common import pages, words
from cronledger.web.console.common.forms import Form, number
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, render


def _token_files(context: RequestContext) -> TokenFiles:
    node_context, project_id = context.node_context, context.project_id
    return TokenFiles(node_context.home, project_id, node_context.scripts_of(project_id))


@pages.show("/apps", "role.read")
def listing(context: RequestContext) -> Response:
    return render("access/apps", apps=list(apps.list_apps(context.actor)))


@pages.form("/apps/new", "app.add")
def add(context: RequestContext) -> Response:
    form = Form(dict.fromkeys(("name", "scopes", "variables", *words.SCOPES), ""))
    if form.is_sent:
        with form.showing_refusals(
            {"app_name": "name", "audit_names": "name", "grant_name": "variables"}
        ):
            name = form.required("name")
            if not (scopes := [scope for scope in words.SCOPES if form[scope]]):
                raise Refusal("field_missing", field="scopes")
            credentials = apps.new_credentials()
            if names := form["variables"].replace(",", " ").split():
                holder = f"app/{credentials.client_id}"
                grant_variables(context.actor, context.secret_store, holder, names, is_granted=True)
            apps.add_app(context.actor, name, scopes, credentials)
            warning = code_warning(context.actor, scopes)
            return render(
                "access/app_secret", 201, name=name, credentials=credentials, warning=warning
            )
    return form.render("access/app_form", code_scopes=code_scopes(context.actor))


@pages.act("/apps/reset", "app.reset")
def reset(context: RequestContext) -> Response:
    """Resets an app. The form names the revision, so a reload cannot end the new secret."""
    name = request.args.get("name", "")
    if apps.find_app(context.actor, name)["revised_at_ms"] != number("seen"):
        raise Refusal("app_was_reset")
    credentials, _files = reset_with_files(context.actor, _token_files(context), name)
    return render("access/app_secret", 201, name=name, credentials=credentials, warning=None)


@pages.act("/apps/remove", "app.remove")
def remove(context: RequestContext) -> Response:
    remove_with_files(context.actor, _token_files(context), request.args.get("name", ""))
    return done(_("Removed."))
