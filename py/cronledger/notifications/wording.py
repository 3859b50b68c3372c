"""What each kind of notification says."""

import re
from collections.abc import Mapping
from typing import Any

from cronledger.notifications.send.delivery import Message

_RUN = "Run {run_id} of task {task} ({task_name})"
_NEXT = "\nSee `cronledger runs log {run_id}`. Nothing more is sent until the task has succeeded."
_TEXTS = {
    "task_failed": ("Task failed: {task_name}", _RUN + " failed: {detail}." + _NEXT),
    "task_timed_out": ("Task timed out: {task_name}", _RUN + " passed its time limit." + _NEXT),
    "task_lost": ("Task lost: {task_name}", _RUN + " was lost: {detail}." + _NEXT),
    "task_recovered": ("Task recovered: {task_name}", _RUN + " succeeded."),
    "queue_stalled": (
        "The queue has stalled",
        "A run has waited for over 30 seconds. Stop what hangs, or raise `serve --concurrency`.",
    ),
    "disk_nearly_full": (
        "The disk is nearly full",
        "Logs are cut short. Free some space, as with `cronledger runs prune`.",
    ),
    "secrets_out_of_reach": (
        "A node cannot read the secrets",
        "The cause is {detail}. Runs that need a secret fail there. See `cronledger status`.",
    ),
    "backup_failed": (
        "A backup failed",
        "The scheduled backup failed: {detail}. The log of `serve` says more."
        " It is tried again, and nothing more is sent until one has been made.",
    ),
    "login_locked": ("A login is locked", "Too many attempts to log in as {detail} have failed."),
    "pull_changed_tasks": ("A pull has changed tasks", "Subscription {detail}"),
    "pull_waiting": (
        "A new commit waits for review",
        "Subscription {detail}\nSee `cronledger subscription diff {number}`, and then `approve`.",
    ),
    "edit_outdated": (
        "Upstream has changed a file that you edited",
        "Subscription {detail}\nYour text stays in place. See `cronledger script edits`.",
    ),
    "edit_replaced": (
        "A pull has replaced changed files",
        "Subscription {detail}\nThey had been changed, by hand or by a script, and not kept."
        " `cronledger script history PATH` has each text, and `script restore` brings it back.",
    ),
    "pull_failed": (
        "A pull failed",
        "Subscription {detail}\nThe old scripts still run."
        " See `cronledger subscription log {number}`."
        " Nothing more is sent until a pull has succeeded.",
    ),
    "variables_granted": (
        "Variables were granted",
        "The files of {holder} mention them. `cronledger env grants` lists what it has.",
    ),
    "variables_wanted": (
        "A script asks for a variable",
        "It is of {holder}, which has no grant. See its page, or `cronledger env grants`.",
    ),
    "test": ("Test from cronledger", "The channel {channel} works."),
}


def message_for(facts: Mapping[str, Any]) -> Message:
    """From a row of the outbox."""
    if facts["kind"] == "message":
        return Message(facts["title"], facts["content"])
    # What is told of a pull begins with its subscription's number.
    number = re.split("[ :]", facts["detail"] or "")[0]
    holder = (facts["detail"] or "").replace("/", " ")
    title, content = (
        text.format(**facts, number=number, holder=holder) for text in _TEXTS[facts["kind"]]
    )
    if facts["kind"] == "disk_nearly_full" and facts["detail"]:
        title += f" on {facts['detail']}"
    return Message(title, f"{content}\nProject: {facts['project_id']}")
