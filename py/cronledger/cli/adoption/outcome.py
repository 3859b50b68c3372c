"""What `adopt` says, and offers, once it has finished."""

from collections.abc import Iterator

from cronledger.adoption.review.dispositions import ALREADY_ADOPTED, CHANGED
from cronledger.adoption.sequence import AdoptionOutcome
from cronledger.cli.adoption.edits import edits_lines, edits_record
from cronledger.cli.adoption.fail_on import fail_on_lines, offer_fail_on
from cronledger.cli.adoption.panel_config import brought_lines
from cronledger.cli.adoption.summary import (
    publication_line,
    summary_record,
)
from cronledger.cli.common.global_options import GlobalOptions
from cronledger.cli.common.node_context import grant_by_mention, warn
from cronledger.cli.common.output import Record, counted, print_result
from cronledger.model.scripts import is_writable


def conclude(
    options: GlobalOptions, outcome: AdoptionOutcome, *, dry_run: bool, may_ask: bool
) -> None:
    is_new = not dry_run and outcome.tasks.status == "created"
    fail_on = offer_fail_on(outcome.actor, may_ask=may_ask) if is_new else None
    record = {**_record(outcome, dry_run), "fail_on": fail_on}
    print_result(record, *_lines(outcome, dry_run, fail_on), as_json=options.as_json)
    _warn_of_the_scripts_folder(outcome)
    if not dry_run:
        grant_by_mention(options, outcome.actor)


def _warn_of_the_scripts_folder(outcome: AdoptionOutcome) -> None:
    folder = outcome.summary.choices.scripts
    if folder and folder.is_dir() and not is_writable(folder):
        warn(f"you cannot write in {folder}, so pulls and `deps install` will be refused.")


def _record(outcome: AdoptionOutcome, dry_run: bool) -> Record:
    record = {
        **summary_record(outcome.summary),
        **outcome.tasks._asdict(),
        "dry_run": dry_run,
        "envs": outcome.envs._asdict() if outcome.envs else None,
        "envs_differing": outcome.envs_differing,
        "edits": edits_record(outcome.edits, outcome.followed),
        **outcome.brought,
        "channel": outcome.channel,
        "apps": outcome.apps,
        "dotenv": outcome.dotenv,
        "pulling": outcome.pulling,
        "scripts_unpacked": outcome.scripts_unpacked,
    }
    if outcome.tasks.status == "existing":  # rows adopted earlier then count as tasks, not skips
        record["skipped_by_reason"] = {
            reason: count
            for reason, count in outcome.summary.skipped.counts.items()
            if reason not in (ALREADY_ADOPTED, CHANGED)
        }
    return record


def _lines(outcome: AdoptionOutcome, dry_run: bool, fail_on: str | None) -> Iterator[str]:
    published = publication_line(outcome.tasks)
    yield f"Dry run, rolled back. A real one would say:  {published}" if dry_run else published
    if files := outcome.scripts_unpacked:
        yield f"created: {counted(files, 'script file')}, in {outcome.summary.choices.scripts}."
    yield from edits_lines(outcome.followed, dry_run=dry_run)
    if outcome.envs:
        yield f"created: {counted(outcome.envs.rows, 'Env row')}, encrypted."
        if outcome.envs.plan_id:
            yield "`cronledger env complete` makes that final; `env rollback` undoes it."
    if outcome.dotenv and not dry_run:
        yield f"created: {counted(len(outcome.dotenv), 'Env row')}, from the panel's .env."
    if outcome.envs_displaced:
        yield f"`env restore {outcome.envs_displaced.version}` brings back the values set here."
    if not dry_run:
        yield from brought_lines(outcome.brought)
    if outcome.apps and not dry_run:
        yield f"created: {counted(len(outcome.apps), 'app')}. `serve --listen` serves the API."
    if outcome.pulling:
        yield f"created: pulling, for {counted(len(outcome.pulling), 'subscription')}, by `serve`."
    if outcome.channel:
        yield f"created: the channel {outcome.channel}. Try it with `cronledger notify test`."
    if differing := len(outcome.envs_differing):
        yield f"{counted(differing, 'variable')} not as in the panel."
        yield "If the panel's values are the newer, `env sync` takes them."
    yield from fail_on_lines(fail_on)
    yield "Stop the panel before `cronledger serve`: with both schedulers, tasks run twice."
    yield "Then `cronledger retire` takes the panel's plain-text secrets off the disk."
