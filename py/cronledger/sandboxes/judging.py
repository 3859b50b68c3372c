"""Granting by mention. Each variable is judged once for each sandbox, when both first exist."""

import os
from collections.abc import Collection, Iterator
from itertools import chain
from pathlib import Path

from cronledger.keys.secret_store import SecretStore
from cronledger.model.notices import give_notice
from cronledger.model.scripts import lacks_its_script
from cronledger.model.shell.task_line import is_shell_identifier
from cronledger.model.specs import TaskSpec
from cronledger.runtime.context import NODE, NodeContext
from cronledger.runtime.sandbox.contents import (
    Contents,
    contents_of_places,
    contents_of_task,
)
from cronledger.runtime.sandbox.grants import names_to_judge, note_asks, option_for
from cronledger.sandboxes.edit import Grant, put_grants
from cronledger.sandboxes.mentions import installed_texts, mentioned, pulled_documents
from cronledger.sandboxes.read import all_grants, sandbox_of_subscription
from cronledger.scripts.hooks import stored_hooks
from cronledger.store.policy import Actor


def judge_grants(
    node_context: NodeContext,
    actor: Actor,
    *,
    task: tuple[str, TaskSpec] | None = None,
    pulling: int | None = None,
    has_new_files: bool = False,
) -> list[Grant]:
    """Grants by mention to the subscriptions whose files are here, or else to one task's sandbox.

    With `pulling`, only for that subscription. If it has new files, what they mention and may not
    have is noted as wanted. Each grant is said, and returned.
    """
    scripts = node_context.scripts_of(actor.project_id)
    if not (scripts and (sandboxes := _sandboxes(actor, scripts, task, pulling))):
        return []
    secret_store = node_context.secret_store_of(actor.store)
    names, grants = _names(actor, secret_store), all_grants(actor, secret_store)
    judged = []
    for sandbox, contents in sandboxes.items():
        new = grants[sandbox].unjudged(names)
        withheld = {name for name in names - new if has_new_files and grants[sandbox].lacks(name)}
        if new or withheld:
            texts = chain(
                installed_texts(scripts, contents), _documents(actor, node_context, sandbox)
            )
            found = mentioned(new | withheld, texts)
            judged += [Grant(sandbox, "variable", name, name in found) for name in sorted(new)]
            _tell_of_wants(actor, secret_store, sandbox, found & withheld)
    if not judged:
        return []
    operation = "grant.keep" if actor.subject_id == NODE else "grant.judge"
    holders = sorted({grant.holder for grant in judged})
    target = holders[0] if len(holders) == 1 else f"{len(holders)} sandboxes"
    if not put_grants(actor, secret_store, operation, target, judged):
        return []  # another node was first
    given = [
        grant
        for grant in judged
        if grant.is_granted and grants[grant.holder].set_by_hand(grant.text) is None
    ]
    for holder in holders:
        if listed := ", ".join(grant.text for grant in given if grant.holder == holder):
            give_notice(f"Granted to {holder.replace('/', ' ')}, whose files mention it: {listed}")
    return given


def _sandboxes(
    actor: Actor, scripts: Path, task: tuple[str, TaskSpec] | None, pulling: int | None
) -> dict[str, Contents]:
    if task:  # not before its script is there, or it would be judged by nothing
        return (
            {}
            if lacks_its_script(task[1], scripts)
            else {task[0]: contents_of_task(task[1], scripts)}
        )
    places = list(actor.store.rows("sandbox_places", project_id=actor.project_id))
    here = [place for place in places if os.path.exists(scripts / place["place"])]
    if pulling is None:  # a pull judges for itself, once all its files are in place
        names = {place["sandbox"] for place in here if not place["is_being_pulled"]}
    else:
        own = sandbox_of_subscription(actor, pulling)
        names = {place["sandbox"] for place in here if place["sandbox"] == own}
    return {name: contents_of_places(places, name) for name in sorted(names)}


def _names(actor: Actor, secret_store: SecretStore) -> set[str]:
    """Lists the names to judge. A disabled row counts, so it is granted before it is enabled."""
    envs_ref = actor.store.recall("project_sandboxes", project_id=actor.project_id)["envs_ref"]
    env_names = {row.name or "" for row in secret_store.open(envs_ref).rows}
    hooks = {name: hook.text for name, (_, hook) in stored_hooks(actor, secret_store).items()}
    return names_to_judge(filter(is_shell_identifier, env_names), hooks)


def _documents(actor: Actor, node_context: NodeContext, sandbox: str) -> Iterator[bytes]:
    asked = {"project_id": actor.project_id, "sandbox": sandbox}
    for head in list(actor.store.rows("subscriptions_of_sandbox", **asked)):
        yield from pulled_documents(node_context.home, head)


def _tell_of_wants(
    actor: Actor, secret_store: SecretStore, sandbox: str, names: Collection[str]
) -> None:
    if names:
        note_asks(secret_store, actor.project_id, sandbox, dict.fromkeys(names, True))
        give_notice(
            f"Its files now mention {', '.join(sorted(names))}, with no grant. If it should have:"
            f" cronledger env grant {' '.join(sorted(names))} {option_for(sandbox)}"
        )
