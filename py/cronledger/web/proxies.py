"""Believing X-Forwarded headers from the proxies that the owner has named, and from nobody else."""

from collections.abc import Iterable, Sequence
from ipaddress import ip_address
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.middleware.proxy_fix import ProxyFix

from cronledger.web.address import Network


def behind(proxies: Sequence[Network], app: WSGIApplication) -> WSGIApplication:
    if not proxies:
        return app
    forwarded = ProxyFix(app, x_for=1, x_proto=1, x_host=1, x_prefix=1)

    def judge(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        peer = ip_address(environ["REMOTE_ADDR"])
        is_proxy = any(peer in network for network in proxies)
        return (forwarded if is_proxy else app)(environ, start_response)

    return judge
