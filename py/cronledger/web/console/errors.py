"""A refusal as a page."""

from collections.abc import Callable

from flask import Flask, Response, request, url_for

from cronledger.model.categories import Category
from cronledger.model.refusal import Refusal
from cronledger.web.console.visit import go_to, here, render
from cronledger.web.failures import refusal_for

_OF_CATEGORY = {
    Category.INVALID: 400,
    Category.FORBIDDEN: 403,
    Category.NOT_FOUND: 404,
    Category.CONFLICT: 409,
    Category.UNAVAILABLE: 503,
}
_OF_CODE = {"body_too_large": 413, "login_is_not_locked": 429, "request_failed": 500}


def status_of(refusal: Refusal) -> int:
    return _OF_CODE.get(refusal.code) or _OF_CATEGORY[refusal.category]


def answer_errors(app: Flask, say: Callable[[str], None]) -> None:
    @app.errorhandler(Exception)
    def answer(error: Exception) -> Response:
        refusal = refusal_for(error, say)
        if refusal.code == "token_is_alive":
            return go_to(url_for("account.log_in", back=here()))
        if refusal.code == "route_unknown":
            refusal = Refusal("page_unknown")
        if refusal.code in ("body_too_large", "request_unreadable"):
            request.environ["REQUEST_METHOD"] = request.method = "GET"  # so the body is left alone
        return render("refusal", status_of(refusal), refusal=refusal)
