"""How a Project is doing: its nodes, its queue, what failed, what comes next, and what is wrong."""

import heapq
from typing import TypedDict, cast

from cronledger.runs.queue import Run, list_runs, states_of_kind
from cronledger.runtime.context import NodeContext
from cronledger.scripts.libraries.missing import WantedLibrary, wanted_libraries
from cronledger.settings.values import project_zone
from cronledger.store.policy import Actor, authorize
from cronledger.tasks.read import TaskCounts, count_tasks, list_tasks
from cronledger.tasks.records import ListedTask, listed_task
from cronledger.upkeep.backup_schedule import BackupStatus, backup_status
from cronledger.upkeep.nodes import NodeStatus, living_nodes
from cronledger.upkeep.plain_copies import plain_copies
from cronledger.upkeep.problems import Problem, lost_checkpoints, problems_of
from cronledger.upkeep.sandbox_status import (
    SandboxStatus,
    sandbox_status,
)

_RUNS_SHOWN = 5
_RECENT_MS = 86_400_000


class Queue(TypedDict):
    queued: int
    running: int


class ProjectStatus(TypedDict):
    status: str  # ok, or problems
    project: str
    timezone: str
    nodes: list[NodeStatus]
    tasks: TaskCounts
    queue: Queue
    recent_failures: list[Run]
    wanted_libraries: list[WantedLibrary]  # like a failure, they are no problem of the scheduler's
    next_runs: list[ListedTask]
    problems: list[Problem]
    backup: BackupStatus
    sandbox: SandboxStatus
    plain_copies: list[str]  # of the old panel. They keep no task from running


def project_status(actor: Actor, node_context: NodeContext) -> ProjectStatus:
    """Gathers what `status` shows. A failing task is listed, and does not count as a problem."""
    authorize(actor, "task.read")
    store, project = actor.store, {"project_id": actor.project_id}
    nodes = living_nodes(actor, node_context.home)
    tasks = count_tasks(actor, with_scheduled=True)
    queue = cast(Queue, store.call("run_counts", **project))
    problems = problems_of(actor, node_context, nodes)
    problems += lost_checkpoints(actor, node_context.home)
    now_ms, failed = store.now_ms(), states_of_kind(actor, "failed")
    failures = list(
        list_runs(actor, None, states=failed, since_ms=now_ms - _RECENT_MS, limit=_RUNS_SHOWN)
    )
    listed = (listed_task(task, now_ms) for task in list_tasks(actor))
    coming = (task for task in listed if task["next_at_ms"])
    return {
        "status": "problems" if problems else "ok",
        "project": actor.project_id,
        "timezone": project_zone(actor).key,
        "nodes": nodes,
        "tasks": tasks,
        "queue": queue,
        "recent_failures": failures,
        "wanted_libraries": wanted_libraries(actor),
        "next_runs": heapq.nsmallest(_RUNS_SHOWN, coming, key=lambda task: task["next_at_ms"] or 0),
        "problems": problems,
        "backup": backup_status(store),
        "sandbox": sandbox_status(actor, node_context),
        "plain_copies": plain_copies_of(actor, node_context),
    }


def plain_copies_of(actor: Actor, node_context: NodeContext) -> list[str]:
    scripts = node_context.scripts_of(actor.project_id)
    return plain_copies(node_context.home, actor.project_id, scripts)
