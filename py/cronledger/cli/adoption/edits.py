"""The part of `adopt` that is about the panel's later edits."""

from collections.abc import Iterator
from typing import TextIO

from cronledger.adoption.tasks.follow import Consent, Edits, Followed, PanelEdit
from cronledger.cli.common.output import Record, counted, say
from cronledger.cli.common.prompt import agrees
from cronledger.panel.explanations import EXPLANATIONS


def print_edits(edits: Edits, given: Consent, file: TextIO | None) -> None:
    if not edits.rows:
        return
    say("Changed in the panel since it was adopted:", file)
    for edit in edits.examples:
        say(f"  {edit.id}  {edit.name}: {'; '.join(_remarks(edit, given))}", file)
    if more := edits.rows - len(edits.examples):
        say(f"  and {more:,} more, which `cronledger verify --source` lists", file)
    if edits.changed_here_too:
        rows = counted(edits.changed_here_too, "row")
        say(f"In {rows} you changed the same field. `task history` shows the revisions.", file)
    say(file=file)


def _remarks(edit: PanelEdit, given: Consent) -> Iterator[str]:
    if edit.deleted:
        yield "deleted, which archives it"
    else:
        yield ", ".join(edit.fields) or "as you have edited it here"
    if edit.replaces:
        yield f"changed here too, and the panel's would replace your {', '.join(edit.replaces)}"
    if edit.keeps:
        yield f"changed here too, and keeps your {', '.join(edit.keeps)}"
    if edit.needs_shell and not given.shell:
        yield "needs --accept-shell"
    elif edit.obstacle and not edit.needs_shell:
        yield f"cannot be taken, as {EXPLANATIONS[edit.obstacle]} ({edit.obstacle})"


def ask_about_edits(edits: Edits, given: Consent) -> Consent:
    if not edits.ready_with_shell:
        return given
    if not (given.edits or agrees("Also take these changes from the panel?")):
        return given
    if given.shell or not edits.awaiting_shell:
        return given._replace(edits=True)
    rows = counted(edits.awaiting_shell, "edited row")
    return Consent(edits=True, shell=agrees(f"Also take the {rows} that will run under a shell?"))


def edits_record(edits: Edits, followed: Followed) -> Record:
    return {**followed._asdict(), "rows": [edit._asdict() for edit in edits.examples]}


def edits_lines(followed: Followed, *, dry_run: bool) -> Iterator[str]:
    if followed.edited or followed.archived:
        done = f"{counted(followed.edited, 'task')} edited and {followed.archived:,} archived"
        yield f"{'would follow' if dry_run else 'followed'} the panel: {done}."
    if followed.left:
        rows = counted(followed.left, "changed row")
        yield f"{rows} not taken: `adopt --take-edits` takes those that pass a new row's checks."
