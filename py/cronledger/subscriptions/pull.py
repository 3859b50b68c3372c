"""One pull, from taking the right to it until its files are in place."""

import json
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypedDict

from cronledger.keys.home import Home
from cronledger.keys.private_files import make_private_folder
from cronledger.model.errors.refusal import Refusal, as_refusal, refusal_for_os_error
from cronledger.model.folder import Folder
from cronledger.model.notices import listening
from cronledger.runtime.context import NODE, NodeContext
from cronledger.runtime.launch.guardian import Guardian
from cronledger.runtime.launch.logs import open_log
from cronledger.runtime.launch.panel_folders import data_folder
from cronledger.runtime.launch.run_as import popen_options
from cronledger.runtime.node.node_files import describe, living_node, name_of, write_node_file
from cronledger.runtime.node.orphans import CUT_OFF, end_pulls_of_dead_nodes
from cronledger.scripts.files import scripts_folder_of
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, require_allowed, verdict_of
from cronledger.store.readiness import writing
from cronledger.subscriptions.checkout_updates import PulledCheckout
from cronledger.subscriptions.edit import place_of
from cronledger.subscriptions.fetch.download import download, local_path
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.repository import Repository
from cronledger.subscriptions.fetch.source import Remote, check_branch, check_url
from cronledger.subscriptions.given_schedules import GivenSchedules, given_by_pulls, schedule_lines
from cronledger.subscriptions.install import FileInstaller
from cronledger.subscriptions.moving import Mover
from cronledger.subscriptions.paths import pull_log_path, repository_path
from cronledger.subscriptions.pull_hooks import run_hook
from cronledger.subscriptions.pull_plan import Plan, plan_of
from cronledger.subscriptions.ql_lines import keep_ql_line, other_lines
from cronledger.subscriptions.read import (
    FILE_KIND,
    head_named,
    key_of,
    pull_history,
    source_to_fetch,
    unscheduled_scripts,
)

_COMMITS_KEPT = 20
_OF_ANOTHER_LINE = (
    "pull_runs_alone",
    "subscription_id_is_unique",
    "subscription_alias_is_unique",
    "subscription_revisions_are_consecutive",
)
_TURN_SECONDS = 600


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


def pull(
    actor: Actor,
    node_context: NodeContext,
    subscription_id: int,
    show: Callable[[str], None] = lambda _: None,
    after_attempt_id: int | None = None,
) -> PullOutcome | None:
    """None if another node has begun an attempt since that one."""
    if actor.subject_id != NODE:
        authorize(actor, "subscription.pull", str(subscription_id))
    store, key = actor.store, key_of(head_named(actor, subscription_id))
    node_context.home.create()
    end_pulls_of_dead_nodes(node_context.home, store)
    attempt: Row = {}
    has_ended = False
    # If the store cannot be told of the end, as on a full disk, the file stays as a dead node's.
    with living_node(node_context.home, lambda: bool(attempt) and not has_ended) as node:
        write_node_file(node_context.home, node, describe(name_of(store)))
        with store.transaction():
            attempt = store.call(
                "begin_pull",
                node=node,
                after_attempt_id=after_attempt_id,
                may_be_retried=actor.subject_id == NODE,
                **key,
            )
        if not attempt:
            return None
        ending: Row = dict(CUT_OFF)
        try:
            with _logging(node_context.home, attempt, show) as say:
                outcome = _Attempt(actor, node_context, attempt, say).run()
            commit = outcome["waiting_commit"] or outcome["commit"]
            ending = {"state": outcome["status"], "commit_id": commit, "error": None}
            return outcome
        except Refusal as refusal:
            if refusal.code == "pull_was_stopped":
                ending |= {"state": "cancelled", "error": None}
            else:
                ending["error"] = refusal.code
            raise
        finally:
            with store.transaction():
                store.call("finish_pull", node=node, **ending)
            has_ended = True
            kept = {
                pull_log_path(node_context.home, each)
                for each in store.rows("pull_attempts", **key)
            }
            for log in set(pull_log_path(node_context.home, attempt).parent.glob("*.log")) - kept:
                log.unlink(missing_ok=True)


def pull_for_line(
    actor: Actor, node_context: NodeContext, fields: Mapping[str, str], show: Callable[[str], None]
) -> None:
    """Lines for one repository often have one schedule, so each waits for its turn."""
    deadline = time.monotonic() + _TURN_SECONDS
    subscription_id = None
    while True:
        try:
            secret_store = node_context.secret_store_of(actor.store)
            subscription_id = subscription_id or keep_ql_line(actor, secret_store, fields)
            pull(actor, node_context, subscription_id, show)
            return
        except Refusal as refusal:
            if refusal.code not in _OF_ANOTHER_LINE or time.monotonic() > deadline:
                raise
        time.sleep(1)


@contextmanager
def _logging(
    home: Home, attempt: Row, show: Callable[[str], None]
) -> Iterator[Callable[[str], None]]:
    """A refusal goes into the log, and is then for the caller to show."""
    try:
        with open_log(pull_log_path(home, attempt)) as log:

            def note(line: str) -> None:
                with suppress(OSError):  # a full disk will say so itself
                    log.write(f"{line}\n".encode(errors="replace"))

            def say(line: str) -> None:
                note(line)
                show(line)

            try:
                yield say
            except (Refusal, OSError) as error:
                refusal = as_refusal(error)
                note(f"error: {refusal}")
                raise
    except OSError as error:
        raise refusal_for_os_error(error) from None


@dataclass
class _Attempt:
    actor: Actor
    node_context: NodeContext
    attempt: Row
    say: Callable[[str], None]
    head: Row = field(init=False)

    def run(self) -> PullOutcome:
        store, key = self.actor.store, key_of(self.attempt)
        self.head = head_named(self.actor, key["subscription_id"])
        rules = store.call("pull_rules", **key)
        source = source_to_fetch(self.actor, self.head, self.node_context.secret_store_of(store))
        path, guardian = repository_path(self.node_context.home, self.head), Guardian()
        make_private_folder(path)
        seconds = rules["time_limit_ms"] / 1000
        programs = Programs(seconds, path, guardian.tell, self._stop_if_asked)
        try:
            self._run_hook("before", source.before, programs)
            outcome = self._update(Repository(path, programs), source, rules, programs)
            self._run_hook("after", source.after, programs)
        finally:
            guardian.close()
        return outcome

    def _update(
        self, repository: Repository, source: Remote, rules: Row, programs: Programs
    ) -> PullOutcome:
        head, spec = self.head, json.loads(self.head["spec_json"])
        scripts = scripts_folder_of(self.actor, self.node_context)
        repository.prepare()
        commit, waiting = self._commits(repository, source, spec, programs)
        home = self.node_context.home
        installer = FileInstaller(self.actor, scripts, head["subscription_id"], home)
        is_news = False
        if commit:
            # By the files as they were, so that a new commit gains nothing by mentioning more.
            self._judge_grants(has_new_files=False)
            place = self.actor.store.call("subscription_place", **key_of(head))["place"]
            lines = [spec | {"extensions": rules["extensions"]}, *other_lines(self.actor, head)]
            deps = Folder(data_folder(home, self.actor.project_id, scripts.path) / "deps")
            plan = plan_of(commit, place, lines, repository, scripts, deps, programs)
            plan.mend_line_ends(repository)
            content_digest = plan.content_digest(head, rules)
            is_news = content_digest != head["content_digest"]
            checkout = PulledCheckout(self.actor, self.node_context, head, programs, self.say)
            with installer.of(plan.files), checkout.of(repository, place, commit, is_news=is_news):
                plan.read(repository, installer, is_news=is_news)
                installer.make_safe(programs)
                if is_news:
                    plan.find_renames(repository, source, head["commit_id"])
                    programs.check_time()
                    self._reconcile(plan, content_digest)
                checkout.install()
                installer.install(self._follow_moves(plan, scripts, installer))
            if plan.folder and not plan.files:  # as in the panel, a line may copy into it
                with scripts.making_folder(plan.folder.split("/")):
                    pass
            self._judge_grants(has_new_files=is_news)
            for path, header in plan.headers.items():
                if header.fault:
                    self.say(f"No task for {path}, whose schedule cannot be read: {header.fault}.")
        if is_news or waiting != head["waiting_commit"]:
            commits = [each["commit"] for each in pull_history(self.actor, head)]
            newest = list(dict.fromkeys(commits))[:_COMMITS_KEPT]
            kept = [*newest, waiting, head["pinned_commit"]]
            repository.keep_only(set(filter(None, kept)))
        return self._outcome(installer, waiting, is_news=is_news)

    def _follow_moves(self, plan: Plan, scripts: Folder, installer: FileInstaller) -> set[str]:
        """Returns the paths of the files that are to go."""
        store, key = self.actor.store, key_of(self.head)
        retired = [row["script"] for row in store.rows("scripts_to_remove", **key)]
        moves = [move for move in store.rows("pull_moves", **key) if move["is_pending"]]
        installer.follow_with_edits(moves)
        return Mover(scripts, plan.files, retired, self.say).follow(moves, plan.folder)

    def _judge_grants(self, *, has_new_files: bool) -> None:
        with listening(self.say):
            self.node_context.judge_grants(
                self.actor, pulling=self.head["subscription_id"], has_new_files=has_new_files
            )

    def _commits(
        self, repository: Repository, source: Remote, spec: Row, programs: Programs
    ) -> tuple[str | None, str | None]:
        """The one to install, and the one that must wait."""
        head, is_file = self.head, spec["kind"] == FILE_KIND
        check_url(source.url, is_file=is_file)
        check_branch(spec["branch"])
        self._require_it_open_to_tasks(source)
        commit, waiting = head["pinned_commit"] or head["commit_id"], None
        if not head["is_held"]:
            try:
                if is_file:
                    newest = repository.commit_file(place_of(spec), download(source, programs))
                else:
                    newest = repository.fetch(source, spec["branch"])
            except Refusal as refusal:
                if not self._can_do_without_the_source(refusal, repository):
                    raise
                self.say(f"The approved commit is here. No newer one could be sought: {refusal}")
                return commit, None
            if not head["needs_review"] or newest == commit:
                return newest, None
            waiting = newest
        try:
            if commit:
                repository.require(source, commit, is_file=is_file)
        except Refusal:
            if not waiting:
                raise
            commit = None  # as after a forced push. A newer one must still be able to wait.
        return commit, waiting

    def _can_do_without_the_source(self, refusal: Refusal, repository: Repository) -> bool:
        """If a commit that was fetched for review has been approved, and is not yet in place."""
        head = self.head
        approved = head["pinned_commit"] if head["needs_review"] else None
        is_due = approved != head["commit_id"] or head["last_error"] == CUT_OFF["error"]
        is_ours = refusal.code in ("pull_was_stopped", "pull_timed_out", "disk_full")
        return bool(approved and is_due and not is_ours and repository.has(approved))

    def _require_it_open_to_tasks(self, source: Remote) -> None:
        """Or a script could have us copy out what --run-as keeps from it."""
        if (user := self.node_context.run_as) and (path := local_path(source.url)):
            words = ["test", "-r", str(path)]
            if subprocess.run(words, cwd="/", check=False, **popen_options(user)).returncode:
                raise Refusal("source_closed_to_tasks", user=user.pw_name)

    def _reconcile(self, plan: Plan, content_digest: bytes) -> None:
        actor, subscription_id = self.actor, self.head["subscription_id"]
        operation = "subscription.refresh" if actor.subject_id == NODE else "subscription.pull"
        with writing(actor.store):
            target = str(subscription_id)
            verdict = verdict_of(actor, "begin_change_set", operation=operation, target=target)
            if verdict["outcome"] == "allowed":
                actor.store.call(
                    "reconcile_pull",
                    project_id=actor.project_id,
                    attempt_id=self.attempt["attempt_id"],
                    commit_id=plan.commit,
                    folder=plan.folder,
                    content_digest=content_digest,
                    scripts_json=json.dumps(list(plan.listed_scripts(subscription_id))),
                    files_json=json.dumps(
                        [[path, file.digest] for path, file in plan.files.items()]
                    ),
                )
                actor.store.call("seal_change_set", event_id=verdict["event_id"])
        require_allowed(verdict)

    def _outcome(
        self, installer: FileInstaller, waiting: str | None, *, is_news: bool
    ) -> PullOutcome:
        head = head_named(self.actor, self.head["subscription_id"])
        asked = key_of(head) | {"pull_no": head["pull_no"] if is_news else 0}
        changes = list(self.actor.store.rows("pull_changes", **asked))

        def scripts(change: str) -> list[str]:
            return [row["script"] for row in changes if row["change"] == change]

        moves = list(self.actor.store.rows("pull_moves", **key_of(head)))
        status = "pulled" if is_news else "unchanged"
        outcome = PullOutcome(
            status="waiting" if waiting else status,
            subscription=head["subscription_id"],
            commit=head["commit_id"],
            waiting_commit=waiting,
            held=bool(head["is_held"]),
            added=scripts("add"),
            retired=scripts("archive"),
            restored=scripts("restore"),
            moved=[
                Move(old=move["old_path"], new=move["new_path"])
                for move in moves
                if move["pull_no"] == asked["pull_no"]
            ],
            unscheduled=unscheduled_scripts(self.actor, head),
            **given_by_pulls(self.actor, key_of(head))[asked["pull_no"]],
            files_written=installer.files_written,
            kept_aside=installer.kept_aside,
            edits_kept=installer.edits_kept,
        )
        for line in _lines(outcome):
            self.say(line)
        return outcome

    def _run_hook(self, which: str, text: str, programs: Programs) -> None:
        """As in the panel, the pull goes on whatever becomes of it."""
        if text.strip():
            envs_ref = self.actor.store.call("pull_schedule", **key_of(self.head))["envs_ref"]
            run_hook(self.actor, self.node_context, envs_ref, (which, text), programs, self.say)

    def _stop_if_asked(self) -> None:
        for each in list(self.actor.store.rows("pull_attempts", **key_of(self.attempt))):
            if each["attempt_id"] == self.attempt["attempt_id"] and each["stop_requested"]:
                raise Refusal("pull_was_stopped")


def _lines(outcome: PullOutcome) -> Iterator[str]:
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
