"""cronledger status"""

import sys
import textwrap

import click

from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.node_context import plain_context
from cronledger.cli.common.output import Columns, counted, print_json, print_list, say, time_column
from cronledger.cli.runs import print_runs
from cronledger.cli.upkeep.backup_lines import status_line
from cronledger.model.units.instants import local_time
from cronledger.model.units.timezones import timezone_named
from cronledger.store.base import Role
from cronledger.upkeep.status import ProjectStatus, project_status


@click.command(cls=Command)
@pass_options
def status(options: GlobalOptions) -> None:
    """Show the nodes, the queue, recent failures, the next runs, and anything that is wrong.

    The exit status is 1 if something is. A task that failed is listed, and does not count. Nor
    do the old panel's plain-text files, which are named until they are gone.
    """
    with options.actor(Role.OPERATOR, on_a_full_disk=True) as actor:
        found = project_status(actor, plain_context(options))
    if options.as_json:
        print_json(found)
    else:
        _print_status(found)
    sys.exit(1 if found["problems"] else 0)


def _print_status(found: ProjectStatus) -> None:
    zone, tasks, queue = timezone_named(found["timezone"]), found["tasks"], found["queue"]
    verdict = counted(len(found["problems"]), "problem") if found["problems"] else "ok"
    say(f"Project {found['project']}: {verdict}. Times are in {zone.key}.")
    for problem in found["problems"]:
        text = f"{problem['problem']}: {problem['message']} {problem['advice']}"
        for line in textwrap.wrap(text, 80, initial_indent="! ", subsequent_indent="  "):
            say(line)
    if found["plain_copies"]:
        say("! The old panel's secrets are in plain text here, until `cronledger retire`:")
        for path in found["plain_copies"]:
            say(f"  {path}")
    say()
    for node in found["nodes"]:
        say(f"Node:  {node['node']}, since {local_time(node['joined_at_ms'], zone)}")
    say(f"Tasks: {tasks['total']:,} ({tasks['enabled']:,} enabled, {tasks['failing']:,} failing)")
    say(f"Runs:  {queue['running']:,} running, {queue['queued']:,} queued")
    say(status_line(found["backup"], zone))
    for line in textwrap.wrap(found["sandbox"]["message"], 80):
        say(line)
    if trusted := found["sandbox"]["trusted"]:
        say(f"Trusted, and so in no sandbox: {', '.join(trusted).replace('/', ' ')}")
    if found["recent_failures"]:
        say()
        say("The newest failures of the last day (`runs log RUN` says more):")
        print_runs(found["recent_failures"], zone, as_json=False)
    if found["wanted_libraries"]:
        say()
        say("Scripts ask for these libraries. Add those that you trust, then `deps install`:")
        for each in found["wanted_libraries"]:
            command = f"cronledger deps add {each['kind']} {each['name']}"
            say(f"  {command}    # {counted(each['tasks'], 'task')}, run {each['run_id']}")
    if found["next_runs"]:
        say()
        columns: Columns = {"NEXT": time_column("next_at_ms", zone), "ID": "handle", "NAME": "name"}
        print_list(found["next_runs"], columns, as_json=False, shorten=("NAME",))
