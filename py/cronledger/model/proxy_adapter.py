"""The rule of proxies.py for requests, which is large, so import this only when it is needed."""

from typing import Any

from requests import PreparedRequest, Response, Session
from requests.adapters import HTTPAdapter

from cronledger.model.proxies import may_use_proxy


class ProxyAdapter(HTTPAdapter):
    """It judges each request, and so also where a redirect leads."""

    def __init__(self, *, has_secret: bool) -> None:
        super().__init__()
        self._has_secret = has_secret

    def mount_on(self, session: Session) -> None:
        for scheme in ("http://", "https://"):
            session.mount(scheme, self)

    def send(self, request: PreparedRequest, *args: Any, **options: Any) -> Response:
        if not may_use_proxy(request.url or "", has_secret=self._has_secret):
            options["proxies"] = {}
            request.headers.pop("Proxy-Authorization", None)  # a redirect adds the proxy's login
        return super().send(request, *args, **options)
