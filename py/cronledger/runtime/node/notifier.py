"""How `serve` empties the outbox. The worker claims and records; other threads do the waiting."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from uuid import uuid4

from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal, as_refusal
from cronledger.notifications.outbox import deliver_claimed, record_delivery
from cronledger.notifications.send.delivery import Delivery
from cronledger.notifications.send.failures import cause_of
from cronledger.runtime.masking.lost_accounts import with_account_names
from cronledger.runtime.node.node_problems import NodeProblems
from cronledger.runtime.wakeup import Wakeup, uptime
from cronledger.store.base import Row, Store

_MOST_AT_ONCE = 3  # each may take 50 MiB
_CLAIM_SECONDS, _ROUND_SECONDS, _LAST_WAIT_SECONDS = 1, 5, 2


@dataclass(eq=False)
class _Attempt:
    notification: Row
    delivery: Delivery | None = None  # once it is over


class Notifier:
    def __init__(
        self,
        address_of: Callable[[Store, str], str],
        secret_store_of: Callable[[Store], SecretStore],
        problems: NodeProblems,
        wakeup: Wakeup,
        say: Callable[[str], None],
    ) -> None:
        self._address_of, self._problems = address_of, problems
        self._wakeup, self._say = wakeup, say
        self._secret_store_of = secret_store_of
        self._attempts: list[_Attempt] = []
        self._failing: set[tuple[str, str]] = set()  # by Project and channel
        self._claim_at = self._note_at = self._resume_at = 0.0

    @property
    def timers(self) -> tuple[float, ...]:
        """The uptimes at which work that was put off is due."""
        return self._claim_at, self._note_at, self._resume_at

    def step(self, store: Store, pulse: Row) -> bool:
        """Records deliveries and starts due ones.

        Returns whether it wrote to the store. A refusal becomes a problem of the node, so that it
        does not slow the scheduler.
        """
        if uptime() < self._resume_at:
            return False
        try:
            has_recorded = self._record(store)
            self._note_conditions(store, pulse)
            has_claimed = self._claim(store, pulse)
        except Refusal as refusal:
            self._problems.note("outbox", f"outbox_stuck:{refusal.code}")
            self._resume_at = uptime() + _ROUND_SECONDS
            return False
        self._problems.note("outbox", None)
        return has_recorded or has_claimed

    def finish(self, store: Store | None) -> None:
        """Records the last deliveries. Any other is sent again once its lease has ended."""
        leave_at = uptime() + _LAST_WAIT_SECONDS
        while uptime() < leave_at and not all(each.delivery for each in self._attempts):
            self._wakeup.wait(0.05)
        if store:
            with suppress(Refusal):
                self._record(store)

    def _note_conditions(self, store: Store, pulse: Row) -> None:
        codes = self._problems.codes
        is_nearly_full = "disk_nearly_full" in codes
        has_news = is_nearly_full or "queue_stalled" in codes or pulse["has_conditions"]
        if has_news and uptime() >= self._note_at:
            # A SQLite store has one machine, though a new container gives it a new name.
            machine = os.uname().nodename if store.is_postgres else ""
            with store.transaction():
                store.call("note_conditions", machine=machine, disk_is_nearly_full=is_nearly_full)
            self._note_at = uptime() + _ROUND_SECONDS

    def _claim(self, store: Store, pulse: Row) -> bool:
        room = _MOST_AT_ONCE - len(self._attempts)
        if not (pulse["has_due_notifications"] and room and uptime() >= self._claim_at):
            return False
        claim = str(uuid4())
        with store.transaction():
            store.call("claim_notifications", claim=claim, most=room)
            claimed = list(store.rows("notifications_of_claim", claim=claim))
        self._claim_at = uptime() + _CLAIM_SECONDS  # what is due may be waiting for its turn
        for notification in claimed:
            attempt = _Attempt(notification)
            self._attempts.append(attempt)
            try:
                self._start(store, attempt)
            except (Refusal, OSError) as error:
                attempt.delivery = Delivery(as_refusal(error).code)
        return True

    def _start(self, store: Store, attempt: _Attempt) -> None:
        notification = attempt.notification
        if not notification["secret_ref"]:
            attempt.delivery = Delivery("channel_removed")
            return
        address = self._address_of(store, notification["secret_ref"])
        notification = with_account_names(self._secret_store_of(store), notification)

        def send() -> None:
            attempt.delivery = deliver_claimed(notification, address)
            self._wakeup.wake()

        try:
            threading.Thread(target=send, daemon=True).start()
        except RuntimeError:  # the system has no thread to spare
            attempt.delivery = Delivery("sender_failed")

    def _record(self, store: Store) -> bool:
        ended = [(each, each.delivery) for each in self._attempts if each.delivery]
        for attempt, delivery in ended:
            record_delivery(store, attempt.notification, delivery)
            self._attempts.remove(attempt)
            self._claim_at = 0
            self._say_what_changed(attempt.notification, delivery.error)
        return bool(ended)

    def _say_what_changed(self, notification: Row, error: str | None) -> None:
        project_id, name = notification["project_id"], notification["channel"]
        key = project_id, name
        channel = f"The channel {name} of Project {project_id}"
        if error and key not in self._failing:
            self._failing.add(key)
            self._say(f"channel_failing: {channel} got nothing: {cause_of(error)}.")
        elif not error and key in self._failing:
            self._failing.remove(key)
            self._say(f"{channel} works again.")
