"""What `serve` and `task run` give the runner."""

import os
import sys
from collections.abc import Iterator

import click

from cronledger.cli.common.global_options import Settings
from cronledger.cli.common.output import say
from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.launch.run_as import account_to_run_as, can_call_task
from cronledger.runtime.node.runner import Site
from cronledger.store.connect import engine_of, exists

run_as_option = click.option(
    "--run-as",
    metavar="USER",
    envvar="CRONLEDGER_RUN_AS",
    show_envvar=True,
    help="Start tasks as this user, who cannot read the home. Needs root.",
)


def site_of(settings: Settings, run_as: str | None, *, warns: bool = True) -> Site:
    if not exists(settings.location):
        raise Refusal("not_initialised", what=f"The store {settings.location}")
    home = settings.home_folder
    home.create()
    account = account_to_run_as(run_as, home) if run_as else None
    if warns and account and not can_call_task(account):
        warn(f"{run_as} cannot run {sys.executable}, so `task` fails in shell lines.")
    folders = (settings.scripts_folder(project_id) for project_id in home.scripts_folders())
    inside = {each for each in folders if each and each.is_relative_to(home.path.absolute())}
    if warns and account:
        advice = "Move it out of the home, and name it with --scripts."
        for folder in inside:
            warn(f"{run_as} cannot read {folder}. {advice}")
    return Site(home, settings.vault, settings.scripts_folder, account)


def missing_files(settings: Settings) -> Iterator[str]:
    """A node that lacks these takes its share of the runs, and fails them."""
    home = settings.home_folder
    if not (settings.scripts or home.scripts_folders()):
        yield "no scripts folder is known, so tasks with a script fail. Name it with --scripts."
    keyring = home.keyring_file("secret")
    needs_keyring = engine_of(settings.location) == "postgres" and "VAULT_ADDR" not in os.environ
    if needs_keyring and not keyring.exists():
        yield f"there is no {keyring}. If the store has Envs, tasks fail until you copy it here."


def warn(sentence: str) -> None:
    say(f"warning: {sentence}", sys.stderr)
