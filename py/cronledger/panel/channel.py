"""The panel's one notification channel."""

import json

from cronledger.model.errors.catalog import Phrase
from cronledger.notifications.send.panel_setting import PanelChannel, channel_of
from cronledger.panel.reader import Panel


def panel_channel(panel: Panel) -> PanelChannel | None:
    for (info,) in panel.optional("Auths", "notification_setting"):
        try:
            return channel_of(json.loads(info))
        except (ValueError, RecursionError):
            return PanelChannel("unknown", obstacle=Phrase("setting_unreadable"))
    return None
