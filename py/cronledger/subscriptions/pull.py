"""One pull, from taking the right to it until its files are in place."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TypedDict

from cronledger.keys.home import Home
from cronledger.keys.private_files import make_private_folder
from cronledger.model.errors.refusal import Refusal, refusal_for_os_error
from cronledger.model.notices import listening
from cronledger.runtime.context import NODE, NodeContext
from cronledger.runtime.launch.guardian import Guardian
from cronledger.runtime.launch.logs import open_log
from cronledger.runtime.launch.run_as import popen_options
from cronledger.runtime.node.node_files import describe, living_node, name_of, write_node_file
from cronledger.runtime.node.orphans import CUT_OFF, end_pulls_of_dead_nodes
from cronledger.scripts.files import scripts_folder_of
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize, require_allowed, verdict_of
from cronledger.store.readiness import writing
from cronledger.subscriptions.edit import place_of
from cronledger.subscriptions.fetch.download import download, local_path
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.repository import Repository
from cronledger.subscriptions.fetch.source import Remote, check_branch, check_url
from cronledger.subscriptions.install import FileInstaller
from cronledger.subscriptions.paths import pull_log_path, repository_path
from cronledger.subscriptions.pull_hooks import run_hook
from cronledger.subscriptions.pull_plan import Plan, plan_of
from cronledger.subscriptions.read import (
    FILE_KIND,
    head_named,
    key_of,
    pull_history,
    source_of,
    unscheduled_scripts,
)

_COMMITS_KEPT = 20


class PullOutcome(TypedDict):
    status: str  # pulled, unchanged or waiting
    subscription: int
    commit: str | None
    waiting_commit: str | None
    held: bool
    added: list[str]  # scripts
    retired: list[str]
    restored: list[str]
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
        authorize(actor, "subscription.pull")
    store, key = actor.store, key_of(head_named(actor, subscription_id))
    node_context.home.create()
    end_pulls_of_dead_nodes(node_context.home, store)
    with living_node(node_context.home) as node:
        write_node_file(node_context.home, node, describe(name_of(store)))
        with store.transaction():
            attempt = store.call("begin_pull", node=node, after_attempt_id=after_attempt_id, **key)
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
            kept = {
                pull_log_path(node_context.home, each)
                for each in store.rows("pull_attempts", **key)
            }
            for log in set(pull_log_path(node_context.home, attempt).parent.glob("*.log")) - kept:
                log.unlink(missing_ok=True)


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
                refusal = error if isinstance(error, Refusal) else refusal_for_os_error(error)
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
        source = source_of(self.head, self.node_context.secret_store_of(store))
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
            plan = plan_of(commit, spec, rules, repository, scripts, programs)
            content_digest = plan.content_digest(head, rules)
            is_news = content_digest != head["content_digest"]
            with installer.of(plan.files):
                plan.read(repository, installer, is_news=is_news)
                installer.make_safe(programs)
                if is_news:
                    programs.check_time()
                    self._reconcile(plan, content_digest, rules)
                retired = self.actor.store.rows("scripts_to_remove", **key_of(head))
                installer.install({row["script"] for row in retired} - plan.files.keys())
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
            if is_file:
                newest = repository.commit_file(place_of(spec), download(source, programs))
            else:
                newest = repository.fetch(source, spec["branch"])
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

    def _require_it_open_to_tasks(self, source: Remote) -> None:
        """Or a script could have us copy out what --run-as keeps from it."""
        if (user := self.node_context.run_as) and (path := local_path(source.url)):
            words = ["test", "-r", str(path)]
            if subprocess.run(words, cwd="/", check=False, **popen_options(user)).returncode:
                raise Refusal("source_closed_to_tasks", user=user.pw_name)

    def _reconcile(self, plan: Plan, content_digest: bytes, rules: Row) -> None:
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
                    scripts_json=json.dumps(list(plan.listed_scripts(subscription_id, rules))),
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
            unscheduled=unscheduled_scripts(self.actor, head),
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
    for word, scripts in changes.items():
        yield from (f"{word}: {script}" for script in scripts)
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
