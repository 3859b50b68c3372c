"""A refusal as a page."""

from collections.abc import Callable

from flask import Flask, Response, g, request, url_for

from cronledger.model.errors.refusal import Category, Refusal
from cronledger.web.console.common import interrupted
from cronledger.web.console.common.request_context import go_to, here, render
from cronledger.web.failures import TOO_LARGE, refusal_for

_OF_CATEGORY = {
    Category.INVALID: 400,
    Category.FORBIDDEN: 403,
    Category.NOT_FOUND: 404,
    Category.CONFLICT: 409,
    Category.UNAVAILABLE: 503,
}
_OF_CODE = {**dict.fromkeys(TOO_LARGE, 413), "login_is_not_locked": 429, "request_failed": 500}
_BODY_IS_UNFIT = (*TOO_LARGE, "request_unreadable", "request_has_nul")


def status_of(refusal: Refusal) -> int:
    return _OF_CODE.get(refusal.code) or _OF_CATEGORY[refusal.category]


def _typed_texts() -> list[str]:
    """Returns what the visitor had typed, so that the error page can offer it for copying."""
    if not interrupted.can_be_shown_again():
        return []
    names = ("name", "command", "text", "value", "url", "address")
    return [text for name in names if (text := request.form.get(name))]


def answer_errors(app: Flask, say: Callable[[str], None]) -> None:
    @app.errorhandler(Exception)
    def answer(error: Exception) -> Response:
        refusal = refusal_for(error, say)
        if refusal.code == "token_is_alive" and interrupted.can_be_shown_again():
            return go_to(
                url_for("access.account.log_in", back=here(), interrupted=1), with_the_form=True
            )
        if refusal.code == "token_is_alive":
            return go_to(url_for("access.account.log_in", back=here()))
        if refusal.code == "page_unknown" and "context" in g and not g.context.user.permissions:
            return go_to(url_for("access.account.own"))  # which says that the user has no role
        if refusal.code == "route_unknown":
            refusal = Refusal("page_unknown")
        if refusal.code in _BODY_IS_UNFIT:
            request.environ["REQUEST_METHOD"] = request.method = "GET"  # so the body is left alone
        return render("common/refusal", status_of(refusal), refusal=refusal, typed=_typed_texts())
