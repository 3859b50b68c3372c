"""cronledger subscription"""

from typing import Any

import click

from cronledger.cli.common.global_options import (
    GlobalOptions,
    Group,
    pass_options,
    pass_options_without_json,
)
from cronledger.cli.common.output import (
    Columns,
    Record,
    by_column,
    print_json,
    print_list,
    say,
    time_column,
)
from cronledger.cli.common.table import print_table
from cronledger.cli.subscriptions import edit
from cronledger.cli.subscriptions import pull as subscription_pull
from cronledger.cli.subscriptions.edit import subscription_argument
from cronledger.model.units.instants import local_time
from cronledger.sandboxes.read import holder_of_subscription, summary_of
from cronledger.settings.values import project_zone
from cronledger.store.base import Role
from cronledger.store.policy import authorize
from cronledger.subscriptions import pull_records, read
from cronledger.subscriptions.given_schedules import schedule_lines, stand_in_schedules
from cronledger.subscriptions.unmatched import unmatched_filters


@click.group(cls=Group, commands=[*edit.COMMANDS, *subscription_pull.COMMANDS])
def subscription() -> None:
    """Keep scripts and their tasks up to date with a repository, or with a single file.

    SUBSCRIPTION is an id, a name or an alias.
    """


def _state(found: Record) -> str:
    if found["activity"] != "idle":
        return str(found["activity"])
    if found["last_error"]:
        return "failed"
    if found["held"]:
        return "held"
    if found["waiting_commit"]:
        return "waiting"
    if found["scripts"] == 0:
        return "empty"
    return "on" if found["pulling"] else "off"


@subscription.command("list")
@pass_options
def list_subscriptions(options: GlobalOptions) -> None:
    """List the subscriptions, with the number of tasks of each."""
    columns: Columns = {
        "ID": "id",
        "NAME": "name",
        "TASKS": "live_tasks",
        "PULLING": _state,
        "SCHEDULE": "schedule",
        "URL": "url",
    }
    with options.actor(Role.OPERATOR) as actor:
        pull_records.end_dead_pulls(actor, options.home_folder)
        found = read.list_subscriptions(actor)
        print_list(found, columns, as_json=options.as_json, shorten=("NAME", "SCHEDULE", "URL"))


@subscription.command()
@subscription_argument
@pass_options
def show(options: GlobalOptions, name: str) -> None:
    """Show a subscription, and the scripts that name no readable schedule. Never a credential."""
    with options.actor(Role.OPERATOR) as actor:
        head = read.find_subscription(actor, name)
        pull_records.end_dead_pulls(actor, options.home_folder)
        found: dict[str, Any] = dict(read.show_subscription(actor, head["subscription_id"]))
        unscheduled = read.unscheduled_scripts(actor, head)
        unmatched = [
            str(each.phrase)
            for attempt in pull_records.started_attempts(actor, head)[:1]
            for each in unmatched_filters(actor, options.home_folder, attempt)
        ]
        given, zone = stand_in_schedules(actor, read.key_of(head)), project_zone(actor)
        holder = holder_of_subscription(actor, head["subscription_id"])
        found |= summary_of(actor, options.secret_store(actor.store), holder)
    if options.as_json:
        print_json({**found, "unscheduled": unscheduled, "unmatched": unmatched, **given})
        return
    pulled_at_ms = found.pop("pulled_at_ms")
    found["pulled"] = local_time(pulled_at_ms, zone) if pulled_at_ms else None
    print_table(found.items())
    for line in schedule_lines(given):
        say(line)
    for script in unscheduled:
        say(f"No task for {script}, whose schedule cannot be read.")
    for cause in unmatched:
        say(f"warning: {cause}.")


@subscription.command()
@subscription_argument
@pass_options
def history(options: GlobalOptions, name: str) -> None:
    """List the pulls that changed something, the newest first."""
    with options.actor(Role.OPERATOR) as actor:
        head, zone = read.find_subscription(actor, name), project_zone(actor)
        columns: Columns = {
            "TIME": time_column("pulled_at_ms", zone, seconds=False),
            "COMMIT": lambda pull: pull["commit"][:12],
            "SCRIPTS": "scripts",
            "ADDED": lambda pull: pull["added"] + pull["restored"],
            "RETIRED": "retired",
            "BY": by_column("pulled_by", actor.store),
        }
        pulls = list(read.pull_history(actor, head))
        print_list(pulls, columns, as_json=options.as_json, shorten=("BY",), zone=zone)
    for pull in [] if options.as_json else pulls:
        for line in schedule_lines(pull):
            say(f"{pull['commit'][:12]}  {line}")


@subscription.command()
@subscription_argument
@pass_options_without_json
def log(options: GlobalOptions, name: str) -> None:
    """Print the log of the last attempt to pull it."""
    with options.actor(Role.OPERATOR) as actor:
        head = read.find_subscription(actor, name)
        authorize(actor, "log.read", f"subscription {head['subscription_id']}")
        attempts = pull_records.started_attempts(actor, head)
    text = pull_records.log_of(options.home_folder, attempts[0]) if attempts else "Never pulled."
    for line in text.splitlines():
        say(line)
