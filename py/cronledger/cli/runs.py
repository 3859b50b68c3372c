"""cronledger runs"""

import sys
from collections.abc import Iterable
from itertools import chain, islice
from zoneinfo import ZoneInfo

import click

from cronledger.cli.common.global_options import (
    NAME,
    GlobalOptions,
    Group,
    pass_options,
    pass_options_without_json,
)
from cronledger.cli.common.node_context import plain_context, warn
from cronledger.cli.common.options import age_in_ms, older_than_option
from cronledger.cli.common.output import (
    Columns,
    Record,
    counted,
    log_printer,
    print_json,
    print_list,
    print_result,
    say,
    time_column,
)
from cronledger.cli.common.prompt import is_at_a_terminal, require_agreement
from cronledger.cli.missed_runs import missed
from cronledger.model.units.instants import local_time, past_instant_ms
from cronledger.notifications.causes import library_in_words
from cronledger.runs import queue
from cronledger.runs.logs import newest_run_id, read_log
from cronledger.runs.pruning import RunPruning
from cronledger.runs.search import LogSearch
from cronledger.runtime.node.disk_reserve import with_room
from cronledger.scripts.libraries.missing import missing_library
from cronledger.settings.values import project_zone
from cronledger.store.base import Role

RUN_ID = click.IntRange(1, queue.LAST_RUN_ID)

_RUNS_LOOKED_AT = 1000


@click.group(cls=Group, commands=[missed])
def runs() -> None:
    """List, read, search, stop and prune a Project's runs."""


def _took(run: Record) -> str | None:
    if not (run["started_at_ms"] and run["finished_at_ms"]):
        return None
    seconds = (run["finished_at_ms"] - run["started_at_ms"]) / 1000
    return f"{seconds:.1f}s" if seconds < 100 else f"{seconds / 60:.0f}m"


def _detail(run: Record) -> str | None:
    if run["state"] == "running" and run["stop_requested"]:
        return "stopping"
    if run["passed_over"]:
        return f"{run['passed_over']:,} passed over"
    if run["state"] == "queued" and run["delayed_until_ms"]:
        return f"delay {(run['delayed_until_ms'] - run['admitted_at_ms']) / 1000:.0f}s"
    if run["missing_library"]:
        return f"lacks {run['missing_library']}"
    return run["reason"] or (f"exit {run['exit_code']}" if run["exit_code"] else None)


def _cause(run: Record) -> str:
    return f"follows run {run['after_run']}" if run["cause"] == "follow" else str(run["cause"])


def print_runs(found: Iterable[Record], zone: ZoneInfo, *, as_json: bool) -> None:
    # A column that would say nothing new leaves its room to the names.
    # A longer list streams, so it has every column.
    rest = iter(found)
    first = list(islice(rest, _RUNS_LOOKED_AT))
    causes = (
        {run["cause"] for run in first} if len(first) < _RUNS_LOOKED_AT else {"follow", "retry"}
    )
    columns: Columns = {
        "RUN": "id",
        "TASK": lambda run: f"{run['task_handle']} {run['task_name']}",
        "SCHEDULED": time_column("scheduled_at_ms", zone),
        **({"CAUSE": _cause} if "follow" in causes else {}),
        **({"ATTEMPT": "attempt"} if "retry" in causes else {}),
        "STATE": "state",
        "TOOK": _took,
        "DETAIL": _detail,
    }
    print_list(chain(first, rest), columns, as_json=as_json, shorten=("TASK", "DETAIL"), zone=zone)


@runs.command("list")
@click.option("--task", "task_id", type=NAME, metavar="TASK", help="Only this task's.")
@click.option(
    "--state",
    "states",
    type=click.Choice(queue.STATES),
    multiple=True,
    metavar="STATE",
    help=f"Repeat it for more: {', '.join(queue.STATES)}.",
)
@click.option("--since", type=NAME, metavar="WHEN", help="Such as 2h, 7d or '2026-01-17 08:00'.")
@click.option("--limit", type=click.IntRange(1), metavar="N", help="Default: 30; all with --json.")
@pass_options
def list_runs(
    options: GlobalOptions,
    task_id: str | None,
    states: tuple[str, ...],
    since: str | None,
    limit: int | None,
) -> None:
    """List the runs, the newest first."""
    with options.actor(Role.OPERATOR, on_a_full_disk=True) as actor:
        zone = project_zone(actor)
        found = queue.list_runs(
            actor,
            task_id,
            states=states,
            since_ms=past_instant_ms(since, zone, actor.store.now_ms()) if since else None,
            limit=limit or (None if options.as_json else 30),
        )
        print_runs(found, zone, as_json=options.as_json)


@runs.command()
@click.argument("run_id", metavar="[RUN]", type=RUN_ID, required=False)
@click.option("--task", "task_id", type=NAME, metavar="TASK", help="This task's newest run.")
@click.option("-f", "--follow", is_flag=True, help="Wait for it to start, and read until it ends.")
@pass_options_without_json
def log(options: GlobalOptions, run_id: int | None, task_id: str | None, follow: bool) -> None:
    """Print a run's log, which is on the machine that ran it."""
    if bool(run_id) == bool(task_id):
        raise click.UsageError("Give either RUN or --task.")
    with options.actor(Role.OPERATOR) as actor:
        run_id = run_id or newest_run_id(actor, str(task_id), or_queued=follow)
        if follow and queue.find_run(actor, run_id)["state"] == "queued":
            say(f"Run {run_id} is waiting for a `serve` to start it.", sys.stderr)
        show = log_printer()
        for data in read_log(actor, options.home_folder, run_id, follow=follow):
            show(data)
        if missing := missing_library(actor, plain_context(options), run_id):
            say(library_in_words(missing, "en"), sys.stderr)


@runs.command()
@click.argument("text")
@click.option("--task", "task_id", type=NAME, metavar="TASK", help="Only in this task's logs.")
@click.option("--since", type=NAME, metavar="WHEN", help="Such as 2h, 7d or '2026-01-17 08:00'.")
@click.option("--until", type=NAME, metavar="WHEN", help="Only runs that started before then.")
@pass_options
def search(
    options: GlobalOptions, text: str, task_id: str | None, since: str | None, until: str | None
) -> None:
    """Find the lines that have a text, in the logs on this machine, the newest run first."""
    with options.actor(Role.OPERATOR) as actor:
        zone, now_ms, has_found = project_zone(actor), actor.store.now_ms(), False
        period = (past_instant_ms(each, zone, now_ms) if each else None for each in (since, until))
        log_search = LogSearch(actor, options.home_folder, text, task_id, *period)
        for match in log_search.matches():
            has_found = True
            if options.as_json:
                print_json(match)
            else:
                when = local_time(match["started_at_ms"], zone)
                task = f"{match['task_handle']} {match['task_name']}"
                say(f"{when}  run {match['run']}  {task}: {match['line'].expandtabs(4)}")
    if not (has_found or options.as_json):
        say("No log has that text.", sys.stderr)
    if log_search.absent:
        warn(f"not searched: {counted(log_search.absent, 'run')} with no log on this machine.")


@runs.command()
@click.argument("run_id", metavar="RUN", type=RUN_ID)
@pass_options
def stop(options: GlobalOptions, run_id: int) -> None:
    """Cancel a queued run, or have its node stop a running one."""
    with options.actor(Role.OPERATOR, on_a_full_disk=True) as actor:
        state = with_room(options.home_folder, lambda: queue.stop_run(actor, run_id))["state"]
    line = f"Run {run_id} is {'being stopped' if state == 'running' else state}."
    print_result({"id": run_id, "state": state}, line, as_json=options.as_json)


@runs.command()
@older_than_option("the run ended")
@pass_options
def prune(options: GlobalOptions, age: str) -> None:
    """Delete finished runs, and their logs on this machine."""
    age_ms = age_in_ms(age)
    # Whoever types 30 may well mean days, and nothing brings a run back.
    if age_ms and not age[-1].isalpha() and is_at_a_terminal():
        require_agreement(f"Delete every run that ended over {age} seconds ago?", yes=False)
    with options.actor(Role.OPERATOR, on_a_full_disk=True) as actor:
        deleted, logs = RunPruning(actor, options.home_folder, age_ms).run()
    line = f"Deleted {counted(deleted, 'run')} and {counted(logs, 'log')}."
    print_result({"runs": deleted, "logs": logs}, line, as_json=options.as_json)
