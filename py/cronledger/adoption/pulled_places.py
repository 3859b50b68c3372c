"""Giving a sandbox to the scripts that the panel has pulled, whatever was left behind.

Only a subscription tells the store that a folder is a stranger's. So each `ql` line and each
subscription that the store lacks gets one that is never pulled and has no login.
"""

import json
from collections.abc import Iterator
from contextlib import suppress

from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Category, Refusal
from cronledger.model.shell.ql_line import public_words, pull_fields
from cronledger.model.text import JS_SPACE
from cronledger.panel.ql_rows import NotCarried, is_ql_line, ql_calls
from cronledger.panel.reader import Panel
from cronledger.store.policy import Actor
from cronledger.subscriptions.edit import QL_ALIAS, keep_ql_line, ql_alias_of
from cronledger.subscriptions.read import FILE_KIND


def shut_in_pulled_places(panel: Panel, actor: Actor, secret_store: SecretStore) -> None:
    shut = {row["place"] for row in actor.store.rows("sandbox_places", project_id=actor.project_id)}
    for words in _pulls_of(panel):
        if not (fields := pull_fields(public_words(words))):
            continue
        try:
            name = ql_alias_of(fields).removeprefix(QL_ALIAS)
            place = f"raw_{name}" if fields["ql"] == "raw" else name
            if place not in shut and panel.has_a_command_with(place):
                keep_ql_line(actor, secret_store, fields)
                shut.add(place)
        except Refusal as refusal:
            if refusal.category != Category.INVALID:  # it cannot have pulled anything
                raise


def _pulls_of(panel: Panel) -> Iterator[list[str]]:
    """As the words of a `ql` line."""
    for _, line in panel.optional("Crontabs", "ql_commands"):
        if is_ql_line(line.strip(JS_SPACE)):
            with suppress(NotCarried):
                yield from ql_calls(line)
    for subscription in panel.subscriptions():
        spec = json.loads(subscription.spec_json)
        if spec["kind"] == FILE_KIND:
            yield ["raw", spec["url"] or ""]
        else:
            yield ["repo", spec["url"] or "", "", "", "", spec["branch"] or ""]
