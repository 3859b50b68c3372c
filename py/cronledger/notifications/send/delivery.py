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


def deliver(address: str, message: Message, seconds: int = TIME_LIMIT_SECONDS) -> str | None:
    """Waits for the end. Returns the failure's code, if it failed."""
    return _ask_sender(address, message, seconds)


def check(address: str) -> str | None:
    """The code of what is wrong with an address. Nothing is sent."""
    return _ask_sender(address, None, TIME_LIMIT_SECONDS)


def _ask_sender(address: str, message: Message | None, seconds: int) -> str | None:
    request = {"address": address, "message": message, "seconds": seconds}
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
        return "timed_out"
    except OSError:
        return "sender_failed"
    if ended.returncode == -signal.SIGALRM:
        return "timed_out"
    if ended.returncode:
        return "sender_failed"
    return ended.stdout.decode() or None
