"""Sending a notification that has been claimed, and recording how that went."""

from cronledger.notifications.send.delivery import Delivery, deliver
from cronledger.notifications.wording import message_for
from cronledger.store.base import Row, Store


def deliver_claimed(claimed: Row, address: str) -> Delivery:
    """Takes a row of notifications_being_sent. It needs no store, so any thread may call it."""
    message, version = message_for(claimed), claimed["secret_ref"] or ""
    return deliver(address, message, channel_version=version, sent_parts=claimed["sent_parts"])


def record_delivery(store: Store, claimed: Row, delivery: Delivery) -> None:
    which = {key: claimed[key] for key in ("notification_id", "claim")}
    with store.transaction():
        store.call("finish_notification", **which, **delivery._asdict())
