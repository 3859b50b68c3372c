"""What `serve` and `task run` give the runner."""

import os
import pwd
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import click

from cronledger.access.token_files import TokenFiles
from cronledger.cli.common.global_options import GlobalOptions
from cronledger.cli.common.output import say
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.specs import TaskSpec
from cronledger.runtime.context import NODE, NodeContext
from cronledger.runtime.launch.run_as import account_to_run_as, can_call_task
from cronledger.sandboxes.judging import judge_grants
from cronledger.scripts.data_folder import ScriptsFolders
from cronledger.store.base import Role
from cronledger.store.location import engine_of, exists
from cronledger.store.policy import Actor, may

run_as_option = click.option(
    "--run-as",
    metavar="USER",
    envvar="CRONLEDGER_RUN_AS",
    show_envvar=True,
    help="Start tasks as this user, who cannot read the home. Needs root.",
)


def plain_context(options: GlobalOptions) -> NodeContext:
    """Returns a context for a command that starts no script. It makes no folder."""
    return NodeContext(options.home_folder, options.secret_store, options.scripts_folder)


def node_context_of(
    options: GlobalOptions, run_as: str | None, *, warns: bool = True
) -> NodeContext:
    if not exists(options.location):
        raise Refusal("not_initialised", what=Phrase("the_store_at", path=options.location))
    home = options.home_folder
    home.create()
    account = account_to_run_as(run_as, home) if run_as else None
    if warns and account and not can_call_task(account):
        warn(f"{run_as} cannot run {sys.executable}, so `task` fails in shell lines.")
    folders = _scripts_folders(options, account)
    if warns and account:
        for project_id in home.scripts_folders():
            folders.provide(project_id)  # moves the home's own folder out, if it can
            if folders.is_in_the_home(project_id):
                warn(
                    f"{run_as} cannot read {options.scripts_folder(project_id)}. Move the folder"
                    f" around it out of the home, and name the new place with"
                    f" `cronledger init --project {project_id} --scripts DIR`."
                )
    context = NodeContext(home, options.secret_store, folders.provide, account)
    context = context._replace(
        judge_grants=partial(judge_grants, context), places_pulled_by=_places_pulled_by
    )

    def hand_over_tokens(project_id: str, folders: Mapping[str, str]) -> None:
        TokenFiles(home, project_id, options.scripts_folder(project_id)).prepare(account, folders)

    return context._replace(hand_over_tokens=hand_over_tokens)


def provided_scripts(
    options: GlobalOptions, actor: Actor, account: pwd.struct_passwd | None = None
) -> Path | None:
    """Returns the scripts folder, and makes it only for a Project that the actor may read."""
    folders = _scripts_folders(options, account)
    find = folders.provide if may(actor, "task.read") else folders.find
    return find(actor.project_id)


def _scripts_folders(options: GlobalOptions, account: pwd.struct_passwd | None) -> ScriptsFolders:
    named = options.scripts_folder(options.project_id) if options.scripts else None
    return ScriptsFolders(options.home_folder, named, account)


def _places_pulled_by(line: str) -> list[str]:
    from cronledger.subscriptions.ql_lines import places_pulled_by  # few nodes need it

    return places_pulled_by(line)


def grant_by_mention(
    options: GlobalOptions, actor: Actor, task: tuple[str, TaskSpec] | None = None
) -> None:
    """Grants new variables to the scripts that mention them, and says so."""
    judge_grants(plain_context(options), actor, task=task)


def with_own_connections(
    node_context: NodeContext, options: GlobalOptions, role: Role, subject_id: str = NODE
) -> NodeContext:
    """Lets the context open its own connections, for a command that starts scripts."""
    return node_context._replace(open_store=partial(options.store, role), subject_id=subject_id)


def missing_files(options: GlobalOptions) -> Iterator[str]:
    """Yields a warning for each file without which this node would fail its runs."""
    home = options.home_folder
    if not (options.scripts or home.scripts_folders() or home.is_set_up):
        yield "no scripts folder is known, so tasks with a script fail. Name it with --scripts."
    keyring = home.keyring_file("secret")
    needs_keyring = engine_of(options.location) == "postgres" and "VAULT_ADDR" not in os.environ
    if needs_keyring and not keyring.exists():
        yield f"there is no {keyring}. If the store has Envs, tasks fail until you copy it here."


def warn(sentence: str) -> None:
    say(f"warning: {sentence}", sys.stderr)
