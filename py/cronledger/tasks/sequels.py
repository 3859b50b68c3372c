"""What comes after a task's run: its retries, and the tasks that follow it. The store decides."""

import json
from typing import NamedTuple

from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.duration import parse_duration_ms
from cronledger.store.policy import Actor
from cronledger.tasks.labels import FOLLOWS_LABEL, RETRIES_LABEL, RETRY_DELAY_LABEL, Labels
from cronledger.tasks.read import TaskSummary, list_tasks, one_task
from cronledger.tasks.selection import Selection


class Sequels(NamedTuple):
    retries: int  # its own, or else its Project's
    retry_delay_ms: int
    followed: TaskSummary | None
    followers: list[TaskSummary]  # without the archived


def sequels_of(actor: Actor, task: TaskSummary) -> Sequels:
    found = actor.store.call("task_sequels", task_key=task.key)
    keys = tuple(json.loads(found["followers_json"]))
    followers = list_tasks(actor, Selection(keys=keys)) if keys else ()
    return Sequels(
        found["retries"],
        found["retry_delay_ms"],
        one_task(actor, task.followed_id) if task.followed_id else None,
        [each for each in followers if not each.archived],
    )


def stranded_followers(actor: Actor) -> list[str]:
    """Lists the handles of the enabled tasks that follow an archived one."""
    found = actor.store.rows("stranded_followers", project_id=actor.project_id)
    return [row["handle"] for row in found]


def with_sequels(
    actor: Actor, before: Labels, retries: str | None, delay: str | None, follows: str | None
) -> Labels:
    """Sets the labels of retries and following. None keeps one, and an empty text clears it."""
    given = {
        RETRIES_LABEL: retries,
        RETRY_DELAY_LABEL: delay and _in_ms(delay),
        FOLLOWS_LABEL: follows and one_task(actor, follows).id,
    }
    kept = {key: text for key, text in before.items() if given.get(key) is None}
    return kept | {key: text for key, text in given.items() if text}


def _in_ms(delay: str) -> str:
    try:
        return str(parse_duration_ms(delay))
    except ValueError:
        raise Refusal("retry_delay_in_range") from None
