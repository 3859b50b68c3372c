"""cronledger adopt"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import click

from cronledger.adoption.adopt import propose
from cronledger.cli.options import (
    accept_shell_option,
    profile_option,
    source_argument,
    timezone_option,
)
from cronledger.cli.output import counted, print_result
from cronledger.cli.progress import showing_progress
from cronledger.cli.settings import Command, Settings, json_option, pass_settings
from cronledger.cli.summary import print_summary, publication_line, summary_record
from cronledger.keys.home import Home
from cronledger.legacy.panel import open_panel
from cronledger.model.refusal import Refusal
from cronledger.operations.access import initialise
from cronledger.review.dispositions import ALREADY_ADOPTED
from cronledger.store.base import Role
from cronledger.store.connect import connect, exists
from cronledger.store.policy import Actor


@click.command(cls=Command)
@source_argument
@click.option("-y", "--yes", is_flag=True, help="Take the suggestions without asking.")
@accept_shell_option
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
    dry_run: bool,
    timezone: str | None,
    profile: str | None,
) -> None:
    """Move a panel's tasks into the store, all or none.

    SOURCE is the panel's database.sqlite, which is only read. The home, the store and the Project
    are set up if need be. Running it again adopts only what is new.
    """
    with open_panel(source) as panel:  # a wrong source is refused before anything is made
        timezone = panel.timezone(timezone).key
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
        if must_ask and waiting and _agrees(question):
            proposal = stack.enter_context(review(accept_shell=True))
            print_summary(proposal.summary, actor.project_id, screen)
        summary = proposal.summary
        if must_ask and summary.tasks and not _agrees(f"Adopt {counted(summary.tasks, 'task')}?"):
            raise Refusal("declined")
        result = proposal.carry_out(home, profile=profile, keep_decision=not dry_run)

    record = {**summary_record(summary), **result._asdict(), "dry_run": dry_run}
    if result.status == "existing":  # there they count as tasks
        record["skipped_by_reason"] = {
            code: count for code, count in summary.skipped.counts.items() if code != ALREADY_ADOPTED
        }
    line = publication_line(result)
    line = f"Dry run, rolled back. A real one would say:  {line}" if dry_run else line
    print_result(record, line, as_json=settings.as_json)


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


def _agrees(question: str) -> bool:
    if not sys.stdin.isatty():
        raise Refusal("confirmation_required")
    sys.stdout.flush()
    return click.confirm(question, err=True)
