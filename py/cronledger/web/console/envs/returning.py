"""After a change: back to the same search, page and place, with a notice and its Undo."""

from collections.abc import Callable
from typing import Any

from flask import Response, request

from cronledger.envs import read, versions
from cronledger.envs.versions import EnvChange
from cronledger.model.environment import Bundle
from cronledger.model.errors.refusal import Refusal
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, url
from cronledger.web.console.sandboxes import with_new_grants

PAGE_SIZE = 40


def filters() -> dict[str, str]:
    """Returns the list's filters, which each link from the list carries along."""
    return {name: request.args.get(name, "").strip() for name in ("search", "rows")}


def row_ids(*texts: str) -> list[int]:
    """Parses row ids. A text may have several, separated by commas."""
    ids = [each for text in texts for each in text.split(",")]
    if not all(each.isascii() and each.isdigit() and len(each) < 19 for each in ids):
        raise Refusal("request_parameter_invalid", parameter="rows")
    return list(map(int, ids))


def filtered_accounts(bundle: Bundle) -> list[read.Account]:
    search, rows = filters().values()
    return read.accounts_by_name(bundle, search, set(row_ids(rows)) if rows else None)


def list_at(bundle: Bundle, row_id: int | None) -> str:
    """Returns the URL of the page that has the row, without a search that would hide it."""
    kept = filters()
    ids = [account.row["id"] for account in filtered_accounts(bundle)]
    if row_id not in ids:
        kept, ids = {}, [account.row["id"] for account in read.accounts_by_name(bundle)]
    if row_id not in ids:
        return url("envs.rows.listing")
    page = ids.index(row_id) // PAGE_SIZE + 1
    return url("envs.rows.listing", **kept, page=page if page > 1 else "") + f"#row-{row_id}"


def newest(context: RequestContext) -> Bundle:
    return versions.newest(context.actor, context.secret_store, with_values=False)


def revise(context: RequestContext, edit: Callable[[Bundle], object]) -> EnvChange[Any]:
    return versions.revise(context.actor, context.secret_store, edit)


def undo_of(change: EnvChange[Any]) -> str | None:
    return url("envs.history.undo", version=change.version) if change.version else None


def changed(
    context: RequestContext, change: EnvChange[Any], text: str, location: str | None = None
) -> Response:
    said = with_new_grants(context, text) if change.version else _("Nothing was different.")
    return done(said, location, undo_of(change))
