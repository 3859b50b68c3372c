"""What a pull has done, as a record and as the lines of its log."""

from collections.abc import Iterator
from typing import TypedDict, cast

from cronledger.store.policy import Actor
from cronledger.subscriptions.given_schedules import GivenSchedules, given_by_pulls, schedule_lines
from cronledger.subscriptions.install import FileInstaller
from cronledger.subscriptions.read import head_named, key_of, unscheduled_scripts


class Move(TypedDict):
    old: str  # a folder or a script
    new: str


class PullOutcome(GivenSchedules):
    status: str  # pulled, unchanged or waiting
    subscription: int
    commit: str | None
    waiting_commit: str | None
    held: bool
    added: list[str]  # scripts
    retired: list[str]
    restored: list[str]
    moved: list[Move]
    unscheduled: list[str]
    files_written: int
    kept_aside: list[str]
    edits_kept: list[str]
    unmatched: list[str]  # a sentence for each filter that matched nothing


def outcome_of(
    actor: Actor,
    subscription_id: int,
    installer: FileInstaller,
    waiting: str | None,
    unmatched: list[str],
    *,
    is_news: bool,
) -> PullOutcome:
    head = head_named(actor, subscription_id)
    asked = key_of(head) | {"pull_no": head["pull_no"] if is_news else 0}
    changes = list(actor.store.rows("pull_changes", **asked))

    def scripts(change: str) -> list[str]:
        return [row["script"] for row in changes if row["change"] == change]

    status = "pulled" if is_news else "unchanged"
    return PullOutcome(
        status="waiting" if waiting else status,
        subscription=head["subscription_id"],
        commit=head["commit_id"],
        waiting_commit=waiting,
        held=bool(head["is_held"]),
        added=scripts("add"),
        retired=scripts("archive"),
        restored=scripts("restore"),
        moved=cast(list[Move], list(actor.store.rows("pull_moves", **asked))),
        unscheduled=unscheduled_scripts(actor, head),
        **given_by_pulls(actor, key_of(head))[asked["pull_no"]],
        files_written=installer.files_written,
        kept_aside=installer.kept_aside,
        edits_kept=installer.edits_kept,
        unmatched=unmatched,
    )


def outcome_lines(outcome: PullOutcome) -> Iterator[str]:
    changes = {
        "added": outcome["added"],
        "retired": outcome["retired"],
        "restored": outcome["restored"],
    }
    yield from (f"moved: {move['old']} to {move['new']}" for move in outcome["moved"])
    for word, scripts in changes.items():
        yield from (f"{word}: {script}" for script in scripts)
    yield from schedule_lines(outcome)
    for path in outcome["edits_kept"]:
        yield f"kept: your edit of {path}. See `cronledger script edits`."
    for path in outcome["kept_aside"]:
        yield f"replaced: {path}, changed on the disk. That text is in `cronledger script history`."
    yield from (f"warning: {cause}." for cause in outcome["unmatched"])
    name, commit = outcome["subscription"], (outcome["commit"] or "")[:12]
    if outcome["status"] == "pulled":
        counts = ", ".join(f"{len(scripts)} {word}" for word, scripts in changes.items())
        yield f"pulled: {commit}; {outcome['files_written']} file(s) written; tasks: {counts}."
    elif outcome["waiting_commit"]:
        waiting = outcome["waiting_commit"][:12]
        yield f"waiting: {waiting}. See `subscription diff {name}`, and then `approve`."
    else:
        yield f"unchanged: {commit}; {outcome['files_written']} file(s) put back."
    if outcome["held"]:
        yield f"It is held there until `cronledger subscription release {name}`."
