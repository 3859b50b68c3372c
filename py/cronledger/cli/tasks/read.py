"""cronledger task"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from zoneinfo import ZoneInfo

import click

from cronledger.cli.common.global_options import GlobalOptions, Group, pass_options
from cronledger.cli.common.output import Columns, Record, print_json, print_list, time_column
from cronledger.cli.common.table import print_table
from cronledger.cli.tasks import bulk, edit, foreground
from cronledger.ledger.actors import who_did
from cronledger.model.units.duration import format_duration
from cronledger.model.units.instants import local_time, past_instant_ms
from cronledger.settings.values import project_zone
from cronledger.store.base import Role
from cronledger.store.policy import Actor
from cronledger.tasks import read, records
from cronledger.tasks.labels import SEQUEL_LABELS
from cronledger.tasks.selection import Selection


@click.group(cls=Group, commands=[*edit.COMMANDS, *bulk.COMMANDS, foreground.run])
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
    """Names a task as the list does, since the id of a Chinese name says nothing."""
    task = read.one_task(actor, task_id)
    return f"{task.handle} {task.name}"


def _what_starts_it(name_of: Callable[[str], str], task: Record) -> str:
    follows = [f"after {name_of(task['follows'])}"] if task["follows"] else []
    return " | ".join(task["schedules"] + follows) or "by hand"


@task.command("list")
@click.option("--all", "with_archived", is_flag=True, help="The archived ones too.")
@click.option(
    "--as-of",
    metavar="WHEN",
    help="As they were then: 2h ago as 2h, or a date or time such as 2026-03-01T08:00.",
)
@bulk.selection_options
@pass_options
def list_tasks(
    options: GlobalOptions, selection: Selection, with_archived: bool, as_of: str | None
) -> None:
    """List the tasks, without their commands."""
    with options.actor(Role.OPERATOR) as actor:
        zone = project_zone(actor)
        upcoming: Columns = {"NEXT": lambda task: _next_run(task, zone)}
        columns: Columns = {
            "ID": "handle",
            "NAME": "name",
            "SCHEDULES": partial(_what_starts_it, cache(partial(_number_and_name, actor))),
            **(upcoming if as_of is None else {"STATE": edit.state_of}),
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
