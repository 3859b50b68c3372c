"""A review's summary and a publication's result, as people read them."""

from datetime import UTC, datetime
from typing import TextIO

from cronledger.adoption.publish import Publication
from cronledger.cli.output import counted, print_table, say, utc_text
from cronledger.legacy.explanations import explain
from cronledger.model.environment import EnvRow
from cronledger.review.dispositions import ALREADY_ADOPTED
from cronledger.review.signed_file import Terms
from cronledger.review.summary import Summary, Tally


def print_summary(summary: Summary, project_id: str, file: TextIO | None = None) -> None:
    say(f"Project {project_id}, time zone {summary.timezone}", file)
    _print_tally("Skipped", summary.skipped, file)
    _print_tally("Adopted, but note", summary.notices, file)

    totals = [("adopt", summary.tasks - summary.shell_tasks)]
    totals += [("adopt, to run under a shell", summary.shell_tasks)] * bool(summary.shell_tasks)
    totals += [(f"skip: {code}", count) for code, count in summary.skipped.counts.items()]
    totals.append(("rows in the panel", summary.rows))
    width = len(f"{summary.rows:,}")
    say(file=file)
    for label, count in totals:
        say(f"  {count:>{width},}  {label}", file)
    say(file=file)
    if summary.awaiting_shell:
        say(f"--accept-shell brings along {counted(summary.awaiting_shell, 'more row')}.", file)


def _print_tally(title: str, tally: Tally, file: TextIO | None) -> None:
    for code, count in tally.counts.items():
        if code == ALREADY_ADOPTED:
            continue
        say(file=file)
        say(f"{title}: {explain(code)} ({code})", file)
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
    }


def publication_line(result: Publication) -> str:
    made = f"{counted(result.tasks, 'task')} and {counted(result.triggers, 'trigger')}"
    skipped = f"{result.skipped:,} of {counted(result.rows, 'row')} skipped"
    if result.status == "existing" and result.mutation_id:
        return f"existing: this batch already made {made} in Project {result.project}; {skipped}."
    if result.status == "existing":
        return (
            f"existing: nothing new to adopt. Project {result.project} has its {made}; {skipped}."
        )
    return f"created: {made} in Project {result.project}; {skipped}."


def envs_line(rows: list[EnvRow]) -> str:
    active = [row.name for row in rows if row.is_active]
    return (
        f"Envs: {counted(len(rows), 'row')}; {len(active):,} active, in"
        f" {counted(len(set(active)), 'variable')};"
        f" {len(rows) - len(active):,} kept but not in use."
    )


def expiry_line(verb: str, terms: Terms) -> str:
    return f"{verb} it before {utc_text(datetime.fromtimestamp(terms.expires_at_ms / 1000, UTC))}."
