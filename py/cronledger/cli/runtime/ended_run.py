"""What `task run` and `script run` do once their run has ended."""

from cronledger.cli.common.global_options import GlobalOptions
from cronledger.cli.common.node_context import warn
from cronledger.cli.common.output import Record
from cronledger.model.errors.refusal import Refusal
from cronledger.notifications.channels import send_messages_of_run
from cronledger.runtime.launch.job import TIMED_OUT_STATUS
from cronledger.store.policy import Actor
from cronledger.upkeep.nodes import notifications_wait


def send_run_notifications(options: GlobalOptions, actor: Actor, run_id: int, node: str) -> None:
    """Sends the run's notifications, unless a `serve` will.

    A failure here does not change the exit status, which is the script's.
    """
    if not notifications_wait(actor, options.home_folder):
        return
    try:
        for failure in send_messages_of_run(options.secret_store(actor.store), run_id, node):
            warn(f"{failure.code}: {failure.sentence}")
    except Refusal as refusal:
        warn(str(refusal))
    if notifications_wait(actor, options.home_folder):
        warn("no `serve` is running, so notifications wait until one does.")


def exit_status(run: Record) -> int:
    if run["state"] == "succeeded":
        return 0
    if run["state"] == "timed_out":
        return TIMED_OUT_STATUS
    return run["exit_code"] or 1
