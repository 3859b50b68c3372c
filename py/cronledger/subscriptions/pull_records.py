"""What pulls have left: their commits, their logs, and their files."""

import json
import shutil
from collections.abc import Sequence
from contextlib import suppress

from cronledger.keys.home import Home
from cronledger.keys.private_files import make_private_folder
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.context import NodeContext
from cronledger.runtime.node.orphans import end_pulls_of_dead_nodes
from cronledger.scripts.files import scripts_folder_of
from cronledger.store.base import Row
from cronledger.store.policy import Actor, authorize
from cronledger.store.targets import named
from cronledger.subscriptions.checkout_updates import remove_checkouts
from cronledger.subscriptions.edit import remove_subscription
from cronledger.subscriptions.fetch.programs import Programs
from cronledger.subscriptions.fetch.repository import Repository
from cronledger.subscriptions.install import FileInstaller
from cronledger.subscriptions.paths import pull_log_path, repository_path
from cronledger.subscriptions.read import FILE_KIND, key_of, source_to_fetch

_GIT_SECONDS = 600


def repository_with(
    actor: Actor, node_context: NodeContext, head: Row, *commits: str | None
) -> Repository:
    authorize(actor, "script.read", f"subscription {head['subscription_id']}")
    path = repository_path(node_context.home, head)
    make_private_folder(path)
    repository = Repository(path, Programs(_GIT_SECONDS, path))
    repository.create()
    for commit in filter(None, commits):
        if not repository.has(commit):
            source = source_to_fetch(actor, head, node_context.secret_store_of(actor.store))
            is_file = json.loads(head["spec_json"])["kind"] == FILE_KIND
            repository.require(source, commit, is_file=is_file)
    return repository


def end_dead_pulls(actor: Actor, home: Home) -> None:
    """Ends the pulls of dead nodes, so that none is shown as running, if the store is writable."""
    with suppress(Refusal, OSError):
        end_pulls_of_dead_nodes(home, actor.store)


def started_attempts(actor: Actor, head: Row) -> list[Row]:
    """Lists the attempts that have started, newest first."""
    return list(actor.store.rows("started_attempts", **key_of(head)))


def log_of(home: Home, attempt: Row) -> str:
    try:
        return pull_log_path(home, attempt).read_bytes().decode(errors="replace")
    except FileNotFoundError:
        return f"No log of it is here. Its node is {attempt['node']}.\n"


def remove(
    actor: Actor, node_context: NodeContext, chosen: Sequence[Row], *, with_work: bool
) -> tuple[int, list[str]]:
    """Removes them, perhaps with tasks and files. Returns the count archived and the paths kept."""
    authorize(actor, "subscription.remove", named(head["subscription_id"] for head in chosen))
    archived, paths_of = 0, {}
    checkouts = list(actor.store.rows("checkouts", project_id=actor.project_id))
    with actor.store.transaction():
        for head in chosen:
            files = actor.store.rows("files_pulled_by_it_alone", **key_of(head))
            paths_of[head["subscription_id"]] = {row["path"] for row in files if with_work}
            archived += remove_subscription(actor, head, with_tasks=with_work)
        scripts = scripts_folder_of(actor, node_context) if any(paths_of.values()) else None
    kept = []
    for head in chosen:
        if scripts:
            installer = FileInstaller(actor, scripts, head["subscription_id"], node_context.home)
            installer.remove(paths_of[head["subscription_id"]])
            kept += installer.kept_aside
        shutil.rmtree(repository_path(node_context.home, head), ignore_errors=True)
    if with_work:
        remove_checkouts(actor, node_context, checkouts)
    return archived, kept
