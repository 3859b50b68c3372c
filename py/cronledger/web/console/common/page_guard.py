"""The one way to a handler. The store judges the session and the operation, on every request."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from flask import Response, g, request

from cronledger.access.sessions import in_session
from cronledger.access.users import show_project
from cronledger.model.errors.refusal import Refusal
from cronledger.model.notices import listening
from cronledger.settings.values import project_zone
from cronledger.store.policy import authorize
from cronledger.web.console.common import cookies, interrupted
from cronledger.web.console.common.pages import PAGES, Needs, Page
from cronledger.web.console.common.repeats import Repeats
from cronledger.web.console.common.request_context import RequestContext
from cronledger.web.console.common.targets import target_of
from cronledger.web.gateway import Gateway


class PageGuard:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._repeats = gateway, Repeats()

    def answer(self, project: str = "", **parts: Any) -> Response:
        page = PAGES[str(request.endpoint), "POST" if request.method == "POST" else "GET"]
        if any("\0" in text for text in (request.path, *_sent_texts())):
            raise Refusal("request_has_nul")
        if page.needs is Needs.NOTHING:
            return page.handler(self._gateway, **parts)
        if page.method == "GET":
            with self._admitted(page, project) as context:
                return page.handler(context, **parts)
        with self._repeats.turn(cookies.session_token()) as turn:
            # An account's form may have ended the session that its repeat comes from.
            if page.needs is Needs.SESSION and (answer := turn.first_answer()):
                return answer
            with self._admitted(page, project) as context:
                if not cookies.is_our_form():
                    if not interrupted.can_be_shown_again():
                        raise Refusal("form_is_stale")
                    return page.handler(context, **parts)  # whose form then counts as not sent
                response = turn.first_answer() or page.handler(context, **parts)
            turn.remember(response)  # only now, since it is committed
        return response

    @contextmanager
    def _admitted(self, page: Page, project: str) -> Iterator[RequestContext]:
        if not (token := cookies.session_token()):
            raise Refusal("token_is_alive")
        with (
            self._gateway.pool.lend(to_write=page.writes) as store,
            in_session(store, token) as user,
            listening(lambda _: None),  # advice that is for a terminal
        ):
            g.context = context = RequestContext(self._gateway, user, store.now_ms())
            if not isinstance(page.needs, Needs):
                if project not in user.permissions:
                    raise Refusal("page_unknown")
                context.project_id = project
                context.zone = project_zone(context.actor)
                if not context.may("task.start"):  # else it is active
                    context.is_archived = show_project(context.actor)["status"] == "archived"
                authorize(context.actor, page.needs, partial(target_of, page.needs))
            yield context


def _sent_texts() -> Iterator[str]:
    for texts in (*request.args.listvalues(), *request.form.listvalues()):
        yield from texts
