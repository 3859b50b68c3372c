"""The panel's notification setting, as a channel to adopt."""

from dataclasses import dataclass

from cronledger.model.errors.catalog import Phrase
from cronledger.notifications.send.failures import Unfit
from cronledger.notifications.send.setting import Setting, is_made_from, setting_in
from cronledger.notifications.send.table import service_named


@dataclass(frozen=True)
class PanelChannel:
    kind: str
    setting: Setting | None = None
    obstacle: Phrase | None = None  # why it has no setting

    @property
    def address(self) -> str:
        return self.setting.address if self.setting else ""

    @property
    def left_behind(self) -> str:
        setting = f"The panel's notification setting ({self.kind})"
        if self.obstacle:
            return f"{setting}: {self.obstacle}. Add a channel with `cronledger notify add`."
        return f"{setting}, which `adopt --all` brings."

    def is_kept_as(self, address: str) -> bool:
        try:
            return self.setting is not None and setting_in(address) == self.setting
        except Unfit:
            return False

    def gave_the_url(self, address: str) -> bool:
        """Says whether this is the Apprise URL that release 0.2.0 made of the setting."""
        return self.setting is not None and is_made_from(address, self.setting)


def channel_of(fields: dict[str, object]) -> PanelChannel:
    if not (service := service_named(fields.get("type"))):
        return PanelChannel("unknown", obstacle=Phrase("service_type_unknown"))
    try:
        return PanelChannel(service.type, Setting(service).changed(fields).checked())
    except Unfit as unfit:
        return PanelChannel(service.type, obstacle=unfit)
