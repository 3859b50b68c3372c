"""Looking at runs, asking for one, stopping and pruning, under the policy."""

from collections.abc import Iterator

from cronledger.keys.home import Home
from cronledger.model.refusal import Refusal
from cronledger.model.secret_ref import SecretRef
from cronledger.operations.tasks import find_task, full_task_id
from cronledger.runtime.logs import old_logs
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, perform


def list_runs(actor: Actor, task_id: str | None) -> Iterator[Row]:
    authorize(actor, "task.read")
    asked = {"project_id": actor.project_id, "task_id": task_id and full_task_id(task_id)}
    for run in actor.store.rows("runs", **asked):
        ref = run.pop("secret_ref")
        version = SecretRef.parse(ref).version if ref else None
        yield run | {"stop_requested": bool(run["stop_requested"]), "environment_version": version}


def find_run(actor: Actor, run_id: int) -> Row:
    authorize(actor, "task.read")
    run = actor.store.call("run", project_id=actor.project_id, run_id=run_id)
    if not run:
        raise Refusal("run_unknown", project_id=actor.project_id, run_id=run_id)
    return run


def request_run(actor: Actor, task_id: str, node: str) -> Row:
    authorize(actor, "task.run")
    task, _ = find_task(actor, task_id)
    verdict = perform(actor, "request_run", task_id=task["task_id"], node=node)
    return actor.store.call(
        "requested_run", task_key=task["task_key"], audit_key=verdict["audit_key"]
    )


def stop_run(actor: Actor, run_id: int) -> Row:
    find_run(actor, run_id)
    perform(actor, "stop_run", run_id=run_id)
    return find_run(actor, run_id)


def prune(actor: Actor, home: Home, age_ms: int) -> tuple[int, int]:
    """How many runs were deleted, and how many of this machine's logs."""
    before = sum(1 for _ in list_runs(actor, None))
    perform(actor, "prune_runs", age_ms=age_ms)
    kept = {run["id"] for run in list_runs(actor, None)}
    logs = [path for run_id, path in old_logs(home, actor.project_id, age_ms) if run_id not in kept]
    for path in logs:
        path.unlink(missing_ok=True)
    return max(before - len(kept), 0), len(logs)
