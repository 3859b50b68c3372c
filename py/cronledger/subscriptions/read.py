"""Reading subscriptions and the ledger of their pulls, under the policy."""

import json
from collections.abc import Iterator
from functools import partial
from typing import TypedDict, cast

from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.catalog import Listed
from cronledger.model.errors.refusal import Refusal
from cronledger.settings.secret_parts import whole_value
from cronledger.store.base import EVERY_ROW, Row
from cronledger.store.policy import Actor, authorize
from cronledger.subscriptions.fetch.source import Remote
from cronledger.subscriptions.given_schedules import GivenSchedules, given_by_pulls

FILE_KIND = "file"
_SWITCHES = ("adds_tasks", "archives_tasks", "gives_default_schedule", "review", "held")


class Subscription(TypedDict):
    id: int
    name: str | None
    alias: str | None
    kind: str | None
    url: str | None
    branch: str | None
    whitelist: str | None
    blacklist: str | None
    dependences: str | None
    extensions: str | None
    schedule: str | None
    enabled: bool
    tasks: int
    live_tasks: int  # those of them that are not archived
    pulling: bool  # on its schedule, which takes the owner's consent too
    adds_tasks: bool | None  # none leaves it to the setting
    archives_tasks: bool | None
    gives_default_schedule: bool  # to a script that names none
    review: bool
    held: bool
    commit: str | None
    scripts: int | None  # that the last pull found
    pulled_at_ms: int | None
    waiting_commit: str | None
    activity: str  # idle, queued or running
    last_state: str | None
    last_error: str | None


class Pull(GivenSchedules):
    pull: int
    commit: str
    pulled_by: str
    pulled_at_ms: int
    scripts: int
    added: int
    retired: int
    restored: int


def list_subscriptions(actor: Actor, subscription_id: int | None = None) -> Iterator[Subscription]:
    authorize(actor, "subscription.read")
    asked = {"project_id": actor.project_id, "subscription_id": subscription_id}
    for row in actor.store.rows("subscription_summaries", **asked):
        spec = json.loads(row.pop("spec_json"))
        row |= {column: switch_of(row, column) for column in _SWITCHES}
        row["pulling"] = bool(row["pulling"] and spec["enabled"] and spec["schedule"])
        yield cast(Subscription, {"id": row["id"], **spec, **row})


def show_subscription(actor: Actor, subscription_id: int) -> Subscription:
    (found,) = list_subscriptions(actor, subscription_id)
    return found


def heads(actor: Actor) -> list[Row]:
    return actor.store.recall_rows("subscription_overview", project_id=actor.project_id)


def head_named(actor: Actor, name: str | int) -> Row:
    """Finds a subscription by its id, its name or its alias."""
    found = list(
        actor.store.rows("subscriptions_named", project_id=actor.project_id, name=str(name))
    )
    if not found:
        raise Refusal("subscription_unknown", project_id=actor.project_id, name=name)
    if len(found) > 1:
        ids = Listed(head["subscription_id"] for head in found)
        raise Refusal("subscription_name_is_ambiguous", name=name, ids=ids)
    return found[0]


def find_subscription(actor: Actor, name: str | int) -> Row:
    authorize(actor, "subscription.read", str(name))
    return head_named(actor, name)


def key_of(head: Row) -> Row:
    return {"project_id": head["project_id"], "subscription_id": head["subscription_id"]}


def switch_of(head: Row, column: str) -> bool | None:
    """Reads a switch. None leaves the choice to the Project's setting."""
    return None if head[column] is None else bool(head[column])


def source_of(head: Row, secret_store: SecretStore) -> Remote:
    """Returns the source with its credentials, or without them if the URL has another host now."""
    kept = (
        Remote.from_bytes(secret_store.read(head["secret_ref"])) if head["secret_ref"] else Remote()
    )
    return kept.at(json.loads(head["spec_json"])["url"] or "")


def source_to_fetch(actor: Actor, head: Row, secret_store: SecretStore) -> Remote:
    """Returns the source, with the Project's proxy and SSH key where it has none of its own."""
    return source_of(head, secret_store).with_defaults(partial(whole_value, actor, secret_store))


def pull_history(actor: Actor, head: Row, most: int = EVERY_ROW) -> Iterator[Pull]:
    """Lists the pulls that changed something, newest first."""
    given = given_by_pulls(actor, key_of(head))
    for row in actor.store.rows("pull_history", most=most, **key_of(head)):
        yield cast(Pull, {**row, **given[row["pull"]]})


def unscheduled_scripts(actor: Actor, head: Row) -> list[str]:
    """Lists the scripts whose schedule cannot be read."""
    rows = actor.store.rows("unscheduled_scripts", pull_no=head["pull_no"] or 0, **key_of(head))
    return [row["script"] for row in rows]


def commit_named(actor: Actor, head: Row, prefix: str) -> str:
    """Finds a commit by its prefix, among those that were pulled and the one that waits."""
    known = {*pulled_commits(actor, head), head["waiting_commit"]}
    found = [commit for commit in known if commit and commit.startswith(prefix.lower())]
    if len(found) != 1 or len(prefix) < 4:
        raise Refusal("commit_unknown", subscription=head["subscription_id"])
    return str(found[0])


def pulled_commits(actor: Actor, head: Row) -> list[str]:
    """Lists each commit once, with the one that was pulled last first."""
    return [row["commit_id"] for row in actor.store.rows("pulled_commits", **key_of(head))]


def earlier_commit(actor: Actor, head: Row) -> str | None:
    found = actor.store.call("earlier_commit", commit_id=head["commit_id"], **key_of(head))
    return found.get("commit_id")
