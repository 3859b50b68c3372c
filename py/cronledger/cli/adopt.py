"""cronledger adopt"""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import click

from cronledger.adoption.adopt import Proposal, propose
from cronledger.adoption.adopt_envs import adopt_envs, check_envs, envs_to_migrate, is_migrated
from cronledger.adoption.env_plan import Planned, has_tasks
from cronledger.adoption.publish import Publication
from cronledger.cli.options import (
    profile_option,
    review_options,
    skip_env_option,
    source_argument,
    yes_option,
)
from cronledger.cli.output import counted, print_result, say
from cronledger.cli.progress import showing_progress
from cronledger.cli.prompt import agrees, require_agreement
from cronledger.cli.settings import Command, Settings, json_option, pass_settings
from cronledger.cli.sources import locate
from cronledger.cli.summary import envs_line, print_summary, publication_line, summary_record
from cronledger.keys.home import Home
from cronledger.keys.vault import Vault
from cronledger.legacy.panel import open_panel
from cronledger.legacy.source import Source
from cronledger.model.environment import EnvRow
from cronledger.operations import env_sync, envs
from cronledger.operations.access import initialise
from cronledger.review.dispositions import ALREADY_ADOPTED, CHANGED
from cronledger.review.summary import Choices, Summary
from cronledger.store.base import Role
from cronledger.store.connect import connect, exists
from cronledger.store.policy import Actor


@click.command(cls=Command)
@source_argument
@yes_option
@review_options
@skip_env_option
@click.option("--dry-run", is_flag=True, help="Publish the tasks, check the Envs, and roll back.")
@profile_option
@json_option
@pass_settings
def adopt(
    settings: Settings,
    source: Path,
    yes: bool,
    choices: Choices,
    skipped_envs: tuple[str, ...],
    dry_run: bool,
    profile: str | None,
) -> None:
    """Move a panel's tasks and Envs into the store.

    SOURCE is the panel's database.sqlite, its data folder or a data.tgz backup, and is only read.
    The home, the store and the Project are set up if need be. Running it again finishes what was
    interrupted, and adopts what is new.
    """
    found = locate(source)
    with open_panel(found) as panel:  # what is wrong is refused before anything is made
        panel.timezone(choices.timezone)
        if not exists(settings.location):
            check_envs(panel.envs(), skipped_envs, None)
    scripts = settings.scripts_folder(settings.project_id) or found.scripts_folder
    must_ask, screen = not (yes or dry_run), sys.stderr if settings.as_json else None

    with _workplace(settings, dry_run) as (actor, home), ExitStack() as stack:
        progress, vault = stack.enter_context(showing_progress()), settings.vault(actor.store)

        def review(chosen: Choices) -> Proposal:
            proposal = stack.enter_context(propose(actor, home, found, chosen, progress))
            if must_ask or not settings.as_json:
                print_summary(proposal.summary, actor.project_id, screen)
            return proposal

        proposal = review(replace(choices, scripts=scripts))
        proposal = _offer_more(proposal, review) if must_ask else proposal
        summary = proposal.summary
        due, skipped, differing = _envs_status(actor, vault, found, skipped_envs, summary.tasks)
        if due and (must_ask or not settings.as_json):
            say(envs_line(due), screen)
        coming = {"task": summary.tasks, "subscription": summary.subscriptions, "Env row": len(due)}
        if listed := ", ".join(counted(count, noun) for noun, count in coming.items() if count):
            require_agreement(f"Adopt {listed}?", yes=not must_ask)

        result = proposal.carry_out(home, profile=profile, keep_decision=not dry_run)
        planned = None
        if scripts and not dry_run:
            home.remember_scripts(actor.project_id, scripts)
        if due and not dry_run:
            planned = adopt_envs(actor, vault, found, skipped, profile=profile, progress=progress)
    _report(settings, summary, result, planned, differing, dry_run)


def _offer_more(proposal: Proposal, review: Callable[[Choices], Proposal]) -> Proposal:
    waiting = proposal.summary.awaiting_mapping
    if waiting and agrees(f"Also adopt the {counted(waiting, 'row')} from subscriptions?"):
        proposal = review(replace(proposal.summary.choices, map_subscriptions=True))
    waiting = proposal.summary.awaiting_shell
    if waiting and agrees(f"Also adopt the {counted(waiting, 'row')} that will run under a shell?"):
        proposal = review(replace(proposal.summary.choices, accept_shell=True))
    return proposal


def _envs_status(
    actor: Actor, vault: Vault, source: Source, skipped: tuple[str, ...], new_tasks: int
) -> tuple[list[EnvRow], set[str], list[str]]:
    """The rows still to migrate and the names to skip, checked before any task is written; or else
    the names that differ."""
    with open_panel(source) as panel:
        rows = panel.envs()
    if is_migrated(actor):
        bundle = envs.newest(actor, vault, with_values=False)
        return [], set(), list(env_sync.sync(bundle, rows, skipped))
    will_have_tasks = bool(new_tasks) or has_tasks(actor)
    return *envs_to_migrate(actor, vault, rows, skipped, has_tasks=will_have_tasks), []


def _report(
    settings: Settings,
    summary: Summary,
    result: Publication,
    planned: Planned | None,
    differing: list[str],
    dry_run: bool,
) -> None:
    record = {**summary_record(summary), **result._asdict(), "dry_run": dry_run}
    record |= {"envs": planned and planned._asdict(), "envs_differing": differing}
    if result.status == "existing":  # there they count as tasks
        reasons = summary.skipped.counts.items()
        record["skipped_by_reason"] = {
            k: n for k, n in reasons if k not in (ALREADY_ADOPTED, CHANGED)
        }

    lines = ["Dry run, rolled back. A real one would say:  " * dry_run + publication_line(result)]
    if planned:
        lines.append(f"created: {counted(planned.rows, 'Env row')}, encrypted.")
    if planned and planned.plan_id:
        lines.append("`cronledger env complete` makes that final; `env rollback` undoes it.")
    if differing:
        lines.append(f"{counted(len(differing), 'variable')} not as in the panel: see `env sync`.")
    lines.append("Stop the panel before `cronledger serve`: with both schedulers, tasks run twice.")
    print_result(record, *lines, as_json=settings.as_json)


@contextmanager
def _workplace(settings: Settings, dry_run: bool) -> Iterator[tuple[Actor, Home]]:
    """An initialised store and home. A dry run leaves neither changed, and makes neither."""
    with ExitStack() as stack:
        home, location = settings.home_folder, settings.location
        if dry_run and not (exists(location) and home.path.exists()):
            home = Home(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            location = location if exists(location) else str(home.default_store)
        home.create()
        store = stack.enter_context(
            connect(location, Role.MANAGER, create=True, upgrade=not dry_run)
        )
        if dry_run:
            stack.enter_context(store.transaction(keep=False, begin="begin_batch"))
        actor, _ = initialise(store, home, settings.user, settings.project_id)
        yield actor, home
