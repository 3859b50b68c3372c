"""A `serve --listen`, and calls to its console and its API."""

import base64
import re
import signal
import time
from contextlib import contextmanager

import requests
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP


def one_time_code(key, seconds_ahead=0):
    return TOTP(base64.b32decode(key), 6, SHA1(), 30).generate(time.time() + seconds_ahead).decode()


class Client:
    def __init__(self, url):
        self.url, self.session = url, requests.Session()
        self.session.trust_env = False
        self.session.headers["User-Agent"] = "a browser"

    def get(self, path, **options):
        return self.session.get(self.url + path, **options)

    def submit(self, path, **fields):
        """Sends the form of that page. Returns the page that it leads to."""
        csrf = re.search(r'name="csrf" value="(.*?)"', self.get(path).text)[1]
        answer = self.session.post(self.url + path, {"csrf": csrf, **fields})
        assert [step.status_code for step in answer.history[:1]] == [303], answer.text
        return answer

    def ask_for_token(self, app):
        login = {key: app[key] for key in ("client_id", "client_secret")}
        return self.get("/open/auth/token", params=login).json()

    def envs(self, token):
        """Each row's name and value."""
        answer = self.get("/open/envs", headers={"Authorization": f"Bearer {token}"}).json()
        assert answer["code"] == 200, answer
        return [(row["name"], row["value"]) for row in answer["data"]]


@contextmanager
def serving(spawn, ended_by=signal.SIGTERM):
    """Gives the address of the node."""
    with spawn("serve", "--listen", "127.0.0.1:0") as process:
        try:
            yield _address_of(process)
        finally:
            process.send_signal(ended_by)
            process.communicate()


def _address_of(process):
    said = []
    for line in process.stderr:
        if line.startswith("Listening"):
            return f"http://127.0.0.1:{int(line.rpartition(':')[2])}"
        said.append(line)
    raise AssertionError(said)
