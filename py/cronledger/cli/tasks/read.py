"""cronledger task"""

import sys
from collections.abc import Callable, Iterator
from functools import cache, partial
from zoneinfo import ZoneInfo

import click

from cronledger.cli.common.global_options import GlobalOptions, Group, json_option, pass_options
from cronledger.cli.common.node_context import (
    node_context_of,
    run_as_option,
    with_own_connections,
)
from cronledger.cli.common.output import (
    Columns,
    Record,
    log_printer,
    print_json,
    print_list,
    say,
    time_column,
)
from cronledger.cli.common.table import print_table
from cronledger.cli.runtime.ended_run import exit_status, send_run_notifications
from cronledger.cli.runtime.listening import gateway_of
from cronledger.cli.tasks import bulk, edit
from cronledger.ledger.actors import who_did
from cronledger.model.errors.refusal import Refusal
from cronledger.model.units.duration import format_duration
from cronledger.model.units.instants import local_time, past_instant_ms
from cronledger.runs import queue
from cronledger.runtime.node.foreground import run_requested
from cronledger.runtime.node.node_files import living_node
from cronledger.settings.values import project_zone
from cronledger.store.base import Role
from cronledger.store.policy import Actor
from cronledger.store.targets import named
from cronledger.tasks import read, records
from cronledger.tasks.labels import SEQUEL_LABELS
from cronledger.tasks.selection import Selection
from cronledger.tasks.sequels import sequels_of


@click.group(cls=Group, commands=[*edit.COMMANDS, *bulk.COMMANDS])
def task() -> None:
    """List, change and run a Project's tasks.

    TASK is a task's number, its id or its name.
    """


def _next_run(task: Record, zone: ZoneInfo) -> str | None:
    if task["next_at_ms"]:
        return local_time(task["next_at_ms"], zone, seconds=False)
    if task["archived"]:
        return "archived"
    if task["held"]:
        return "held"
    return None if task["enabled"] else "disabled"


def _number_and_name(actor: Actor, task_id: str) -> str:
    """The id of a task with a Chinese name says nothing, and no list shows it."""
    task = read.one_task(actor, task_id)
    return f"{task.handle} {task.name}"


def _what_starts_it(name_of: Callable[[str], str], task: Record) -> str:
    follows = [f"after {name_of(task['follows'])}"] if task["follows"] else []
    return " | ".join(task["schedules"] + follows) or "by hand"


def _state(task: Record) -> str:
    if task["archived"]:
        return "archived"
    return "enabled" if task["enabled"] else "disabled"


@task.command("list")
@click.option("--all", "with_archived", is_flag=True, help="The archived ones too.")
@click.option(
    "--as-of",
    metavar="WHEN",
    help="As they were then: 2h ago as 2h, or a date or time such as 2026-03-01T08:00.",
)
@bulk.selection_options
@json_option
@pass_options
def list_tasks(
    options: GlobalOptions, selection: Selection, with_archived: bool, as_of: str | None
) -> None:
    """List the tasks, without their commands."""
    with options.actor(Role.OPERATOR) as actor:
        zone = project_zone(actor)
        columns: Columns = {
            "ID": "handle",
            "NAME": "name",
            "SCHEDULES": partial(_what_starts_it, cache(partial(_number_and_name, actor))),
            **(
                {"NEXT": lambda task: _next_run(task, zone)} if as_of is None else {"STATE": _state}
            ),
            "LAST": "last_state",
        }
        now_ms = actor.store.now_ms()
        archived = None if with_archived else False
        if as_of is None:
            found = read.list_tasks(actor, selection, archived=archived)
        else:
            as_of_ms = past_instant_ms(as_of, zone, now_ms)
            found = read.list_tasks_at(actor, selection, as_of_ms, archived=archived)
        listed = (records.listed_task(each, now_ms) for each in found)
        shorten = ("NAME", "SCHEDULES")
        print_list(listed, columns, as_json=options.as_json, shorten=shorten, zone=zone)


@task.command()
@edit.task_argument
@json_option
@pass_options
def history(options: GlobalOptions, task_id: str) -> None:
    """List a task's revisions, and what each one changed."""
    with options.actor(Role.OPERATOR) as actor:
        zone = project_zone(actor)
        columns: Columns = {
            "REVISION": "revision",
            "TIME": time_column("created_at_ms", zone),
            "BY": lambda revision: who_did(revision, revision["created_by"]),
            "OPERATION": "operation",
            "CHANGED": "changed",
        }
        revisions, shorten = records.history_records(actor, task_id), ("BY", "CHANGED")
        print_list(revisions, columns, as_json=options.as_json, shorten=shorten, zone=zone)


@task.command()
@edit.task_argument
@run_as_option
@pass_options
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


@task.command()
@edit.task_argument
@json_option
@pass_options
def show(options: GlobalOptions, task_id: str) -> None:
    """Show a task, with its command."""
    with options.actor(Role.OPERATOR) as actor:
        record, zone = records.show_task(actor, task_id), project_zone(actor)
        linked = filter(None, [record["follows"], *record["followers"]])
        names = {each: _number_and_name(actor, each) for each in linked}
    if options.as_json:
        print_json(record)
    else:
        print_table(_fields(record, names, zone))


def _fields(record: Record, names: dict[str, str], zone: ZoneInfo) -> Iterator[tuple[str, object]]:
    spec, created_at = record["spec"], local_time(record["created_at_ms"], zone)
    labels = [
        f"{key}={value}" if value else key
        for key, value in record["labels"].items()
        if key not in SEQUEL_LABELS  # they have lines of their own
    ]
    author = who_did(record, record["created_by"])
    delay = format_duration(record["retry_delay_ms"])
    no_trigger = "none" if record["follows"] else "none: it runs by hand"
    archived = ", which is archived" if record["follows_an_archived_task"] else ""
    inherited = record["project_fail_on"]
    fields = {
        "id": record["id"],
        "number": str(record["number"]),
        "name": record["name"],
        "enabled": "yes" if record["enabled"] else "no",
        "held": "until the panel's Envs are migrated" if record["held"] else None,
        "labels": ", ".join(labels),
        "sandbox": (record["sandbox"] or "").replace("/", " "),
        "command": record["command"],
        "before": spec["beforeHook"],
        "after": spec["afterHook"],
        "starts": "under a shell" if spec["kind"] == "shell" else "directly, with no shell",
        "folder": spec["workDir"],
        "log": spec["logName"],
        "fail on": record["fail_on"] or (inherited and f"the Project's: {inherited}"),
        "overlap": spec["overlap"],
        "retries": record["retries"] and f"{record['retries']}, each after {delay}",
        "triggers": "\n".join(map(_trigger_line, record["triggers"])) or no_trigger,
        "follows": record["follows"] and names[record["follows"]] + archived,
        "followers": ", ".join(names[each] for each in record["followers"]),
        "never fires": "\n".join(record["dead_schedules"]),
        "zone": record["timezone"],
        "misfire": record["misfire"].replace("default", "as the Project's setting"),
        "revision": f"{record['revision']}, by {author} at {created_at}",
        "digest": record["content_digest"],
    }
    for label, text in fields.items():
        for number, line in enumerate(text.split("\n") if text else ()):
            yield "" if number else label, line


def _trigger_line(trigger: Record) -> str:
    when = "{expression} ({timezone})".format_map(trigger) if trigger["kind"] == "cron" else "@boot"
    return f"{trigger['id']}  {when}" + ("" if trigger["enabled"] else ", off")
