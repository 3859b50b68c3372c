"""A webhook on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        hook = self.server
        hook.requests.append((self.path, self.headers, self.rfile.read(self._length())))
        hook.methods.append(self.command)
        hook.may_answer.wait()
        self.send_response(hook.status_of_request.get(len(hook.requests), hook.status))
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", str(len(answer := hook.answer.encode())))
        self.end_headers()
        self.wfile.write(answer)

    def do_GET(self):
        self.do_POST()

    def _length(self):
        return int(self.headers.get("Content-Length", 0))

    def log_message(self, *_):
        pass


class Hook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.status, self.may_answer = [], 200, threading.Event()
        self.answer, self.methods = "", []
        self.status_of_request = {}  # by its number, from 1
        self.may_answer.set()
        self.host = f"127.0.0.1:{self.server_port}"

    def handle_error(self, *_):
        """A sender that gave up has closed its end."""

    def address(self, **changes):
        fields = {"webhookUrl": f"http://{self.host}/CANARY"}
        return json.dumps(fields | {"webhookBody": "title: $title\ncontent: $content"} | changes)

    def messages(self):
        return [json.loads(body) for _, _, body in self.requests]

    def titles(self):
        return [message["title"] for message in self.messages()]


@contextmanager
def listening(tls=None):
    with Hook() as hook:
        if tls:
            hook.socket = tls.wrap_socket(hook.socket, server_side=True)
        threading.Thread(target=hook.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield hook
        finally:
            hook.may_answer.set()
            hook.shutdown()
