"""Letting a panel's subscriptions and `ql` rows pull here. What the owner has set here stays."""

import json
from dataclasses import dataclass, field

from cronledger.adoption.review.summary import Summary
from cronledger.adoption.subscription_ids import moved_ids
from cronledger.keys.secret_store import SecretStore
from cronledger.model.canonical import canonical_json
from cronledger.model.errors.refusal import Category, Refusal
from cronledger.model.notices import give_notice
from cronledger.model.shell.downloads import downloads_and_runs
from cronledger.model.shell.ql_line import pull_fields
from cronledger.model.text import JS_SPACE
from cronledger.model.urls import without_credentials
from cronledger.panel.pull_settings import PanelSource, panel_sources
from cronledger.panel.ql_rows import NotCarried, has_credential, is_ql_line, ql_calls
from cronledger.panel.reader import Panel
from cronledger.panel.subscriptions import PanelSubscription
from cronledger.store.base import Row
from cronledger.store.policy import Actor
from cronledger.subscriptions.edit import (
    SubscriptionEdit,
    edit_subscription,
)
from cronledger.subscriptions.ql_lines import keep_ql_line
from cronledger.subscriptions.read import heads

_HOOKS = ("before", "after")


@dataclass
class Pulling:
    """The subscriptions that are not yet pulled here, or lack their secrets."""

    subscriptions: list[tuple[PanelSubscription, PanelSource]] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [subscription.name for subscription, _ in self.subscriptions]


def find_pulling(panel: Panel, actor: Actor, summary: Summary, *, consents: bool) -> Pulling:
    """Find what is not pulled yet, and take out of the summary what has come or is about to."""
    found, sources, stored = Pulling(), panel_sources(panel), _adopted(panel, actor)
    for each in panel.mapped_subscriptions():
        has_come = _has_come(each, stored.get(each.id))
        if has_come or consents:
            summary.left_behind.pop(f"subscription:{each.id}", None)
        if not has_come:
            found.subscriptions.append((each, sources[each.id]))
    if consents or not found.subscriptions:
        summary.left_behind.pop("pulling", None)
    return found


def _has_come(subscription: PanelSubscription, head: Row | None) -> bool:
    if head is None or not head["is_pulled"]:
        return False
    return bool(head["secret_ref"]) or not subscription.left_behind


def bring_pulling(
    panel: Panel,
    actor: Actor,
    secret_store: SecretStore,
    found: Pulling,
    summary: Summary,
    *,
    consents: bool,
) -> list[int]:
    """Returns the ids that may now be pulled. A switch that is off comes without consent too."""
    stored = _adopted(panel, actor) if found.subscriptions else {}
    brought = []
    for each, source in found.subscriptions:
        if not (head := stored.get(each.id)):  # the owner has removed it
            continue
        switches = {key: is_on for key, is_on in source.switches.items() if head[key] is None}
        if not consents:
            off = {key: False for key, is_on in switches.items() if not is_on}
            edit_subscription(actor, secret_store, head, SubscriptionEdit({}, off, {}))
            continue
        key = f"subscription:{each.id}"
        summary.left_behind.pop(key, None)
        secrets = dict(source.secrets)
        if downloads_and_runs("\n".join(secrets.get(hook, "") for hook in _HOOKS)):
            secrets = {name: text for name, text in secrets.items() if name not in _HOOKS}
            summary.left_behind[key] = (
                f"The hooks of the subscription {each.name} run whatever they download"
                " (downloads_and_runs). If they are yours, use `subscription edit`."
            )
        options = switches | {"is_pulled": True}
        is_as_it_came = not head["secret_ref"] and head["url"] == without_credentials(source.url)
        edit = (
            SubscriptionEdit({"url": source.url}, options, secrets)
            if is_as_it_came
            else SubscriptionEdit({}, options, {})
        )
        try:
            edit_subscription(actor, secret_store, head, edit)
            brought.append(head["subscription_id"])
        except Refusal as refusal:
            summary.left_behind[key] = f"Pulling the subscription {each.name}. {_cause(refusal)}"
    if consents:
        summary.left_behind.pop("pulling", None)
    return brought


def bring_ql_lines(panel: Panel, actor: Actor, secret_store: SecretStore, summary: Summary) -> None:
    """Each gets its subscription, with the login that was taken out of the row's command."""
    for legacy_id, line in panel.optional("Crontabs", "ql_commands"):
        if not (is_ql_line(line.strip(JS_SPACE)) and _is_adopted(actor, legacy_id)):
            continue
        try:
            for words in ql_calls(line):
                if (fields := pull_fields(words)) and has_credential(words, line):
                    keep_ql_line(actor, secret_store, fields, unless_kept=True)
        except NotCarried:  # it has changed since, which the edits tell
            continue
        except Refusal as refusal:
            summary.left_behind[f"ql:{legacy_id}"] = (
                f"The login of row {legacy_id}. {_cause(refusal)}"
            )


def _is_adopted(actor: Actor, legacy_id: int) -> bool:
    asked = {"project_id": actor.project_id, "legacy_ids": canonical_json([legacy_id])}
    return bool(list(actor.store.rows("adopted_rows", **asked)))


def _adopted(panel: Panel, actor: Actor) -> dict[int, Row]:
    """The heads of the adopted subscriptions, by the panel's ids."""
    if not (subscriptions := panel.subscriptions()):
        return {}
    moved = moved_ids(actor.store, actor.project_id, panel)
    ids = {(moved.get(each.id, each.id), each.birth): each.id for each in subscriptions}
    return {
        ids[key]: head | {"url": json.loads(head["spec_json"])["url"]}
        for head in heads(actor)
        if (key := (head["subscription_id"], head["legacy_created_at"])) in ids
    }


def tell_of_own_subscriptions(panel: Panel, actor: Actor) -> None:
    """Tell where a subscription of the Project's own shares an id or a source with the panel's."""
    adopted, moved = _adopted(panel, actor), moved_ids(actor.store, actor.project_id, panel)
    taken = moved.keys() - moved.values()
    own = [head for head in heads(actor) if head["subscription_id"] in taken] if adopted else []
    for legacy_id, head in adopted.items():
        number = head["subscription_id"]
        if number != legacy_id:
            give_notice(f"The panel's subscription {legacy_id} has the id {number} here.")
        for twin in (each for each in own if json.loads(each["spec_json"])["url"] == head["url"]):
            give_notice(
                f"warning: the subscriptions {twin['subscription_id']} and {number} have one"
                " source, so a script may now have two tasks. See `cronledger subscription list`."
            )


def _cause(refusal: Refusal) -> str:
    """A fault of one subscription does not stop the others. Any other does."""
    if refusal.category != Category.INVALID:
        raise refusal
    return f"{refusal.sentence} {refusal.advice}"
