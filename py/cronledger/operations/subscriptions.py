"""Reading subscriptions, under the policy."""

import json
from collections.abc import Iterator
from typing import TypedDict, cast

from cronledger.store.policy import Actor, authorize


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


def list_subscriptions(actor: Actor) -> Iterator[Subscription]:
    authorize(actor, "task.read")
    for row in actor.store.rows("subscription_list", project_id=actor.project_id):
        spec = json.loads(row["spec_json"])
        yield cast(Subscription, {"id": row["id"], **spec, "tasks": row["task_count"]})
