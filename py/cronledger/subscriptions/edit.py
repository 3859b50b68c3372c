"""Adding, changing and removing subscriptions. Each is one transaction, with its secrets."""

import json
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from cronledger.keys.kept_secrets import put_secrets
from cronledger.keys.secret_store import SecretStore
from cronledger.model.canonical import canonical_json, is_storable
from cronledger.model.errors.refusal import Refusal
from cronledger.model.pull_schedule import checked_schedule
from cronledger.model.text import UNPRINTABLE
from cronledger.model.urls import without_credentials
from cronledger.runtime.context import NODE
from cronledger.store.base import Row
from cronledger.store.change_sets import auditing_code_edits, change_set, change_set_begun_by
from cronledger.store.policy import Actor, authorize, perform
from cronledger.store.targets import named
from cronledger.subscriptions.fetch.choosing import Filters, check_filters
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.source import (
    Remote,
    check_branch,
    check_url,
    file_name_of,
    folder_of,
)
from cronledger.subscriptions.read import FILE_KIND, heads, key_of, source_of, switch_of

DAILY = "every 1 days"
QL_ALIAS = "ql:"  # begins the alias of a subscription that stands for a `ql` line
_TEXTS = "alias blacklist branch dependences extensions kind name schedule url whitelist".split()
_SWITCHES = (
    "adds_tasks archives_tasks gives_default_schedule is_pulled needs_review is_held".split()
)
_LONGEST_TEXT, _LONGEST_SECRET = 4096, 64 * 1024
_CHECKING_SECONDS = 10


@dataclass(frozen=True)
class SubscriptionEdit:
    """What is left out stays as it is. An empty text, or None, clears."""

    spec: Mapping[str, Any]  # by the names in spec_json. The URL may have credentials.
    options: Mapping[str, Any]  # by the names of the columns
    source: Mapping[str, str]  # by the names of Remote's fields

    def __repr__(self) -> str:
        return "SubscriptionEdit(…)"


def subscribe(
    actor: Actor, secret_store: SecretStore, edit: SubscriptionEdit, *, is_file: bool
) -> int:
    """Adds a subscription that is pulled on its schedule, which is daily unless one is given."""
    if is_file:
        kind = FILE_KIND
    elif edit.source.get("username") or edit.source.get("private_key"):
        kind = "private-repo"
    else:
        kind = "public-repo"
    spec = {"kind": kind, "schedule": DAILY, **edit.spec}
    options = {**edit.options, "is_pulled": True}
    return add_subscription(actor, secret_store, SubscriptionEdit(spec, options, edit.source))


def add_subscription(actor: Actor, secret_store: SecretStore, edit: SubscriptionEdit) -> int:
    blank = dict.fromkeys(_TEXTS) | {"enabled": True}
    spec, source = _edited(blank, Remote(), edit)
    spec["alias"] = spec["alias"] or _default_alias(actor, spec)
    former = _former(actor, spec)
    if former and _is_of_ql(former) and _is_of_ql(spec):
        spec["alias"] = former["alias"]
    spec["name"] = spec["name"] or spec["alias"]
    has_secret = not source.is_all_public or bool(former and former["has_secret"])
    _authorize(actor, "subscription.add", spec["alias"], has_secret=has_secret)
    with actor.store.transaction():
        if former:
            _revise(actor, former, spec, edit.options)
        subscription_id = former["subscription_id"] if former else _add(actor, spec, edit.options)
        if has_secret:
            keep_source(actor, secret_store, subscription_id, source)
    return int(subscription_id)


def _default_alias(actor: Actor, spec: Row) -> str:
    """Makes an alias from the place, and numbers it if another URL's file has that name."""
    alias = place_of(spec)
    if spec["kind"] == FILE_KIND:
        specs = [json.loads(head["spec_json"]) for head in heads(actor)]
        taken = {other["alias"] for other in specs if other["url"] != spec["url"]}
        aliases = [alias, *(f"{alias}~{number + 2}" for number in range(len(taken)))]
        return next(each for each in aliases if each not in taken)
    return alias


def _is_of_ql(spec: Row) -> bool:
    return str(spec["alias"]).startswith(QL_ALIAS)


def _former(actor: Actor, spec: Row) -> Row | None:
    """Finds a removed subscription of the same source. It comes back, since it owns the tasks."""
    for gone in list(actor.store.rows("removed_subscriptions", project_id=actor.project_id)):
        with suppress(Refusal):  # an adopted one may have had no folder
            is_ours = actor.subject_id != NODE or _is_of_ql(gone)
            if is_ours and source_key_of(gone) == source_key_of(spec):
                return gone
    return None


def edit_subscription(
    actor: Actor, secret_store: SecretStore, head: Row, edit: SubscriptionEdit
) -> bool:
    """Applies the edit. Returns whether anything was different."""
    touches_source = bool(edit.source) or "url" in edit.spec
    # Before it is compared, or "nothing was different" would confirm a guessed password.
    _authorize(actor, "subscription.edit", str(head["subscription_id"]), has_secret=touches_source)
    spec_before, options_before = json.loads(head["spec_json"]), _options_of(head)
    before = source_of(head, secret_store) if touches_source else Remote(spec_before["url"] or "")
    spec, source = _edited(spec_before, before, edit)
    options = options_before | dict(edit.options)
    is_revised = (spec, options) != (spec_before, options_before)
    has_new_secret = source != before and bool(head["secret_ref"] or not source.is_all_public)
    target = f"subscription {head['subscription_id']}"
    with auditing_code_edits(actor, target), actor.store.transaction():
        if is_revised:
            _revise(actor, head, spec, options)
        if has_new_secret:
            keep_source(actor, secret_store, head["subscription_id"], source)
    return is_revised or has_new_secret


def switch(
    actor: Actor, secret_store: SecretStore, chosen: Collection[Row], *, is_on: bool
) -> list[int]:
    """Turns subscriptions on, which consents to their pulls, or off. Returns the changed ids."""
    edit = SubscriptionEdit({"enabled": is_on}, {"is_pulled": True} if is_on else {}, {})
    authorize(actor, "subscription.edit", named(head["subscription_id"] for head in chosen))
    with actor.store.transaction():
        changed = [head for head in chosen if edit_subscription(actor, secret_store, head, edit)]
    return [head["subscription_id"] for head in changed]


def pin(
    actor: Actor, secret_store: SecretStore, head: Row, commit: str | None, *, is_held: bool
) -> None:
    """Has the next pull take this commit: once if it is approved, and always if it is held."""
    options = {"pinned_commit": commit, "is_held": is_held}
    edit_subscription(actor, secret_store, head, SubscriptionEdit({}, options, {}))


def remove_subscription(actor: Actor, head: Row, *, with_tasks: bool) -> int:
    """Removes a subscription, and returns how many tasks were archived."""
    authorize(actor, "subscription.remove", str(head["subscription_id"]))
    store, archived = actor.store, []
    keys = [task["task_key"] for task in store.rows("subscription_task_keys", **key_of(head))]
    with change_set(actor, "subscription.remove", str(head["subscription_id"])):
        _put(actor, head, json.loads(head["spec_json"]), {})
        if with_tasks:
            asked = {"change": "archive", "task_keys_json": canonical_json(keys)}
            archived = list(store.rows("change_task_states", **asked))
    return len(archived)


def request_pulls(actor: Actor, operation: str, ids: Sequence[int]) -> None:
    """Queues pulls for `serve` with subscription.start, or stops them with subscription.stop."""
    perform(actor, "request_pulls", operation=operation, ids_json=json.dumps(ids))


def keep_source(
    actor: Actor, secret_store: SecretStore, subscription_id: int, source: Remote
) -> None:
    operation = "source.keep" if actor.subject_id == NODE else "source.set"
    put_secrets(actor, secret_store, operation, "source", {str(subscription_id): source.to_bytes()})


def place_of(spec: Mapping[str, Any]) -> str:
    """Returns the folder of a repository, or the name of a single file, as the panel has them."""
    if spec["kind"] == FILE_KIND:
        return file_name_of(spec["url"] or "")
    return folder_of(spec["url"] or "", spec["branch"])


def source_key_of(spec: Mapping[str, Any]) -> str:
    """Returns what identifies a source: a repository's folder, or a single file's URL."""
    return without_credentials(spec["url"] or "") if spec["kind"] == FILE_KIND else place_of(spec)


def _edited(before: Row, source: Remote, edit: SubscriptionEdit) -> tuple[Row, Remote]:
    """Returns the new spec and source. Only changes are checked: adopted fields may be invalid."""
    spec = before | {key: value or None for key, value in edit.spec.items() if key in _TEXTS}
    spec["enabled"] = edit.spec.get("enabled", before["enabled"])
    if "url" in edit.spec:
        source = source.at(spec["url"] or "")
        check_url(source.url, is_file=spec["kind"] == FILE_KIND)
        spec["url"] = source.public_url
    source = replace(source, **{key: text for key, text in edit.source.items() if key != "proxy"})
    if "proxy" in edit.source:
        source = source.through(edit.source["proxy"])
    for key, text in edit.source.items():
        is_one_line = key in ("before", "after", "private_key") or not UNPRINTABLE.search(text)
        if not (is_one_line and is_storable(text) and len(text) <= _LONGEST_SECRET):
            raise Refusal("subscription_field_invalid", name=key)

    changed = {key for key in _TEXTS if spec[key] != before[key]}
    for key in changed:
        if UNPRINTABLE.search(spec[key] or "") or len(spec[key] or "") > _LONGEST_TEXT:
            raise Refusal("subscription_field_invalid", name=key)
    if changed & {"url", "branch", "kind"}:
        check_url(source.url, is_file=spec["kind"] == FILE_KIND)
        check_branch(spec["branch"])
        place_of(spec)
    if "schedule" in changed and spec["schedule"]:
        spec["schedule"] = checked_schedule(spec["schedule"])
    filters = Filters(**{key: spec[key] for key in Filters._fields if key in changed})
    check_filters(filters, Programs(_CHECKING_SECONDS))
    return spec, source


def _options_of(head: Row) -> Row:
    switches = {key: switch_of(head, key) for key in _SWITCHES}
    return switches | {"pinned_commit": head["pinned_commit"]}


def _authorize(actor: Actor, operation: str, target: str, *, has_secret: bool) -> None:
    """Asks the policy before the transaction, whose rollback would lose a denial's audit row."""
    if actor.subject_id != NODE:
        authorize(actor, operation, target)
        if has_secret:
            authorize(actor, "source.set", target)


def _add(actor: Actor, spec: Row, options: Mapping[str, Any]) -> int:
    operation = "subscription.keep" if actor.subject_id == NODE else "subscription.add"
    with change_set_begun_by(actor, "begin_new_subscription", operation=operation) as event:
        new = {"subscription_id": int(event["target"]), "revision": 0, "legacy_created_at": None}
        _put(actor, new, spec, options)
    return int(event["target"])


def _revise(actor: Actor, head: Row, spec: Row, options: Mapping[str, Any]) -> None:
    operation = "subscription.keep" if actor.subject_id == NODE else "subscription.edit"
    with change_set(actor, operation, str(head["subscription_id"])):
        _put(actor, head, spec, options)


def _put(actor: Actor, head: Row, spec: Row, options: Mapping[str, Any]) -> None:
    actor.store.call(
        "put_subscription",
        subscription_id=head["subscription_id"],
        after_revision=head["revision"],
        legacy_created_at=head["legacy_created_at"],
        spec_json=canonical_json(spec),
        options_json=json.dumps(dict(options)),
    )
