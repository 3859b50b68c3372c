"""The process that sends. It reads one request from standard input.

It prints a line with the mark of each part that has arrived, and then the failure's code, if any.
"""

import json
import os
import signal
import sys
from contextlib import redirect_stdout
from functools import partial

from cronledger.notifications.send.apprise_url import AppriseUrl
from cronledger.notifications.send.delivery import Message
from cronledger.notifications.send.failures import Undelivered, Unfit
from cronledger.notifications.send.mail import Mail
from cronledger.notifications.send.parts import SentParts
from cronledger.notifications.send.setting import setting_in
from cronledger.notifications.send.web_service import WebService
from cronledger.notifications.send.webhook import Webhook


def channel_at(address: str, sent: SentParts) -> AppriseUrl | Mail | Webhook | WebService:
    # A webhook was kept as it was piped, and may hold anything beside its own fields.
    if address.startswith("{") and "webhookUrl" in json.loads(address):
        return Webhook(address)
    try:
        if not (setting := setting_in(address)):
            return AppriseUrl(address, sent)
        if setting.service.type == "email":
            return Mail(setting.checked())
        return WebService(setting.checked(), sent)
    except Unfit:
        raise Undelivered("setting_unfit") from None


def main() -> None:
    request = json.load(sys.stdin)
    signal.alarm(request["seconds"])  # it ends us even if whoever started us has died
    os.nice(5)  # the tasks come first
    report = partial(print, file=sys.stdout, flush=True)  # at once, since the alarm may follow
    sent = SentParts(request["channel_version"], request["sent_parts"].split(), report)
    try:
        with redirect_stdout(sys.stderr):
            channel = channel_at(request["address"], sent)
            if request["message"]:
                channel.send(Message(*request["message"]))
    except Undelivered as failure:
        print(failure.code, end="")


if __name__ == "__main__":
    main()
