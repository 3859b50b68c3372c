"""A Project's channels, and what is sent to them. An address is a secret, and is never shown."""

from collections.abc import Iterator
from typing import NamedTuple, TypedDict, cast
from uuid import uuid4

from cronledger.keys.kept_secrets import put_secrets, revisions_of, secret_ref_of
from cronledger.keys.secret_store import SecretStore
from cronledger.model.canonical import as_storable
from cronledger.model.errors.catalog import Listed, Phrases
from cronledger.model.errors.refusal import Refusal
from cronledger.notifications.addresses import Address, checked, refusing_unfit
from cronledger.notifications.outbox import deliver_claimed, record_delivery
from cronledger.notifications.send.failures import cause_of
from cronledger.notifications.send.setting import Setting, setting_in
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor, authorize, perform

KIND = "channel"


class Channel(TypedDict):
    name: str
    created_by: str
    created_at_ms: int
    queued: int
    tried_at_ms: int | None
    error: str | None  # of the last attempt


class Notification(TypedDict):
    id: int
    channel: str
    kind: str
    task: str | None
    task_name: str | None
    run_id: int | None
    detail: str | None
    queued_at_ms: int
    state: str  # queued, sent or given_up
    attempts: int
    tried_at_ms: int | None
    error: str | None


class SavedChannel(NamedTuple):
    name: str
    setting: Setting | None  # none for a URL that only Apprise reads
    seen: dict[str, int]  # the revisions, so that no edit in between is lost


def send_message(actor: Actor, title: str, content: str) -> int:
    """Queues it for `serve` to send. Returns for how many channels."""
    title, content = as_storable(title), as_storable(content)
    event = perform(actor, "send_message", operation="notify.send", title=title, content=content)
    return int(event["channels"])


def list_channels(actor: Actor) -> Iterator[Channel]:
    authorize(actor, "task.read")
    for row in actor.store.rows("channels", project_id=actor.project_id):
        yield cast(Channel, row)


def notification_log(actor: Actor, limit: int) -> Iterator[Notification]:
    """The newest first."""
    authorize(actor, "task.read")
    for row in actor.store.rows("notification_log", project_id=actor.project_id, most=limit):
        yield cast(Notification, row)


def add_channel(
    actor: Actor, secret_store: SecretStore, name: str, address: Address, *, replace: bool = False
) -> None:
    """Adds a channel, and sends nothing."""
    authorize(actor, "channel.set", name)
    seen = None if replace else revisions_of(actor, KIND)
    if seen and name in seen:
        raise Refusal("channel_name_is_unique", project_id=actor.project_id, name=name)
    put_secrets(actor, secret_store, "channel.set", KIND, {name: checked(address)}, seen)


def channel_to_edit(actor: Actor, secret_store: SecretStore, name: str) -> SavedChannel:
    """Reads a channel. A front end may show only the fields that the table marks `shown`."""
    authorize(actor, "channel.set", name)
    seen = revisions_of(actor, KIND)
    with refusing_unfit():
        setting = setting_in(secret_store.read(_secret_ref(actor, name)).decode())
    return SavedChannel(name, setting, seen)


def edit_channel(
    actor: Actor, secret_store: SecretStore, saved: SavedChannel, address: Address | None
) -> bool:
    """Saves a new address, unless it is None. Returns whether the channel changed."""
    if address is None or address == saved.setting:
        return False
    contents = {saved.name: checked(address)}
    put_secrets(actor, secret_store, "channel.set", KIND, contents, saved.seen)
    return True


def remove_channel(actor: Actor, secret_store: SecretStore, name: str) -> None:
    """Removes a channel, and gives up what was waiting for it."""
    authorize(actor, "channel.remove", name)
    _secret_ref(actor, name)
    put_secrets(actor, secret_store, "channel.remove", KIND, {name: None})


def try_channels(actor: Actor, secret_store: SecretStore, name: str | None) -> list[str]:
    """Sends a test to one, or to all, and waits. Returns their names, unless any failed."""
    authorize(actor, "channel.test", name)
    refs = {
        each: _secret_ref(actor, each) for each in ([name] if name else revisions_of(actor, KIND))
    }
    if not refs:
        raise Refusal("no_channel")
    errors = {
        each: _try(actor, each, secret_store.read(ref).decode()) for each, ref in refs.items()
    }
    if failed := {each: cause_of(error) for each, error in errors.items() if error}:
        raise Refusal("channel_failed", name=Listed(failed), cause=Phrases(failed.values()))
    return list(refs)


def queue_test(actor: Actor, name: str) -> None:
    """Queues a test for `serve` to send."""
    authorize(actor, "channel.test", name)
    _secret_ref(actor, name)
    perform(actor, "begin_channel_test", operation="channel.test", channel=name, claim=None)


def _try(actor: Actor, name: str, address: str) -> str | None:
    store, claim = actor.store, str(uuid4())
    perform(actor, "begin_channel_test", operation="channel.test", channel=name, claim=claim)
    test = store.call("notifications_of_claim", claim=claim)
    return _send(store, test, address) if test else "channel_removed"


def send_messages_of_run(secret_store: SecretStore, run_id: int, node: str) -> Iterator[Refusal]:
    """Tries once to send what a run's scripts have queued. What fails waits for `serve`."""
    store = secret_store.store
    while True:
        claim = str(uuid4())
        with store.transaction():
            store.call("claim_message_of_run", run_id=run_id, node=node, claim=claim)
            message = store.call("notifications_of_claim", claim=claim)
        if not (message and message["secret_ref"]):
            return
        if error := _send(store, message, secret_store.read(message["secret_ref"]).decode()):
            yield Refusal("channel_failed", name=message["channel"], cause=cause_of(error))


def _send(store: Store, claimed: Row, address: str) -> str | None:
    delivery = deliver_claimed(claimed, address)
    record_delivery(store, claimed, delivery)
    return delivery.error


def _secret_ref(actor: Actor, name: str) -> str:
    if secret_ref := secret_ref_of(actor, KIND, name):
        return secret_ref
    raise Refusal("channel_unknown", project_id=actor.project_id, name=name)
