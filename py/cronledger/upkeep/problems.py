"""What is wrong with a Project, its nodes or its files, each with what to do about it."""

import json
import os
import shutil
from collections.abc import Iterator
from typing import TypedDict

from cronledger.envs.lost import describe_losses
from cronledger.keys.home import Home
from cronledger.keys.secret_store import SecretStore
from cronledger.keys.seen_checkpoints import last_seen
from cronledger.ledger.chain import read_chain
from cronledger.model.errors.catalog import Listed, Phrase, say
from cronledger.model.errors.refusal import Refusal
from cronledger.model.pull_schedule import checked_schedule
from cronledger.model.units.instants import local_time
from cronledger.notifications.causes import Cause
from cronledger.notifications.send.failures import cause_of
from cronledger.runs.missed import missed_tasks
from cronledger.runs.queue import find_run
from cronledger.runtime.context import NodeContext
from cronledger.runtime.node.disk_reserve import is_nearly_full
from cronledger.runtime.node.scheduler import next_instant_ms
from cronledger.runtime.wakeup import uptime
from cronledger.scripts.hooks import config_folder_of, list_hooks
from cronledger.settings.values import project_zone
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor
from cronledger.store.readiness import require_ready_but_for_grants
from cronledger.store.sqlite import SqliteStore
from cronledger.subscriptions.read import head_named, heads
from cronledger.tasks.read import list_tasks
from cronledger.tasks.selection import Selection
from cronledger.upkeep.backup_schedule import backup_status
from cronledger.upkeep.missing_libraries import cause_of_failed_order, missing_libraries
from cronledger.upkeep.nodes import NodeStatus
from cronledger.upkeep.sandbox_status import (
    has_sandboxes_here,
    probe_for,
)

_TASKS_NAMED = 5
_SCHEMA_CHECK_SECONDS = 60
_schema_is_sound_until = 0.0
_BACKUP_GRACE_MS = 3_600_000


class Problem(TypedDict):
    problem: str
    message: str
    advice: str
    details: dict[str, object]  # that the two were filled with


def problems_of(
    actor: Actor,
    node_context: NodeContext,
    nodes: list[NodeStatus],
    *,
    is_asked_by_a_node: bool = False,
) -> list[Problem]:
    return [
        *_problems_of_nodes(nodes, is_postgres=actor.store.is_postgres),
        *_problems_of_work(actor, node_context, has_a_node=is_asked_by_a_node or bool(nodes)),
        *_tasks_that_never_start(actor),
        *_unreadable_schedules(actor),
        *_overdue_backup(actor),
        *_problems_of_files(actor, node_context, is_asked_by_a_node=is_asked_by_a_node),
        *_problems_of_sandboxes(actor, node_context),
        *_problems_of_disks(actor, node_context.home),
    ]


def _problems_of_nodes(nodes: list[NodeStatus], *, is_postgres: bool) -> Iterator[Problem]:
    for node in nodes:
        for node_problem in node["troubles"]:
            code, _, detail = node_problem.partition(":")
            if code == "queue_stalled":  # runs_waiting says the same, of this Project
                continue
            if code == "disk_nearly_full" and not is_postgres:  # we look at our own disk
                continue
            sentence, advice = say("node_problems", code, {"detail": detail})
            yield Problem(
                problem=code,
                message=f"{node['node']}: {sentence}",
                advice=advice,
                details={"node": node["node"], "detail": detail},
            )


def _problems_of_work(
    actor: Actor, node_context: NodeContext, *, has_a_node: bool
) -> Iterator[Problem]:
    if fault := actor.store.call("clock_fault"):
        yield _problem("clock_went_back", seconds=fault["behind_ms"] // 1000)
    zone, asked = project_zone(actor), {"project_id": actor.project_id, "has_a_node": has_a_node}
    for found in list(actor.store.rows("project_problems", **asked)):
        match found["problem"]:
            case "no_scheduler":
                yield _problem("no_scheduler")
            case "channel_failing":
                yield _problem(
                    "channel_failing", name=found["subject"], cause=cause_of(found["code"])
                )
            case "runs_missed":
                shown = (task["name"] for task in missed_tasks(actor, most=_TASKS_NAMED))
                names = Listed(shown, has_more=found["count"] > _TASKS_NAMED)
                first = local_time(found["since_ms"], zone)
                yield _problem("runs_missed", count=found["count"], since=first, tasks=names)
            case "accounts_lost":
                losses = describe_losses(actor, node_context.secret_store_of(actor.store))
                yield _problem("accounts_lost", count=found["count"], losses=losses)
            case "pull_failing":
                failed = _subscription_named(head_named(actor, found["subject"]))
                cause = Cause(found["code"])
                yield _problem("pull_failing", **failed, error=found["code"], cause=cause)
            case "followed_task_archived":
                yield _problem("followed_task_archived", task=found["subject"])
            case "backup_failing":
                yield _problem("backup_failing", error=found["code"])
            case "libraries_failing":
                yield _problem("libraries_failing", cause=cause_of_failed_order(found["code"]))
            case "task_hangs":
                yield _hang(actor, found, local_time(found["since_ms"], zone))
            case code:
                since = local_time(found["since_ms"], zone) if found["since_ms"] else None
                yield _problem(code, count=found["count"], since=since)


def _subscription_named(head: Row) -> Row:
    number = head["subscription_id"]
    return {"id": number, "name": head["name"] or head["alias"] or number}


def _hang(actor: Actor, found: Row, since: str) -> Problem:
    run = find_run(actor, int(found["subject"]))
    (task,) = list_tasks(actor, Selection(keys=(run["task_key"],)))
    named = {"run_id": run["run_id"], "task": task.handle, "name": task.name}
    cause = (
        Phrase("runs_are_skipped") if found["code"] == "task_hangs" else Phrase("run_is_overdue")
    )
    return _problem("task_hangs", **named, since=since, cause=cause)


def _overdue_backup(actor: Actor) -> Iterator[Problem]:
    found = backup_status(actor.store)
    due_ms = None if found["error"] or found["is_running"] else found["next_at_ms"]
    if due_ms and due_ms < actor.store.now_ms() - _BACKUP_GRACE_MS:
        yield _problem("backup_overdue", since=local_time(due_ms, project_zone(actor)))


def lost_checkpoints(actor: Actor, home: Home) -> Iterator[Problem]:
    """Reports the loss of a checkpoint that this home has seen. A node reports its own."""
    try:
        if last_seen(home, actor.store):
            read_chain(actor.store, home).require_whole()
    except Refusal as refusal:
        yield _problem_from(refusal)


def _tasks_that_never_start(actor: Actor) -> Iterator[Problem]:
    """Reports the schedules that never fire. SQL cannot judge every date, or this host's zones."""
    now = actor.store.now_ms() // 1000
    for each in actor.store.rows("unplanned_triggers", project_id=actor.project_id):
        if next_instant_ms(each["expression"], each["timezone"], now) is None:
            yield _problem("task_schedule_unreadable", task_id=each["task_id"])


def _unreadable_schedules(actor: Actor) -> Iterator[Problem]:
    """Reports each subscription that is on, and whose schedule cannot be read."""
    for head in heads(actor):
        spec = json.loads(head["spec_json"])
        if spec["enabled"] and head["is_pulled"] and spec["schedule"]:
            try:
                checked_schedule(spec["schedule"])
            except Refusal:
                yield _problem("pull_schedule_unreadable", **_subscription_named(head))


def _wider_grants(store: Store, *, is_asked_by_a_node: bool) -> list[Phrase]:
    """Refuses an altered schema. A page that refreshes itself checks a sound one once a minute."""
    global _schema_is_sound_until
    if is_asked_by_a_node and store.is_postgres and uptime() < _schema_is_sound_until:
        return []
    grants = require_ready_but_for_grants(store)
    _schema_is_sound_until = 0.0 if grants else uptime() + _SCHEMA_CHECK_SECONDS
    return grants


def _problems_of_files(
    actor: Actor, node_context: NodeContext, *, is_asked_by_a_node: bool
) -> Iterator[Problem]:
    secret_store = node_context.secret_store_of(actor.store)
    folder = node_context.scripts_of(actor.project_id)
    try:
        if grants := _wider_grants(actor.store, is_asked_by_a_node=is_asked_by_a_node):
            yield _problem("read_grant_is_wider", first=grants[0], count=len(grants))
        # On a server the nodes have the keys, and whoever asks here need not.
        if not actor.store.is_postgres:
            newest = actor.store.call("environment", project_id=actor.project_id)
            secret_store.chain(newest["secret_ref"])
        if not actor.store.is_postgres or _is_set_up_for_secrets(secret_store):
            secret_store.require_within_reach()
            for hook in list_hooks(actor, secret_store, config_folder_of(folder)):
                if hook["file"] == "changed":
                    yield _problem("hook_file_changed", name=hook["name"])
    except Refusal as refusal:
        yield _problem_from(refusal)
    if folder and not folder.is_dir():
        yield _problem("scripts_folder_missing", folder=folder)
    if missing := missing_libraries(actor, node_context.home, folder):
        yield _problem("libraries_missing", count=len(missing), first=missing[0])


def _is_set_up_for_secrets(secret_store: SecretStore) -> bool:
    if secret_store.is_external:
        return "VAULT_ADDR" in os.environ
    # Not by Home.keyring_file, which refuses a home that is missing or not private.
    return (secret_store.home.path / "keyrings/secret.json").exists()


def _problems_of_sandboxes(actor: Actor, node_context: NodeContext) -> Iterator[Problem]:
    if has_sandboxes_here(actor, node_context) and (
        cause := probe_for(actor, node_context)["cause"]
    ):
        yield _problem("no_sandbox", cause=cause)


def _problems_of_disks(actor: Actor, home: Home) -> Iterator[Problem]:
    """Reports a nearly full disk under the home or a SQLite store, unless it is read-only."""
    folders = [home.path]
    if isinstance(actor.store, SqliteStore) and actor.store.path:
        folders.insert(0, actor.store.path.resolve().parent)
    by_disk = {folder.stat().st_dev: folder for folder in folders if os.access(folder, os.W_OK)}
    for folder in filter(is_nearly_full, by_disk.values()):
        free_mib = shutil.disk_usage(folder).free / 2**20
        yield _problem("disk_nearly_full", folder=folder, free_mib=free_mib)


def _problem(code: str, **details: object) -> Problem:
    sentence, advice = say("problems", code, details)
    return Problem(problem=code, message=sentence, advice=advice, details=_plain(details))


def _problem_from(refusal: Refusal) -> Problem:
    code, details = refusal.code, _plain(refusal.details)
    return Problem(problem=code, message=refusal.sentence, advice=refusal.advice, details=details)


def _plain(details: dict[str, object]) -> dict[str, object]:
    """Turns the details into values that JSON can hold."""
    return {
        key: each if isinstance(each, int | float | Phrase) else str(each)
        for key, each in details.items()
    }
