"""The panel's notification channel. It is brought once, and stays as the owner then leaves it."""

from cronledger.adoption.review.summary import Summary
from cronledger.keys.kept_secrets import put_secrets
from cronledger.keys.secret_store import SecretStore
from cronledger.notifications.channels import KIND
from cronledger.notifications.send.delivery import deliver
from cronledger.notifications.send.failures import cause_of
from cronledger.notifications.send.panel_setting import PanelChannel
from cronledger.panel.channel import panel_channel
from cronledger.panel.reader import Panel
from cronledger.store.policy import Actor

_NAME = "panel"


def find_channel(
    panel: Panel, actor: Actor, secret_store: SecretStore, summary: Summary
) -> PanelChannel | None:
    """The panel's channel, if it can come and has not. The summary is told if it cannot."""
    channel = panel_channel(panel)
    if channel is None:
        return None
    summary.left_behind.pop("notification", None)
    if _changes(actor) and not is_still_an_adopted_url(actor, secret_store, _NAME, channel):
        return None
    is_a_webhook = channel.kind == "webhook" and not channel.obstacle
    if is_a_webhook and (error := deliver(channel.address, None).error):
        channel = PanelChannel(channel.kind, obstacle=cause_of(error))
    if channel.obstacle:
        summary.left_behind["notification"] = channel.left_behind
        return None
    return channel


def is_still_an_adopted_url(
    actor: Actor, secret_store: SecretStore, name: str, channel: PanelChannel
) -> bool:
    """Whether it is the Apprise URL that 0.2.0 made of that channel, and nobody has changed it."""
    if name != _NAME or _changes(actor) != 1:
        return False
    kept = list(actor.store.rows("kept_secrets", project_id=actor.project_id, kind=KIND))
    refs = [row["secret_ref"] for row in kept if row["name"] == _NAME]
    return any(channel.gave_the_url(secret_store.read(ref).decode()) for ref in refs)


def _changes(actor: Actor) -> int:
    """How often it was set or removed. A rotation of the keys is no change."""
    history = actor.store.rows("secret_history", project_id=actor.project_id, kind=KIND)
    return sum(
        each["name"] == _NAME and each["operation"].startswith("channel.") for each in history
    )


def bring_channel(actor: Actor, secret_store: SecretStore, channel: PanelChannel) -> str:
    """Returns its name."""
    put_secrets(actor, secret_store, "channel.set", KIND, {_NAME: channel.address.encode()})
    return _NAME
