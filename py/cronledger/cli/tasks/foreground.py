"""cronledger task run"""

import sys

import click

from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options_without_json
from cronledger.cli.common.node_context import node_context_of, run_as_option, with_own_connections
from cronledger.cli.common.output import Record, log_printer, say
from cronledger.cli.runtime.ended_run import exit_status, send_run_notifications
from cronledger.cli.runtime.listening import gateway_of
from cronledger.cli.tasks import edit
from cronledger.model.errors.refusal import Refusal
from cronledger.runs import queue
from cronledger.runtime.node.foreground import run_requested
from cronledger.runtime.node.node_files import living_node
from cronledger.store.base import Role
from cronledger.store.policy import Actor
from cronledger.store.targets import named
from cronledger.tasks import read
from cronledger.tasks.sequels import sequels_of


@click.command(cls=Command)
@edit.task_argument
@run_as_option
@pass_options_without_json
def run(options: GlobalOptions, task_id: str, run_as: str | None) -> None:
    """Run a task here and now, show its log, and exit as it does."""
    node_context = gateway_of(options, node_context_of(options, run_as), Role.OPERATOR).node_context
    with options.actor(Role.OPERATOR) as actor, living_node(node_context.home) as node:
        node_context = with_own_connections(node_context, options, Role.OPERATOR, actor.subject_id)
        requested = queue.request_run(actor, task_id, node)
        run_requested(actor.store, node_context, requested, log_printer(from_a_thread=True))
        ended = queue.find_run(actor, requested["run_id"])
        _tell_what_comes_next(actor, ended)
        if ended["state"] == "failed":
            # Only here, so that the other commands need not load the installers.
            from cronledger.cli.scripts.libraries import offer_missing_library

            offer_missing_library(actor, node_context, ended["run_id"])
        send_run_notifications(options, actor, requested["run_id"], node)
    if ended["reason"] == "task_not_runnable":
        raise Refusal("task_changed_meanwhile", task_id=ended["task_id"])
    if ended["reason"] == "task_still_running":
        raise Refusal("task_still_running", task_id=ended["task_id"])
    detail = f" ({ended['reason']})" if ended["reason"] else ""
    say(f"run {ended['run_id']}: {ended['state']}{detail}", sys.stderr)
    sys.exit(exit_status(ended))


def _tell_what_comes_next(actor: Actor, run: Record) -> None:
    sequels = sequels_of(actor, read.one_task(actor, run["task_id"]))
    followers = [each.handle for each in sequels.followers if each.runnable]
    if run["state"] == "succeeded" and followers and not run["stop_requested"]:
        say(f"Its followers are queued for `serve`: {named(followers)}.", sys.stderr)
    elif sequels.retries and run["state"] in queue.states_of_kind(actor, "failed"):
        say("`task run` makes one attempt. `task start` has the task's retries.", sys.stderr)
