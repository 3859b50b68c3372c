"""Each delivery has a process of its own, so that nobody else holds Apprise or hangs with it."""

import json
import os
import signal
import subprocess
import sys
from typing import NamedTuple

from cronledger.model.proxies import is_nearby, with_proxy_only_for_tls

TIME_LIMIT_SECONDS = 30  # well within the outbox's lease


class Message(NamedTuple):
    title: str
    content: str


class Delivery(NamedTuple):
    error: str | None  # the failure's code
    sent_parts: str | None = None  # the marks of all the parts that have arrived so far


def deliver(
    address: str,
    message: Message | None,
    seconds: int = TIME_LIMIT_SECONDS,
    *,
    channel_version: str = "",
    sent_parts: str | None = None,
) -> Delivery:
    """Sends the parts that have not yet arrived, and waits. With no message it only checks."""
    request = {
        "address": address,
        "message": message,
        "seconds": seconds,
        "channel_version": channel_version,
        "sent_parts": sent_parts or "",
    }
    try:
        ended = subprocess.run(
            [sys.executable, "-P", "-m", "cronledger.notifications.send.sender"],
            input=json.dumps(request).encode(),  # arguments are seen by everyone
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=with_proxy_only_for_tls(os.environ) if is_nearby(address) else None,
            timeout=seconds + 5,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Delivery("timed_out")
    except OSError:
        return Delivery("sender_failed")
    *marks, error = ended.stdout.decode().split("\n")
    if ended.returncode:
        error = "timed_out" if ended.returncode == -signal.SIGALRM else "sender_failed"
    return Delivery(error or None, " ".join([*(sent_parts or "").split(), *marks]) or None)
