"""The process that sends. It reads one request, and prints the failure's code, or nothing."""

import json
import os
import signal
import sys
from contextlib import redirect_stdout

from cronledger.notifications.send.delivery import Message
from cronledger.notifications.send.failures import Undelivered
from cronledger.notifications.send.services import Service
from cronledger.notifications.send.webhook import Webhook


def main() -> None:
    request = json.load(sys.stdin)
    signal.alarm(request["seconds"])  # it ends us even if whoever started us has died
    os.nice(5)  # the tasks come first
    address = request["address"]
    try:
        with redirect_stdout(sys.stderr):
            channel = Webhook(address) if address.startswith("{") else Service(address)
            if request["message"]:
                channel.send(Message(*request["message"]))
    except Undelivered as failure:
        print(failure.code, end="")


if __name__ == "__main__":
    main()
