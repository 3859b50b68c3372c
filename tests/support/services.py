"""The notification services on loopback. No request leaves this machine, whatever host it names."""

import json
import socketserver
import threading
from base64 import b64decode
from contextlib import contextmanager
from email import message_from_bytes, policy
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from requests.adapters import HTTPAdapter

from cronledger.notifications.send.delivery import Message
from cronledger.notifications.send.failures import Undelivered
from cronledger.notifications.send.parts import SentParts
from cronledger.notifications.send.sender import channel_at


class Asked(NamedTuple):
    url: str  # without its query
    query: dict
    body: object
    headers: object
    size: int


class Services:
    """Turns every request of this process to the webhook, and notes whom it was meant for."""

    def __init__(self, hook, monkeypatch):
        self.hook, self.urls = hook, []
        send = HTTPAdapter.send

        def to_loopback(adapter, request, **options):
            self.urls.append(request.url)
            request.url = f"http://{hook.host}{request.path_url}"
            return send(adapter, request, **options | {"proxies": {}})

        monkeypatch.setattr(HTTPAdapter, "send", to_loopback)
        monkeypatch.setattr("time.sleep", lambda _: None)

    def send(self, address, answer, message=("T", "C"), status=200):
        """The failure's code, if it failed."""
        self.urls.clear()
        self.hook.requests.clear()
        self.hook.status = status
        self.hook.answer = answer if isinstance(answer, str) else json.dumps(answer)
        return failure_of(address, message)

    @property
    def asked(self):
        return [
            _asked(url, *each[1:]) for url, each in zip(self.urls, self.hook.requests, strict=True)
        ]


def failure_of(address, message=("T", "C")):
    try:
        channel_at(address if isinstance(address, str) else json.dumps(address), SentParts()).send(
            Message(*message)
        )
    except Undelivered as failure:
        return failure.code
    return None


def _asked(url, headers, raw):
    kind, body = headers.get("Content-Type", ""), raw.decode()
    if "json" in kind:
        body = json.loads(body)
    elif "urlencoded" in kind:
        body = dict(parse_qsl(body))
    return Asked(
        url.partition("?")[0], dict(parse_qsl(urlsplit(url).query)), body, headers, len(raw)
    )


class _MailHandler(socketserver.StreamRequestHandler):
    def handle(self):
        server, recipients = self.server, []
        self.say("220 ready")
        while line := self.rfile.readline().decode().strip():
            verb = line.split()[0].upper()
            if verb == "EHLO":
                self.say(
                    f"250-here\r\n{'250-STARTTLS' if server.tls else '250-SIZE'}\r\n250 AUTH PLAIN"
                )
            elif verb == "STARTTLS":
                self.say("220 go on")
                self.request = server.tls.wrap_socket(self.request, server_side=True)
                self.rfile = self.request.makefile("rb")
            elif verb == "AUTH":
                server.logins.append(tuple(b64decode(line.split()[2]).decode().split("\0")[1:]))
                self.say("535 Login fail" if "wrong" in server.logins[-1] else "235 welcome")
            elif verb == "RCPT" and "nobody" in line:
                self.say("550 Mailbox not found")
            elif verb == "DATA":
                self.say("354 go on")
                lines = iter(self.rfile.readline, b".\r\n")
                text = b"".join(each.removeprefix(b".") for each in lines)
                server.letters.append((recipients, message_from_bytes(text, policy=policy.default)))
                recipients = []
                self.say(server.verdict)
            else:
                recipients += [line.partition("<")[2].rstrip(">")] if verb == "RCPT" else []
                self.say("221 bye" if verb == "QUIT" else "250 OK")

    def say(self, line):
        self.request.sendall(f"{line}\r\n".encode())

    def finish(self):
        super().finish()
        self.request.close()


class _MailServer(socketserver.TCPServer):
    def handle_error(self, *_):
        """A sender that distrusts the certificate has closed its end."""


@contextmanager
def mail_server(tls=None):
    with _MailServer(("127.0.0.1", 0), _MailHandler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.logins, server.letters, server.verdict, server.tls = [], [], "250 queued", None
        server.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
