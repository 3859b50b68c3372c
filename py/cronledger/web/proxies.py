"""Believing X-Forwarded headers from the proxies that the owner has named, and from nobody else."""

from collections.abc import Iterable, Sequence
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from werkzeug.middleware.proxy_fix import ProxyFix

from cronledger.web.address import Network
from cronledger.web.visitors import forwarded_for, parse_address


def is_proxy(proxies: Sequence[Network], peer: str) -> bool:
    address = parse_address(peer)
    return address is not None and any(address in network for network in proxies)


def trusting_proxies(proxies: Sequence[Network], app: WSGIApplication) -> WSGIApplication:
    if not proxies:
        return app
    forwarded = ProxyFix(app, x_for=0, x_proto=1, x_host=1, x_prefix=1)

    def judge(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if not is_proxy(proxies, environ["REMOTE_ADDR"]):
            return app(environ, start_response)
        if client := forwarded_for(environ.get("HTTP_X_FORWARDED_FOR", "")):
            environ["REMOTE_ADDR"] = client
        return forwarded(environ, start_response)

    return judge
