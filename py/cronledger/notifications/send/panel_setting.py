"""A notification setting in the panel's form, as an address of ours."""

from dataclasses import dataclass, field

from cronledger.model.errors.catalog import Phrase
from cronledger.notifications.send.panel_urls import BUILDERS, LOST_FIELDS, ChannelFields, Unfit

_NOT_IN_APPRISE = ("aibotk", "iGot", "wePlusBot", "chronocat", "wxPusherSpt", "openiLink")


@dataclass(frozen=True)
class PanelChannel:
    kind: str
    address: str = field(default="", repr=False)
    lost_fields: tuple[str, ...] = ()
    obstacle: Phrase | None = None  # why it has no address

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
        return PanelChannel(kind, obstacle=Phrase("service_not_in_apprise"))
    if kind not in BUILDERS:
        return PanelChannel("unknown", obstacle=Phrase("service_type_unknown"))
    try:
        address = BUILDERS[kind](fields)
    except Unfit as unfit:
        return PanelChannel(kind, obstacle=unfit)
    lost = [name for name in LOST_FIELDS.get(kind, ()) if fields.get(name)]
    return PanelChannel(kind, address, (*lost, *fields.lost))
