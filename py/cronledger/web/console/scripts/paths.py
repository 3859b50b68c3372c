"""The path of a script or a folder, in a request and in a link."""

from flask import request

from cronledger.model.folder import Parts, parts_of
from cronledger.scripts.files import Scripts, scripts_of
from cronledger.web.console.common.request_context import RequestContext, url


def asked_path(context: RequestContext) -> tuple[Scripts, list[str]]:
    return scripts_of(context.actor, context.node_context), parts_of(request.args.get("path"))


def path_url(page: str, parts: Parts) -> str:
    """Returns the URL of one of the pages in files.py."""
    return url(f"scripts.files.{page}", path="/".join(parts))
