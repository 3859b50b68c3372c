"""A notification setting in the panel's form, as an address of ours."""

from dataclasses import dataclass, field

from cronledger.notifications.send.panel_urls import BUILDERS, LOST_FIELDS, ChannelFields, Unfit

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


def channel_of(setting: dict[str, object]) -> PanelChannel:
    fields = ChannelFields(setting)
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
