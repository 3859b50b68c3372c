"""The subscriptions that stand for `ql repo` and `ql raw` lines. A line is their schedule.

All lines for one folder are one subscription, with one review, one login and one sandbox.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.ql_line import pulls_in
from cronledger.model.urls import without_credentials
from cronledger.store.base import Row
from cronledger.store.policy import Actor
from cronledger.subscriptions.edit import (
    QL_ALIAS,
    SubscriptionEdit,
    add_subscription,
    edit_subscription,
    place_of,
    source_key_of,
)
from cronledger.subscriptions.fetch.choosing import Filters
from cronledger.subscriptions.fetch.source import check_url
from cronledger.subscriptions.read import FILE_KIND, heads, key_of

_CHOOSING = (*Filters._fields, "extensions")


class _TaskLine(NamedTuple):
    task_key: int
    is_live: bool  # the task has it now, and is not archived
    source: str
    spec: Row


def keep_ql_line(
    actor: Actor, secret_store: SecretStore, fields: Mapping[str, str], *, unless_kept: bool = False
) -> int:
    spec = _spec_of(fields)
    switches = {"adds_tasks": fields["add"], "archives_tasks": fields["delete"]}
    options = {key: text == "true" if text else None for key, text in switches.items()}
    source = {"proxy": fields["proxy"]}
    if head := _subscription_of_line(actor, fields) or _before_an_edit(actor, spec):
        if not (unless_kept and head["secret_ref"]):
            edit_subscription(actor, secret_store, head, SubscriptionEdit(spec, options, source))
        return int(head["subscription_id"])
    spec["alias"] = _free_alias(actor, QL_ALIAS + place_of(spec))
    return add_subscription(actor, secret_store, SubscriptionEdit(spec, options, source))


def _subscription_of_line(actor: Actor, fields: Mapping[str, str]) -> Row | None:
    return _by_source(actor).get(source_key_of(_spec_of(fields)))


def panel_place_of(fields: Mapping[str, str]) -> str:
    """Returns the folder or file among the scripts into which the panel pulls this line."""
    return ("raw_" if fields["ql"] == "raw" else "") + place_of(_spec_of(fields))


def places_pulled_by(line: str) -> list[str]:
    places = []
    for fields in pulls_in(line):
        with suppress(Refusal):  # such a line says so when it runs
            places.append(panel_place_of(fields))
    return places


def filter_lines(actor: Actor, head: Row) -> list[Row]:
    """Lists a subscription's filters: its own, and those of its other `ql` lines."""
    extensions = actor.store.call("pull_rules", **key_of(head))["extensions"]
    return [json.loads(head["spec_json"]) | {"extensions": extensions}, *_other_lines(actor, head)]


def _other_lines(actor: Actor, head: Row) -> list[Row]:
    """Lists the filters of the other lines that still pull into this subscription's folder."""
    used = list(actor.store.rows("ql_filters", **key_of(head)))
    if len(used) < 2:
        return []
    spec, is_live = json.loads(head["spec_json"]), defaultdict[object, bool](bool)
    source = source_key_of(spec)
    for line in _task_lines(actor):
        if _name_of(line.spec) == _name_of(spec):  # perhaps for the branch that it had before
            is_live[_filters_of(line.spec)] |= line.is_live and line.source == source
    others = []
    for place, each in enumerate(used[1:], 1):
        newer = used[:place]
        if any(_filters_of(each) == _filters_of(other) for other in newer):
            continue
        # A line in a script or a hook cannot be seen. It counts while it runs now and then,
        # unless a newer one differs only in what it leaves out or copies.
        is_edited = any(
            (each["whitelist"], each["extensions"]) == (other["whitelist"], other["extensions"])
            for other in newer
        )
        if is_live.get(_filters_of(each), each["is_recent"] and not is_edited):
            others.append(each | {"extensions": each["chosen_extensions"]})
    return others


def _before_an_edit(actor: Actor, spec: Row) -> Row | None:
    """Finds the subscription that this task pulled before its line got another branch or mirror."""
    lines, source, heads_by_source = _task_lines(actor), source_key_of(spec), _by_source(actor)
    live = {line.source for line in lines if line.is_live}
    tasks = {line.task_key for line in lines if line.is_live and line.source == source}
    for line in lines:
        is_ours = line.task_key in tasks and _name_of(line.spec) == _name_of(spec)
        if is_ours and line.source not in live and line.source in heads_by_source:
            return heads_by_source[line.source]
    return None


def _task_lines(actor: Actor) -> list[_TaskLine]:
    lines = []
    for row in list(actor.store.rows("ql_lines", project_id=actor.project_id)):
        for fields in pulls_in(row["line"]):
            with suppress(Refusal):  # such a line says so when it runs
                spec = _spec_of(fields)
                source = source_key_of(spec)
                lines.append(_TaskLine(row["task_key"], bool(row["is_live"]), source, spec))
    return lines


def _by_source(actor: Actor) -> dict[str, Row]:
    found: dict[str, Row] = {}
    for head in heads(actor):
        if (head["alias"] or "").startswith(QL_ALIAS):
            with suppress(Refusal):  # an adopted one may have no folder
                found.setdefault(source_key_of(json.loads(head["spec_json"])), head)
    return found


def _spec_of(fields: Mapping[str, str]) -> Row:
    check_url(fields["url"], is_file=fields["ql"] == "raw")
    spec = {key: fields.get(key) for key in (*_CHOOSING, "branch", "url")}
    return spec | {"kind": FILE_KIND if fields["ql"] == "raw" else "public-repo"}


def _filters_of(spec: Row) -> tuple[str, ...]:
    return tuple(spec[key] or "" for key in _CHOOSING)


def _name_of(spec: Row) -> tuple[str, str]:
    name = without_credentials(spec["url"]).rstrip("/").rpartition("/")[2]
    return spec["kind"], name.removesuffix(".git")


def _free_alias(actor: Actor, alias: str) -> str:
    removed = actor.store.rows("removed_subscriptions", project_id=actor.project_id)
    taken = {each["alias"] for each in [*removed, *heads(actor)]}
    numbered = (f"{alias}~{number}" for number in count(2))
    return next(each for each in numbered if each not in taken) if alias in taken else alias
