"""A channel that Apprise has. Only the sender imports this, and Apprise only once it is needed."""

import io
import logging
import re

from cronledger.notifications.send.delivery import Message
from cronledger.notifications.send.failures import Undelivered


class Service:
    def __init__(self, url: str) -> None:
        try:
            import apprise
        except ImportError:
            raise Undelivered("apprise_missing") from None
        asset = apprise.AppriseAsset(app_id="cronledger", app_desc="cronledger", async_mode=False)
        self._apprise = apprise.Apprise(asset=asset)
        self._as_text = apprise.NotifyFormat.TEXT
        # With two, a failure of one would send the message to the other again.
        if not self._apprise.add(url) or len(self._apprise) != 1:
            raise Undelivered("url_not_accepted")

    def send(self, message: Message) -> None:
        warnings = io.StringIO()
        logging.getLogger("apprise").addHandler(logging.StreamHandler(warnings))
        title, body = message if message.content.strip() else ("", message.title)
        if not self._apprise.notify(body=body, title=title, body_format=self._as_text):
            raise Undelivered(_code_in(warnings.getvalue()))


def _code_in(warnings: str) -> str:
    """Apprise tells why only in its log."""
    if status := re.search(r"error=([1-5][0-9]{2})\b", warnings):
        return f"http_{status[1]}"
    return "unreachable" if "connection error" in warnings.lower() else "not_delivered"
