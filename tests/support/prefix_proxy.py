"""A reverse proxy on loopback, set up as docs/console.md has it for nginx."""

from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.proxy import serving

PREFIX = "/cron"


class _Handler(BaseHTTPRequestHandler):
    def forward(self):
        if not self.path.startswith(f"{PREFIX}/"):
            return self.send_error(404)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = dict(self.headers) | {
            "Host": f"127.0.0.1:{self.server.far_port}",
            "X-Forwarded-For": self.client_address[0],
            "X-Forwarded-Proto": "http",
            "X-Forwarded-Host": self.headers["Host"],
            "X-Forwarded-Prefix": PREFIX,
        }
        with closing(HTTPConnection("127.0.0.1", self.server.far_port)) as far, suppress(OSError):
            far.request(self.command, self.path.removeprefix(PREFIX), body or None, headers)
            answer = far.getresponse()
            self.send_response_only(answer.status)
            for name, value in answer.getheaders():
                if name.lower() not in ("connection", "transfer-encoding"):
                    self.send_header(name, value)
            self.end_headers()
            while piece := answer.read1():
                self.wfile.write(piece)
        return None

    do_GET = do_POST = forward  # noqa: N815

    def log_message(self, *_):
        """Requests are not worth a line each."""


def behind_a_prefix(far_port):
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    server.far_port = far_port
    return serving(server)
