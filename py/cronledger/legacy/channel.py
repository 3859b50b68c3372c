"""The panel's one notification channel, as an address of ours."""

import json
from dataclasses import dataclass, field

from cronledger.legacy.channel_urls import BUILDERS, LOST_FIELDS, Fields, Unfit
from cronledger.legacy.panel import Panel

_NOT_IN_APPRISE = ("aibotk", "iGot", "wePlusBot", "chronocat", "wxPusherSpt", "openiLink")


@dataclass(frozen=True)
class PanelChannel:
    kind: str
    address: str = field(default="", repr=False)
    lost_fields: tuple[str, ...] = ()
    obstacle: str | None = None  # why it has no address

    @property
    def left_behind(self) -> str:
        setting = f"The panel's notification setting ({self.kind})"
        if self.obstacle:
            return f"{setting}: {self.obstacle}. Add a channel with `cronledger notify add`."
        return f"{setting}, which `adopt --all` brings."


def panel_channel(panel: Panel) -> PanelChannel | None:
    for (info,) in panel.optional("Auths", "notification_setting"):
        try:
            return channel_of(json.loads(info))
        except (ValueError, RecursionError):
            return PanelChannel("unknown", obstacle="it cannot be read")
    return None


def channel_of(setting: dict[str, object]) -> PanelChannel:
    fields = Fields(setting)
    kind = fields.get("type")
    if kind in _NOT_IN_APPRISE:
        return PanelChannel(kind, obstacle="Apprise has no such service")
    if kind not in BUILDERS:
        return PanelChannel("unknown", obstacle="its type is not one of QingLong 2.21's")
    try:
        address = BUILDERS[kind](fields)
    except Unfit as unfit:
        return PanelChannel(kind, obstacle=str(unfit))
    lost = [name for name in LOST_FIELDS.get(kind, ()) if fields.get(name)]
    return PanelChannel(kind, address, (*lost, *fields.lost))
