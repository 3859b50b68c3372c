"""A review's summary and a publication's result, as people read them."""

from datetime import UTC, datetime
from typing import TextIO

from cronledger.adoption.review.dispositions import ALREADY_ADOPTED, CHANGED
from cronledger.adoption.review.signed_file import Terms
from cronledger.adoption.review.summary import EXAMPLES_KEPT, Summary, Tally
from cronledger.adoption.tasks.publish import Publication
from cronledger.cli.common.output import counted, say, utc_text
from cronledger.cli.common.table import print_table
from cronledger.envs.accounts import split_warnings
from cronledger.model.environment import EnvRow
from cronledger.panel.explanations import EXPLANATIONS


def print_summary(summary: Summary, project_id: str, file: TextIO | None = None) -> None:
    say(f"Project {project_id}, time zone {summary.timezone}", file)
    _print_tally("Skipped", summary.skipped, file)
    _print_tally("Adopted, but note", summary.notices, file)

    _print_changes(summary, file)
    if summary.left_behind:
        say(file=file)
        say("Stays behind:", file)
    for line in summary.left_behind.values():
        say(f"  {line}", file)

    totals = [("adopt", summary.tasks - summary.shell_tasks)]
    if summary.shell_tasks:
        totals.append(("adopt, to run under a shell", summary.shell_tasks))
    totals += [(f"skip: {code}", count) for code, count in summary.skipped.counts.items()]
    totals.append(("rows in the panel", summary.rows))
    width = len(f"{summary.rows:,}")
    say(file=file)
    for label, count in totals:
        say(f"  {count:>{width},}  {label}", file)
    say(file=file)
    if summary.awaiting_shell:
        say(f"--accept-shell brings along {counted(summary.awaiting_shell, 'more row')}.", file)
    if waiting := summary.awaiting_mapping:
        say(f"--map-subscriptions brings along {counted(waiting, 'more row')}.", file)
    if summary.subscriptions:
        say(f"{counted(summary.subscriptions, 'subscription')} will be recorded.", file)
    if summary.scripts_missing:
        tasks, folder = counted(summary.scripts_missing, "task"), summary.choices.scripts
        where = f"not in {folder}" if folder else "in no known folder: name it with --scripts"
        say(f"The scripts of {tasks} are {where}.", file)


def _print_changes(summary: Summary, file: TextIO | None) -> None:
    lines = [f"The subscription {name} has changed." for name in summary.changed_subscriptions]
    if summary.earlier_timezone not in (None, summary.timezone):
        lines.append(f"Tasks adopted earlier have the time zone {summary.earlier_timezone}.")
    if lines:
        lines.append("The store keeps these as they are.")
    if summary.vanished:
        ids = ", ".join(map(str, summary.vanished[:EXAMPLES_KEPT]))
        lines.append(f"The panel has lost {counted(len(summary.vanished), 'adopted row')}: {ids}.")
    if lines:
        say(file=file)
        for line in lines:
            say(line, file)


def _print_tally(title: str, tally: Tally, file: TextIO | None) -> None:
    for code, count in tally.counts.items():
        if code == ALREADY_ADOPTED:
            continue
        say(file=file)
        say(f"{title}: {EXPLANATIONS[code]} ({code})", file)
        examples = tally.examples[code]
        print_table((("", *example) for example in examples), file)
        if count > len(examples):
            say(f"  and {count - len(examples):,} more, which `cronledger inspect` lists", file)


def summary_record(summary: Summary) -> dict[str, object]:
    return {
        "timezone": summary.timezone,
        "rows": summary.rows,
        "tasks": summary.tasks,
        "triggers": summary.triggers,
        "skipped": summary.rows - summary.tasks,
        "skipped_by_reason": dict(summary.skipped.counts),
        "notices": dict(summary.notices.counts),
        "subscriptions": summary.subscriptions,
        "changed": [example.legacy_id for example in summary.skipped.examples[CHANGED]],
        "vanished": summary.vanished,
        "scripts": str(summary.choices.scripts) if summary.choices.scripts else None,
        "scripts_missing": summary.scripts_missing,
        "left_behind": summary.left_behind,
    }


def publication_line(result: Publication) -> str:
    made = f"{counted(result.tasks, 'task')} and {counted(result.triggers, 'trigger')}"
    skipped = f"{result.skipped:,} of {counted(result.rows, 'row')} skipped"
    if result.status == "existing" and result.mutation_id:
        return f"existing: this batch already made {made} in Project {result.project}; {skipped}."
    if result.status == "existing":
        return (
            f"existing: nothing new. Project {result.project} has {made} of this panel; {skipped}."
        )
    return f"created: {made} in Project {result.project}; {skipped}."


def envs_line(rows: list[EnvRow]) -> str:
    active = [row.name for row in rows if row.is_active]
    counts = (
        f"Envs: {counted(len(rows), 'row')}; {len(active):,} active, in"
        f" {counted(len(set(active)), 'variable')};"
        f" {len(rows) - len(active):,} kept but not in use."
    )
    return " ".join([counts, *split_warnings(rows).values()])


def expiry_line(verb: str, terms: Terms) -> str:
    return f"{verb} it before {utc_text(datetime.fromtimestamp(terms.expires_at_ms / 1000, UTC))}."
