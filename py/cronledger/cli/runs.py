"""cronledger runs"""

from itertools import islice

import click

from cronledger.cli.output import (
    Columns,
    Record,
    counted,
    log_printer,
    print_list,
    print_result,
    time_column,
)
from cronledger.cli.settings import NAME, Group, Settings, json_option, pass_settings
from cronledger.model.duration import parse_duration_ms
from cronledger.model.refusal import Refusal
from cronledger.operations import runs as operations
from cronledger.runtime.logs import log_path
from cronledger.store.base import Role

RUN_ID = click.IntRange(1, 2**63 - 1)


@click.group(cls=Group)
def runs() -> None:
    """List, read, stop and prune a Project's runs."""


def _seconds(run: Record) -> str | None:
    ended = run["started_at_ms"] and run["finished_at_ms"]
    return f"{(run['finished_at_ms'] - run['started_at_ms']) / 1000:.1f}" if ended else None


@runs.command("list")
@click.option("--task", "task_id", type=NAME, metavar="TASK", help="Only this task's.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Default: 30; all with --json.")
@json_option
@pass_settings
def list_runs(settings: Settings, task_id: str | None, limit: int | None) -> None:
    """List the runs, the newest first."""
    columns: Columns = {
        "RUN": "id",
        "TASK": "task",
        "SCHEDULED": time_column("scheduled_at_ms"),
        "STATE": "state",
        "EXIT": "exit_code",
        "SECONDS": _seconds,
        "REASON": "reason",
    }
    with settings.actor(Role.OPERATOR) as actor:
        # Read before any is printed: on SQLite a reader that waits for a pager holds up `serve`.
        found = list(
            islice(
                operations.list_runs(actor, task_id), limit or (None if settings.as_json else 30)
            )
        )
    print_list(found, columns, as_json=settings.as_json)


@runs.command()
@click.argument("run_id", metavar="RUN", type=RUN_ID)
@pass_settings
def log(settings: Settings, run_id: int) -> None:
    """Print a run's log, which is on the machine that ran it."""
    with settings.actor(Role.OPERATOR) as actor:
        run = operations.find_run(actor, run_id)
    path, show = log_path(settings.home_folder, run), log_printer()
    if not path.exists():
        raise Refusal(
            "log_missing", run_id=run_id, state=run["state"], node=run["node"] or "no node"
        )
    with path.open("rb") as file:
        while data := file.read(65536):
            show(data)


@runs.command()
@click.argument("run_id", metavar="RUN", type=RUN_ID)
@json_option
@pass_settings
def stop(settings: Settings, run_id: int) -> None:
    """Cancel a queued run, or have its node stop a running one."""
    with settings.actor(Role.OPERATOR) as actor:
        state = operations.stop_run(actor, run_id)["state"]
    line = f"Run {run_id} is {'being stopped' if state == 'running' else state}."
    print_result({"id": run_id, "state": state}, line, as_json=settings.as_json)


@runs.command()
@click.option(
    "--older-than",
    "age_ms",
    type=parse_duration_ms,
    default="30d",
    metavar="DURATION",
    help="Since the run ended. Default: 30d.",
)
@json_option
@pass_settings
def prune(settings: Settings, age_ms: int) -> None:
    """Delete finished runs, and their logs on this machine."""
    with settings.actor(Role.OPERATOR) as actor:
        deleted, logs = operations.prune(actor, settings.home_folder, age_ms)
    line = f"Deleted {counted(deleted, 'run')} and {counted(logs, 'log')}."
    print_result({"runs": deleted, "logs": logs}, line, as_json=settings.as_json)
