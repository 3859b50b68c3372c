"""cronledger adopt"""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click

from cronledger.adoption.destination import Destination
from cronledger.adoption.review.summary import Choices
from cronledger.adoption.sequence import Request, adopt_panel
from cronledger.cli.adoption.outcome import conclude
from cronledger.cli.adoption.questions import AtTheTerminal
from cronledger.cli.adoption.sources import review_options
from cronledger.cli.common.global_options import Command, GlobalOptions, pass_options
from cronledger.cli.common.language import language_option
from cronledger.cli.common.options import (
    profile_option,
    skip_env_option,
    source_argument,
    yes_option,
)
from cronledger.cli.common.progress import showing_progress


@click.command(cls=Command)
@source_argument
@yes_option
@click.option(
    "--all",
    "everything",
    is_flag=True,
    help="--accept-shell, --map-subscriptions, --take-edits, and also config.sh, the hooks,"
    " mirrors, proxies, the SSH key, pulling, `ql` rows, the API apps and the"
    " notification channel.",
)
@review_options
@click.option("--take-edits", is_flag=True, help="Also take the panel's later edits and deletions.")
@skip_env_option
@language_option
@click.option("--dry-run", is_flag=True, help="Publish the tasks, check the Envs, and roll back.")
@profile_option
@pass_options
def adopt(
    options: GlobalOptions,
    source: Path,
    yes: bool,
    everything: bool,
    choices: Choices,
    take_edits: bool,
    skipped_envs: tuple[str, ...],
    language: str | None,
    dry_run: bool,
    profile: str | None,
) -> None:
    """Move a panel's tasks and Envs into the store.

    SOURCE is the panel's database.sqlite, its data folder or a data.tgz backup, and is only read.
    The home, the store and the Project are set up if need be, and a backup's scripts are unpacked
    into the empty folder that --scripts names, or into the home. A Project that has scripts already
    keeps its folder, and gets copies of the panel's. Running it again finishes what was
    interrupted, adopts what is new, and offers what the panel has edited or deleted since.
    """
    choices = replace(choices, scripts=options.scripts_folder(options.project_id))
    if everything:
        choices = replace(choices, accept_shell=True, map_subscriptions=True, take_ql=True)
    request = Request(
        source=source,
        choices=choices,
        skipped_envs=skipped_envs,
        profile=profile,
        language=language,
        dry_run=dry_run,
        take_edits=take_edits or everything,
        take_hooks=everything,
        take_code_settings=everything,
        take_channel=everything,
        take_api=everything,
        take_pulling=everything,
    )
    destination = Destination(
        home=options.home_folder,
        location=options.location,
        project_id=options.project_id,
        user=options.user,
        secrets_folder=options.secrets_folder,
    )
    owner = AtTheTerminal(options, must_ask=not (yes or dry_run))
    with ExitStack() as kept:
        with showing_progress() as progress:
            outcome = adopt_panel(request, destination, owner, progress, kept)
        conclude(options, outcome, dry_run=dry_run, may_ask=not yes)
