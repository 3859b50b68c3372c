"""Work that a node gives to a child process: a pull, a `ql`, a backup, an install and so on.

It is told on standard input, since the store's URL and the job may hold a password.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import IO, Any

from cronledger.cli.common.global_options import GlobalOptions
from cronledger.cli.common.node_context import node_context_of, with_own_connections
from cronledger.cli.common.output import say
from cronledger.keys.credentials import authenticate
from cronledger.model.errors.refusal import Refusal, as_refusal
from cronledger.model.shell.ql_line import pull_fields, subcommand_of
from cronledger.runtime.context import NODE, NodeContext
from cronledger.runtime.linux import create_memory_file
from cronledger.store.base import Role, Store
from cronledger.store.policy import Actor


def start_child_job(
    options: GlobalOptions,
    node_context: NodeContext,
    role: Role,
    job: Mapping[str, Any],
    output: IO[bytes] | int,
) -> subprocess.Popen[bytes]:
    told = {
        "options": asdict(options),
        "role": role,
        "run_as": node_context.run_as.pw_name if node_context.run_as else None,
        "job": job,
    }
    with open(create_memory_file("job"), "w+") as orders:
        json.dump(told, orders)
        orders.seek(0)
        words = [sys.executable, "-P", "-u", "-m", __spec__.name]
        return subprocess.Popen(
            words, stdin=orders, stdout=output, stderr=subprocess.STDOUT, start_new_session=True
        )


def main() -> None:
    told = json.load(sys.stdin)
    job, role = told["job"], Role(told["role"])
    options = replace(GlobalOptions(**told["options"]), project=job["project"])
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("cut off"))
    try:
        node_context = node_context_of(options, told["run_as"], warns=False)
        if "script_run" in job:
            _run_script(options, with_own_connections(node_context, options, role), role, job)
            return
        with options.store(role) as store:
            actor = Actor(store, NODE, options.project_id)
            if "libraries" in job:
                _install(actor, node_context, job)
            elif "backup" in job:
                _back_up(store, node_context, job["backup"])
            elif "checkpoint" in job:
                _make_checkpoint(actor, node_context)
            else:
                if role != Role.RUNTIME:
                    user = authenticate(store, options.home_folder, options.user)
                    actor = actor._replace(subject_id=user)
                node_context = with_own_connections(node_context, options, role, actor.subject_id)
                _do_job(actor, node_context, job)
    except (Refusal, OSError) as error:
        refusal = as_refusal(error)
        say(f"error: {refusal}")
        sys.exit(1)


def _install(actor: Actor, node_context: NodeContext, job: Mapping[str, Any]) -> None:
    from cronledger.scripts.libraries.install import EVERYTHING, Scope, install_list

    if job["is_ordered"]:
        os.nice(10)  # the tasks come first
    # An order never waits, or it would undo what a person is installing.
    waits, scope = not job["is_ordered"], Scope(*job.get("scope", EVERYTHING))
    done = install_list(actor, node_context, job["libraries"], scope, say, waits=waits)
    for failure in done["failed"]:
        for line in (f"failed: {failure['name']}", *failure["lines"]):
            say(line)
    say(f"installed: {len(done['installed'])}; failed: {len(done['failed'])}.")
    if done["failed"]:
        raise Refusal(done["failed"][0]["code"])


def _run_script(
    options: GlobalOptions, node_context: NodeContext, role: Role, job: Mapping[str, Any]
) -> None:
    from cronledger.cli.runtime.listening import gateway_of
    from cronledger.model.specs import TaskSpec
    from cronledger.runtime.node.node_files import living_node
    from cronledger.runtime.node.script_run import ScriptRun

    node_context = gateway_of(options, node_context, role).node_context
    run = {"id": job["script_run"], "project_id": job["project"]}
    with options.store(role) as store, living_node(node_context.home) as node:
        ScriptRun(store, node_context, node, run).carry_out(TaskSpec.from_json(job["spec"]))


def _back_up(store: Store, node_context: NodeContext, audit_key: int) -> None:
    from cronledger.cli.upkeep.backup_lines import backup_lines
    from cronledger.upkeep.backup_schedule import make_scheduled

    os.nice(10)  # the tasks come first
    done = make_scheduled(store, node_context, audit_key)
    for line in backup_lines(done) if done else ["cancelled: the schedule was turned off."]:
        say(line)


def _make_checkpoint(actor: Actor, node_context: NodeContext) -> None:
    from cronledger.ledger.checkpoints import make_daily_checkpoint

    os.nice(10)
    if made := make_daily_checkpoint(actor, node_context.home):
        say(f"number {made['checkpoint_no']} has the digest {made['digest']}")


def _do_job(actor: Actor, node_context: NodeContext, job: Mapping[str, Any]) -> None:
    # Only here, so that the node which starts us need not hold them.
    from cronledger.runs.old_logs import remove_old_logs
    from cronledger.subscriptions.checkout_updates import bring_up_checkouts
    from cronledger.subscriptions.pull import pull, pull_for_line

    actor.store.ql_call = job.get("call")
    if "checkouts" in job:
        sys.exit(0 if bring_up_checkouts(actor, node_context, say) else 1)
    elif "words" not in job:
        outcome = pull(
            actor, node_context, job["subscription"], after_attempt_id=job["after_attempt"]
        )
        say(outcome["status"] if outcome else "")
    elif fields := pull_fields(job["words"]):
        pull_for_line(actor, node_context, fields, say)
    else:
        _, arguments = subcommand_of(job["words"])
        say(f"removed: {remove_old_logs(actor, node_context, _days(arguments))} log(s).")


def _days(arguments: Sequence[str]) -> int:
    """Returns the DAYS of `ql rmlog DAYS`."""
    word = arguments[0] if arguments else ""
    digits = word[:9]  # more days than that change nothing
    if not (word.isascii() and digits.isdigit()):
        raise Refusal("days_missing")
    return int(digits)


if __name__ == "__main__":
    main()
