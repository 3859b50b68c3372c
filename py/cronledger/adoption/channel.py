"""The panel's notification channel. It is brought once, and stays as the owner then leaves it."""

from cronledger.adoption.review.summary import Summary
from cronledger.keys.kept_secrets import put_secrets
from cronledger.keys.secret_store import SecretStore
from cronledger.notifications.channels import KIND
from cronledger.notifications.send.delivery import check
from cronledger.notifications.send.failures import cause_of
from cronledger.notifications.send.panel_setting import PanelChannel
from cronledger.panel.channel import panel_channel
from cronledger.panel.reader import Panel
from cronledger.store.policy import Actor

_NAME = "panel"


def find_channel(panel: Panel, actor: Actor, summary: Summary) -> PanelChannel | None:
    """One that can come, and never has. Also makes the summary say what stays behind."""
    channel = panel_channel(panel)
    if channel is None:
        return None
    summary.left_behind.pop("notification", None)
    history = list(actor.store.rows("secret_history", project_id=actor.project_id, kind=KIND))
    if any(revision["name"] == _NAME for revision in history):
        return None
    if not channel.obstacle and (error := check(channel.address)):
        channel = PanelChannel(channel.kind, obstacle=cause_of(error))
    if channel.obstacle:
        summary.left_behind["notification"] = channel.left_behind
        return None
    if channel.lost_fields:
        summary.left_behind["notification_fields"] = (
            f"Of the panel's {channel.kind} channel: {', '.join(channel.lost_fields)}."
            " Apprise has no such setting, so see whether `cronledger notify test` arrives."
        )
    return channel


def bring_channel(actor: Actor, secret_store: SecretStore, channel: PanelChannel) -> str:
    """Returns its name."""
    put_secrets(actor, secret_store, "channel.set", KIND, {_NAME: channel.address.encode()})
    return _NAME
