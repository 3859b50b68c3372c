"""Bringing the panel's apps, so that its clients go on with the ids and secrets that they have."""

from collections.abc import Iterable

from cronledger.access.apps import Credentials, add_app
from cronledger.access.tokens import register
from cronledger.adoption.panel_config import never_set
from cronledger.adoption.review.summary import Summary
from cronledger.model.errors.refusal import Refusal
from cronledger.panel.apps import PanelApp, panel_apps
from cronledger.panel.reader import Panel
from cronledger.settings.values import set_settings
from cronledger.store.policy import Actor

_SCOPES = "configs crons dashboard dependencies envs logs scripts subscriptions system".split()
# In the panel a script's QLAPI has no limit.
_PANELS_SCRIPT_SCOPES = "crons,envs,system"


def find_apps(panel: Panel, actor: Actor, summary: Summary) -> list[PanelApp]:
    """The apps that the Project has never had. The summary is told which cannot come."""
    summary.left_behind.pop("apps", None)
    known = {app["name"] for app in actor.store.rows("apps", project_id=actor.project_id)}
    new = [app for app in panel_apps(panel) if app.name not in known]
    if unusable := sum(not app.is_usable for app in new):
        summary.left_behind["apps_unusable"] = (
            f"API apps with no usable name, id or secret ({unusable}). See `cronledger app add`."
        )
    return [app for app in new if app.is_usable]


def bring_apps(actor: Actor, apps: Iterable[PanelApp], summary: Summary) -> list[str]:
    """Add the apps with their live tokens, which clients keep for a month. Returns the names."""
    brought, now_ms = [], actor.store.now_ms()
    for app in apps:
        try:
            with actor.store.transaction():
                scopes = [scope for scope in app.scopes if scope in _SCOPES]
                add_app(actor, app.name, scopes, Credentials(app.client_id, app.secret))
                for token, ends_at_ms in app.tokens.items():
                    if ends_at_ms > now_ms:
                        register(actor.store, app.client_id, app.secret, token, "", ends_at_ms)
            brought.append(app.name)
        except Refusal as refusal:
            if refusal.code not in ("client_id_is_unique", "token_is_unique"):
                raise
            summary.left_behind[f"app:{app.name}"] = (
                f"The API app {app.name}: another app of this store has its client id."
            )
    return brought


def let_scripts_at_tasks(actor: Actor) -> dict[str, str]:
    """Give scripts the panel's scopes, unless the owner has chosen. Returns what it set."""
    if "script-scopes" not in never_set(actor):
        return {}
    settings = {"script-scopes": _PANELS_SCRIPT_SCOPES}
    set_settings(actor, settings)
    return settings
