"""cronledger task"""

from collections.abc import Iterator

import click

from cronledger.cli.output import Columns, Record, print_json, print_list, print_table, time_column
from cronledger.cli.settings import NAME, Group, Settings, json_option, pass_settings
from cronledger.operations import tasks
from cronledger.store.base import Role


@click.group(cls=Group)
def task() -> None:
    """Look at a Project's tasks."""


@task.command("list")
@json_option
@pass_settings
def list_tasks(settings: Settings) -> None:
    """List the tasks, without their commands."""
    columns: Columns = {
        "ID": "id",
        "NAME": "name",
        "ENABLED": lambda record: "held" if record["held"] else record["enabled"],
        "REVISION": "revision",
        "SCHEDULES": lambda record: " | ".join(record["schedules"]) or "by hand",
    }
    with settings.actor(Role.OPERATOR) as actor:
        print_list(tasks.list_tasks(actor), columns, as_json=settings.as_json)


@task.command()
@click.argument("task_id", metavar="TASK", type=NAME)
@json_option
@pass_settings
def show(settings: Settings, task_id: str) -> None:
    """Show a task, with its command.

    TASK is an id such as legacy-cron:12, or just 12.
    """
    with settings.actor(Role.OPERATOR) as actor:
        record = tasks.show_task(actor, task_id)
    if settings.as_json:
        print_json(record)
    else:
        print_table(_fields(record))


def _fields(record: Record) -> Iterator[tuple[str, object]]:
    spec, created_at = record["spec"], time_column("created_at_ms")(record)
    labels = [f"{key}={value}" if value else key for key, value in record["labels"].items()]
    fields = {
        "id": record["id"],
        "name": record["name"],
        "enabled": "yes" if record["enabled"] else "no",
        "held": "until the panel's Envs are migrated" if record["held"] else None,
        "labels": ", ".join(labels),
        "command": record["command"],
        "before": spec["beforeHook"],
        "after": spec["afterHook"],
        "starts": "under a shell" if spec["kind"] == "shell" else "directly, with no shell",
        "folder": spec["workDir"],
        "log": spec["logName"],
        "overlap": spec["overlap"],
        "triggers": "\n".join(map(_trigger_line, record["triggers"])) or "none: it runs by hand",
        "revision": f"{record['revision']}, by {record['created_by']} at {created_at}",
        "digest": record["content_digest"],
    }
    for label, text in fields.items():
        for number, line in enumerate(text.split("\n") if text else ()):
            yield "" if number else label, line


def _trigger_line(trigger: Record) -> str:
    when = "{expression} ({timezone})".format_map(trigger) if trigger["kind"] == "cron" else "@boot"
    return f"{trigger['id']}  {when}" + ("" if trigger["enabled"] else ", off")
