"""The panel's one notification channel."""

import json

from cronledger.legacy.panel import Panel
from cronledger.notify.panel_setting import PanelChannel, channel_of


def panel_channel(panel: Panel) -> PanelChannel | None:
    for (info,) in panel.optional("Auths", "notification_setting"):
        try:
            return channel_of(json.loads(info))
        except (ValueError, RecursionError):
            return PanelChannel("unknown", obstacle="it cannot be read")
    return None
