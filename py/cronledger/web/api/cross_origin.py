"""CORS, so that a browser extension or a page of another origin can call the API.

It is only for the routes at which a caller brings its own proof: a token, or an app's secret.
Credentials are never allowed, so a browser adds neither the console's cookie nor a saved login.
"""

from collections.abc import Iterable
from contextlib import suppress

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed
from werkzeug.routing import Map, Rule

ANY_ORIGIN = ("Access-Control-Allow-Origin", "*")
_PREFLIGHT = {
    "Access-Control-Allow-Headers": "Authorization, Content-Type, *",  # the star omits the first
    "Access-Control-Max-Age": "7200",
}


class CrossOrigin:
    def __init__(self, routes: Iterable[tuple[str, str]]) -> None:
        """Takes the routes that other origins may call, each a method and a path."""
        rules = [Rule(path, methods=[method]) for method, path in routes]
        self._paths = Map(rules, strict_slashes=False, merge_slashes=False).bind("")

    def methods_at(self, path: str) -> list[str]:
        """Lists the methods that another origin may use at the path."""
        with suppress(HTTPException):
            try:
                self._paths.match(path, "OPTIONS")
            except MethodNotAllowed as error:
                return sorted(error.valid_methods or ())
        return []

    def add_to(self, app: Flask) -> None:
        @app.before_request
        def answer_a_preflight() -> Response | None:
            if request.method == "OPTIONS" and (methods := self.methods_at(request.path)):
                allowed = {"Access-Control-Allow-Methods": ", ".join(methods)}
                return Response(status=204, headers=_PREFLIGHT | allowed)
            return None

        @app.after_request
        def let_the_page_read(response: Response) -> Response:
            if self.methods_at(request.path):
                response.headers.set(*ANY_ORIGIN)
                response.headers["Access-Control-Expose-Headers"] = "Content-Disposition"
            return response
