"""cronledger adopt"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import click

from cronledger.adoption.adopt import propose
from cronledger.adoption.adopt_envs import adopt_envs, check_envs, is_migrated
from cronledger.adoption.env_plan import has_tasks
from cronledger.cli.options import (
    accept_shell_option,
    profile_option,
    source_argument,
    timezone_option,
)
from cronledger.cli.output import counted, print_result, say
from cronledger.cli.progress import showing_progress
from cronledger.cli.prompt import agrees, require_agreement
from cronledger.cli.settings import Command, Settings, json_option, pass_settings
from cronledger.cli.summary import envs_line, print_summary, publication_line, summary_record
from cronledger.keys.home import Home
from cronledger.legacy.panel import open_panel
from cronledger.model.environment import EnvRow
from cronledger.operations.access import initialise
from cronledger.review.dispositions import ALREADY_ADOPTED
from cronledger.store.base import Role
from cronledger.store.connect import connect, exists
from cronledger.store.policy import Actor


@click.command(cls=Command)
@source_argument
@click.option("-y", "--yes", is_flag=True, help="Take the suggestions without asking.")
@accept_shell_option
@click.option(
    "--skip-env",
    "skipped_envs",
    multiple=True,
    metavar="NAME",
    help="Keep this variable encrypted, but give it to no task. May be repeated.",
)
@click.option("--dry-run", is_flag=True, help="Do all the work, and then roll it back.")
@timezone_option
@profile_option
@json_option
@pass_settings
def adopt(
    settings: Settings,
    source: Path,
    yes: bool,
    accept_shell: bool,
    skipped_envs: tuple[str, ...],
    dry_run: bool,
    timezone: str | None,
    profile: str | None,
) -> None:
    """Move a panel's tasks and Envs into the store.

    SOURCE is the panel's database.sqlite, which is only read. The home, the store and the Project
    are set up if need be. Running it again finishes what was interrupted, and adopts what is new.
    """
    with open_panel(source) as panel:  # a wrong source is refused before anything is made
        timezone = panel.timezone(timezone).key
        if not exists(settings.location):
            check_envs(panel.envs(), skipped_envs, None)
    must_ask = not (yes or dry_run)
    with _workplace(settings, dry_run) as (actor, home), ExitStack() as stack:
        progress = stack.enter_context(showing_progress())
        review = partial(propose, actor, home, source, timezone=timezone, progress=progress)
        proposal = stack.enter_context(review(accept_shell=accept_shell))
        screen = sys.stderr if settings.as_json else None
        if must_ask or not settings.as_json:
            print_summary(proposal.summary, actor.project_id, screen)

        waiting = proposal.summary.awaiting_shell
        question = f"Also adopt the {counted(waiting, 'row')} that will run under a shell?"
        if must_ask and waiting and agrees(question):
            proposal = stack.enter_context(review(accept_shell=True))
            print_summary(proposal.summary, actor.project_id, screen)
        summary = proposal.summary
        envs = _envs_due(actor, source, skipped_envs, summary.tasks)
        if envs and (must_ask or not settings.as_json):
            say(envs_line(envs), screen)
        if summary.tasks or envs:
            both = [counted(summary.tasks, "task"), *[counted(len(envs), "Env row")] * bool(envs)]
            require_agreement(f"Adopt {' and '.join(both)}?", yes=not must_ask)
        result = proposal.carry_out(home, profile=profile, keep_decision=not dry_run)
        planned = None
        if envs and not dry_run:
            vault = settings.vault(actor.store)
            planned = adopt_envs(
                actor, vault, source, skipped_envs, profile=profile, progress=progress
            )

    record = {**summary_record(summary), **result._asdict(), "dry_run": dry_run}
    record["envs"] = planned and planned._asdict()
    if result.status == "existing":  # there they count as tasks
        record["skipped_by_reason"] = {
            code: count for code, count in summary.skipped.counts.items() if code != ALREADY_ADOPTED
        }
    line = publication_line(result)
    line = f"Dry run, rolled back. A real one would say:  {line}" if dry_run else line
    lines = [line]
    if planned:
        lines.append(f"created: {counted(planned.rows, 'Env row')}, encrypted.")
    if planned and planned.plan_id:
        lines.append("`cronledger env complete` makes that final; `env rollback` undoes it.")
    print_result(record, *lines, as_json=settings.as_json)


def _envs_due(actor: Actor, source: Path, skipped: tuple[str, ...], new_tasks: int) -> list[EnvRow]:
    """The rows still to migrate, checked before any task is written."""
    if is_migrated(actor):
        return []
    with open_panel(source) as panel:
        rows = panel.envs()
    return check_envs(rows, skipped, actor.store, has_tasks=bool(new_tasks) or has_tasks(actor))


@contextmanager
def _workplace(settings: Settings, dry_run: bool) -> Iterator[tuple[Actor, Home]]:
    """An initialised store and home. A dry run leaves neither changed, and makes neither."""
    with ExitStack() as stack:
        home, location = settings.home_folder, settings.location
        if dry_run and not (exists(location) and home.path.exists()):
            home = Home(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            location = location if exists(location) else str(home.default_store)
        home.create()
        store = stack.enter_context(connect(location, Role.MANAGER, create=True))
        if dry_run:
            stack.enter_context(store.transaction(keep=False, begin="begin_batch"))
        actor, _ = initialise(store, home, settings.user, settings.project_id)
        yield actor, home
