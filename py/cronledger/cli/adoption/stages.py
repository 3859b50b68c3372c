"""cronledger review, sign and publish: adoption one step at a time."""

from dataclasses import replace
from pathlib import Path
from uuid import UUID

import click

from cronledger.adoption.destination import Destination
from cronledger.adoption.review.sheet import read_sheet
from cronledger.adoption.review.signing import new_terms
from cronledger.adoption.review.stages import review_tasks, sign_tasks
from cronledger.adoption.review.summary import Choices
from cronledger.adoption.scripts import folder_in_use
from cronledger.adoption.tasks import publish as publishing
from cronledger.cli.adoption.sources import locate, review_options
from cronledger.cli.adoption.summary import (
    expiry_line,
    print_summary,
    publication_line,
    summary_record,
)
from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.options import FILE, output_option, signing_options, source_argument
from cronledger.cli.common.output import counted, print_result
from cronledger.cli.common.progress import showing_progress
from cronledger.keys.keyring import Keyring
from cronledger.store.base import Role
from cronledger.upkeep.plain_copies import remember_panel


@click.command(cls=Command)
@source_argument
@output_option("SHEET")
@review_options
@pass_options
def review(options: GlobalOptions, source: Path, output: Path, choices: Choices) -> None:
    """Write a sheet with a suggestion for each row.

    Edit the first word of any line, then `sign` the sheet.
    """
    project_id, found = options.project_id, locate(source)
    scripts = folder_in_use(options.scripts_folder(project_id), options.home_folder, project_id)
    choices = replace(choices, scripts=scripts or found.scripts_folder)
    destination = Destination(options.home_folder, options.location, project_id, options.user)
    with showing_progress() as progress:
        summary = review_tasks(found, destination, choices, output, progress)
    if not options.as_json:
        print_summary(summary, project_id)
    record = {"sheet": str(output), "project": project_id, **summary_record(summary)}
    print_result(record, f"Wrote {output}. Edit it, then sign it.", as_json=options.as_json)


@click.command(cls=Command)
@signing_options
@pass_options
def sign(
    options: GlobalOptions,
    sheet_path: Path,
    source: Path,
    output: Path,
    lifetime_ms: int,
    profile: str | None,
) -> None:
    """Check a sheet against the panel, and sign it."""
    sheet = read_sheet(sheet_path)
    with options.signer(sheet.project_id) as (actor, keyring), showing_progress() as progress:
        terms = new_terms(actor, profile, lifetime_ms)
        receipt = sign_tasks(actor.store, keyring, terms, sheet, locate(source), output, progress)
    record = {
        "decision_id": terms.decision_id,
        "project": terms.project_id,
        "reviewer": terms.reviewer_id,
        "timezone": sheet.timezone,
        "expires_at_ms": terms.expires_at_ms,
        "rows": receipt.rows,
        "tasks": receipt.tasks,
        "triggers": receipt.triggers,
        "skipped": receipt.rows - receipt.tasks,
    }
    print_result(
        record,
        f"Signed {output}: adopt {receipt.tasks:,} of {counted(receipt.rows, 'row')}"
        f" into Project {terms.project_id}, time zone {sheet.timezone}.",
        expiry_line("Publish", terms),
        as_json=options.as_json,
    )


@click.command(cls=Command)
@click.argument("decision", type=FILE)
@source_argument
@click.option("--mutation-id", type=click.UUID, help="Default: derived from the decision's id.")
@pass_options
def publish(options: GlobalOptions, decision: Path, source: Path, mutation_id: UUID | None) -> None:
    """Carry out a signed decision, in one transaction.

    Running it again answers `existing` and writes nothing.
    """
    with options.actor(Role.MANAGER) as actor, showing_progress() as progress:
        found = locate(source)
        result = publishing.publish(
            actor.store,
            actor.subject_id,
            Keyring(options.home_folder, "decision"),
            decision,
            found,
            project_id=options.project,
            mutation_id=str(mutation_id) if mutation_id else None,
            progress=progress,
        )
    remember_panel(options.home_folder, result.project, found.path)
    lines = (publication_line(result), f"Batch {result.mutation_id}, time zone {result.timezone}.")
    print_result(result._asdict(), *lines, as_json=options.as_json)
