"""The work of one pull: its hooks, the commit, the store's tasks, and the files."""

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from cronledger.keys.private_files import make_private_folder
from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder
from cronledger.model.notices import listening
from cronledger.runtime.context import NODE, NodeContext
from cronledger.runtime.launch.guardian import Guardian
from cronledger.runtime.launch.panel_folders import data_folder
from cronledger.runtime.launch.run_as import popen_options
from cronledger.runtime.node.orphans import CUT_OFF
from cronledger.scripts.files import scripts_folder_of
from cronledger.store.base import Row
from cronledger.store.policy import Actor, performing
from cronledger.subscriptions.checkout_updates import PulledCheckout
from cronledger.subscriptions.edit import QL_ALIAS, place_of
from cronledger.subscriptions.fetch.download import download, local_path
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.repository import Repository
from cronledger.subscriptions.fetch.source import Remote, check_branch, check_url
from cronledger.subscriptions.install import FileInstaller
from cronledger.subscriptions.moving import Mover
from cronledger.subscriptions.paths import repository_path
from cronledger.subscriptions.pull_hooks import run_hook
from cronledger.subscriptions.pull_outcome import PullOutcome, outcome_lines, outcome_of
from cronledger.subscriptions.pull_plan import Plan, plan_of
from cronledger.subscriptions.ql_lines import filter_lines
from cronledger.subscriptions.read import (
    FILE_KIND,
    head_named,
    key_of,
    pulled_commits,
    source_to_fetch,
)
from cronledger.subscriptions.unmatched import note_unmatched

_COMMITS_KEPT = 20


@dataclass
class Attempt:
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
        is_news, unmatched = False, []
        if commit:
            # By the files as they were, so that a new commit gains nothing by mentioning more.
            self._judge_grants(has_new_files=False)
            place = self.actor.store.call("subscription_sandbox", **key_of(head))["place"]
            lines = filter_lines(self.actor, head)
            deps = Folder(data_folder(home, self.actor.project_id, scripts.path) / "deps")
            plan = plan_of(commit, place, lines, repository, scripts, deps, programs)
            plan.mend_line_ends(repository)
            note_unmatched(home, self.attempt, plan.unmatched)
            unmatched = [str(each.phrase) for each in plan.unmatched]
            content_digest = plan.content_digest(head, rules)
            is_news = content_digest != head["content_digest"]
            checkout = PulledCheckout(self.actor, self.node_context, head, programs, self.say)
            with installer.of(plan.files), checkout.of(repository, place, commit, is_news=is_news):
                plan.read(repository, installer, is_news=is_news)
                installer.make_safe(programs)
                if is_news:
                    plan.find_renames(repository, source, head["commit_id"])
                    programs.check_time()
                    self._reconcile(plan, content_digest, source)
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
            kept = [
                *pulled_commits(self.actor, head)[:_COMMITS_KEPT],
                waiting,
                head["pinned_commit"],
            ]
            repository.keep_only(set(filter(None, kept)))
        outcome = outcome_of(
            self.actor, head["subscription_id"], installer, waiting, unmatched, is_news=is_news
        )
        for line in outcome_lines(outcome):
            self.say(line)
        return outcome

    def _follow_moves(self, plan: Plan, scripts: Folder, installer: FileInstaller) -> set[str]:
        """Returns the paths of the files that are to go."""
        store, key = self.actor.store, key_of(self.head)
        retired = [row["script"] for row in store.rows("scripts_to_remove", **key)]
        moves = list(store.rows("pending_moves", **key))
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
        """Returns the commit to install, and the commit that must wait."""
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
        """Says whether an approved commit has been fetched already, and is not yet in place."""
        head = self.head
        approved = head["pinned_commit"] if head["needs_review"] else None
        is_due = approved != head["commit_id"] or head["last_error"] == CUT_OFF["error"]
        is_ours = refusal.code in ("pull_was_stopped", "pull_timed_out", "disk_full")
        return bool(approved and is_due and not is_ours and repository.has(approved))

    def _require_it_open_to_tasks(self, source: Remote) -> None:
        """Refuses a local source that --run-as hides, or a script could have us copy it out."""
        if (user := self.node_context.run_as) and (path := local_path(source.url)):
            words = ["test", "-r", str(path)]
            if subprocess.run(words, cwd="/", check=False, **popen_options(user)).returncode:
                raise Refusal("source_closed_to_tasks", user=user.pw_name)

    def _reconcile(self, plan: Plan, content_digest: bytes, source: Remote) -> None:
        actor, subscription_id = self.actor, self.head["subscription_id"]
        operation = "subscription.refresh" if actor.subject_id == NODE else "subscription.pull"
        begun = performing(
            actor, "begin_change_set", operation=operation, target=str(subscription_id)
        )
        with _saying_why_none_is_found(plan), begun as event:
            actor.store.call(
                "reconcile_pull",
                project_id=actor.project_id,
                attempt_id=self.attempt["attempt_id"],
                commit_id=plan.commit,
                folder=plan.folder,
                content_digest=content_digest,
                scripts_json=json.dumps(list(plan.listed_scripts(subscription_id))),
                files_json=json.dumps([[path, file.digest] for path, file in plan.files.items()]),
            )
            if not (plan.scripts or self._can_do_without_scripts(plan, source)):
                raise Refusal("filter_matches_nothing", cause=plan.unmatched[0].phrase)
            actor.store.call("seal_change_set", event_id=event["event_id"])

    def _can_do_without_scripts(self, plan: Plan, source: Remote) -> bool:
        """Says whether a pull may find no script, as one for helper files or a checkout may."""
        head = self.head
        if plan.has_dependences or source.after or (head["alias"] or "").startswith(QL_ALIAS):
            return True
        # Upstream may remove the last script. The store refuses if there were several.
        return head["script_count"] == 0 or head["commit_id"] not in (None, plan.commit)

    def _run_hook(self, which: str, text: str, programs: Programs) -> None:
        """Runs a hook. As in the panel, the pull goes on even if the hook fails."""
        if text.strip():
            envs_ref = self.actor.store.call("pull_schedule", **key_of(self.head))["envs_ref"]
            run_hook(self.actor, self.node_context, envs_ref, (which, text), programs, self.say)

    def _stop_if_asked(self) -> None:
        if self.actor.store.call("attempt_to_stop", attempt_id=self.attempt["attempt_id"]):
            raise Refusal("pull_was_stopped")


@contextmanager
def _saying_why_none_is_found(plan: Plan) -> Iterator[None]:
    """Adds to the store's refusal which filter matched nothing."""
    try:
        yield
    except Refusal as refusal:
        if refusal.code == "pull_finds_scripts":
            refusal.details["cause"] = plan.unmatched[0].phrase
        raise
