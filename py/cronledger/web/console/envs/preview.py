"""A paste that would replace accounts is shown first, in the form that holds its text."""

import hashlib
from typing import NamedTuple

from flask import request

from cronledger.envs import versions
from cronledger.envs.importing import EnvFile, import_file
from cronledger.envs.listing import listed
from cronledger.envs.matching import Outcome, parse_key, suggested_key
from cronledger.envs.versions import EnvChange
from cronledger.web.console.common.request_context import RequestContext
from cronledger.web.console.envs.returning import newest


class Preview(NamedTuple):
    file: EnvFile
    key: str
    name: str | None
    outcomes: list[Outcome]
    digest: str  # of the text, and of what it would do to which state of which rows

    @property
    def is_confirmed(self) -> bool:
        return request.form.get("previewed") == self.digest

    @property
    def only_adds(self) -> bool:
        return all(outcome.what == "added" for outcome in self.outcomes)

    def carry_out(self, context: RequestContext) -> EnvChange[list[Outcome]]:
        enable = "enable" in request.form
        return versions.revise(
            context.actor,
            context.secret_store,
            lambda bundle: import_file(bundle, self.file, self.key, self.name, enable=enable),
        )


def preview_of(
    context: RequestContext, file: EnvFile, typed_key: str, name: str | None
) -> Preview | None:
    """Previews a paste. Returns None if no key was typed and none can be suggested."""
    bundle = newest(context)
    entries = [
        each._replace(row=each.row._replace(name=name)) if each.row and name else each
        for each in file.entries
    ]
    if not (key := parse_key(typed_key) if typed_key.strip() else suggested_key(bundle, entries)):
        return None
    outcomes = versions.revise(
        context.actor,
        context.secret_store,
        lambda trial: import_file(trial, file, key, name),
        dry_run=True,
    ).result
    times = {env.row.id: env.changed_at_ms for env in listed(bundle)}
    effects = [
        (each.number, each.name, each.what, each.row and times.get(each.row.id))
        for each in outcomes
    ]
    values = [entry.row and entry.row.value for entry in file.entries]
    digest = hashlib.sha256(ascii((key, values, effects)).encode()).hexdigest()
    return Preview(file, key, name, outcomes, digest)
