"""Running a script with no task: asking for it, looking at it and stopping it, under the policy."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

from cronledger.envs.read import describe
from cronledger.envs.versions import newest
from cronledger.keys.secret_store import SecretStore
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Parts
from cronledger.model.shell.task_line import SCRIPT_SUFFIXES, TaskLineError, parse_task_arguments
from cronledger.model.specs import TaskSpec
from cronledger.runtime.context import NodeContext
from cronledger.runtime.launch.logs import log_path, open_log
from cronledger.sandboxes.mentions import mentioned
from cronledger.sandboxes.read import all_grants
from cronledger.scripts.files import Scripts
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, perform
from cronledger.store.targets import fitted
from cronledger.tasks.read import TaskSummary, sandbox_of
from cronledger.tasks.script_users import tasks_using


class Account(NamedTuple):
    key: str  # its row's id, and its place in that row. Unlike `place`, it never means another.
    variable: str
    place: int  # its number in `desi`
    remark: str


def begin_script_run(scripts: Scripts, parts: Parts, words: Sequence[str]) -> tuple[Row, TaskSpec]:
    """Records a run of a script, for a node to claim.

    The words are those that would follow the script in a task's line.
    """
    actor, path = scripts.actor, "/".join(parts)
    authorize(actor, "script.run", path)
    if scripts.entry(parts).is_folder or not path.endswith(SCRIPT_SUFFIXES):
        raise Refusal("file_is_no_script", path=path)
    try:
        invocation = parse_task_arguments(["--", path, *words], as_the_panel=False)
    except TaskLineError as error:
        raise Refusal("command_invalid", cause=error) from None
    task = _task_with_a_sandbox(scripts, parts)
    asked = {"target": fitted(path), "path": path, "task_key": task and task.key}
    event = perform(actor, "begin_script_run", operation="script.run", **asked)
    return find_script_run(actor, event["audit_key"]), TaskSpec(invocation, "allow")


def hand_to_a_process(node_context: NodeContext, run: Row, spec: TaskSpec) -> None:
    """Starts a child process for a run that has been committed, and does not wait for it."""
    assert node_context.start_child_job
    job = {"project": run["project_id"], "script_run": run["id"], "spec": spec.to_json()}
    with open_log(log_path(node_context.home, run)) as log:
        process = node_context.start_child_job(job, log)
    threading.Thread(target=process.wait, daemon=True).start()


def find_script_run(actor: Actor, run_id: int) -> Row:
    authorize(actor, "script.read")
    if not (run := actor.store.call("script_run", project_id=actor.project_id, id=run_id)):
        raise Refusal("run_unknown", project_id=actor.project_id, run_id=run_id)
    return run


def newest_script_run(actor: Actor, parts: Parts) -> Row:
    """Returns the script's newest run, or an empty row if it has none."""
    authorize(actor, "script.read", path := "/".join(parts))
    return actor.store.call("newest_script_run", project_id=actor.project_id, path=path)


def stop_script_run(actor: Actor, run: Row) -> None:
    if run.get("state") == "running" and not run["stop_requested"]:
        target = fitted(run["path"])
        perform(actor, "stop_script_run", operation="script.stop", target=target, id=run["id"])


def accounts_for(scripts: Scripts, secret_store: SecretStore, parts: Parts) -> list[Account]:
    """Lists the accounts that a script can be run for, those of variables that it mentions first.

    `desi` would take any variable into a sandbox, so only the granted ones are offered.
    """
    rows = list(describe(newest(scripts.actor, secret_store, with_values=False).rows))
    names = dict.fromkeys(str(row["name"]) for row in rows if row["place"])
    if sandbox := _sandbox_with_grants(scripts, parts):
        grants = all_grants(scripts.actor, secret_store)[sandbox]
        names = dict.fromkeys(filter(grants.allows, names))
    first = mentioned(names, [scripts.read(parts) or b""])
    turns = {name: (name not in first, turn) for turn, name in enumerate(names)}
    accounts = [
        Account(f"{row['id']}-{place - row['place']}", str(row["name"]), place, row["remark"])
        for row in rows
        if row["name"] in names and row["place"]
        for place in range(row["place"], (row["last_place"] or 0) + 1)
    ]
    return sorted(accounts, key=lambda account: turns[account.variable])


def words_for_account(
    scripts: Scripts, secret_store: SecretStore, parts: Parts, key: str
) -> list[str]:
    """Returns the `desi` words that choose the account. An empty key means all, and needs none."""
    if not key:
        return []
    for account in accounts_for(scripts, secret_store, parts):
        if account.key == key:
            return ["desi", account.variable, str(account.place)]
    raise Refusal("account_is_not_offered")


def _task_with_a_sandbox(scripts: Scripts, parts: Parts) -> TaskSummary | None:
    """Finds a task that runs the script in a sandbox. Such a script is not trusted elsewhere."""
    tasks = tasks_using(scripts, parts)
    return next((each for each in tasks if "/" in (sandbox_of(scripts.actor, each) or "")), None)


def _sandbox_with_grants(scripts: Scripts, parts: Parts) -> str | None:
    if (place := scripts.pulled_place(parts)) and not place["is_trusted"]:
        return str(place["sandbox"])
    task = _task_with_a_sandbox(scripts, parts)
    return sandbox_of(scripts.actor, task) if task else None
