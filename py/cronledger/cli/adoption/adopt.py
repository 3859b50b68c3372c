"""cronledger adopt"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click

from cronledger.adoption.destination import Destination
from cronledger.adoption.language import LanguageOffer
from cronledger.adoption.panel_config import PanelConfig
from cronledger.adoption.review.dispositions import ALREADY_ADOPTED, CHANGED
from cronledger.adoption.review.summary import Choices, Summary
from cronledger.adoption.scripts import ScriptsOffer
from cronledger.adoption.sequence import AdoptionOutcome, Offer, Request, adopt_panel
from cronledger.adoption.subscriptions import Pulling
from cronledger.adoption.tasks.follow import Consent, Edits
from cronledger.cli.adoption.edits import ask_about_edits, edits_lines, edits_record, print_edits
from cronledger.cli.adoption.fail_on import fail_on_lines, offer_fail_on
from cronledger.cli.adoption.panel_config import brought_lines, print_panel_config
from cronledger.cli.adoption.sources import review_options
from cronledger.cli.adoption.summary import (
    envs_line,
    print_summary,
    publication_line,
    summary_record,
)
from cronledger.cli.common.global_options import Command, GlobalOptions, json_option, pass_options
from cronledger.cli.common.language import ask_language, language_option
from cronledger.cli.common.node_context import grant_by_mention, warn
from cronledger.cli.common.options import (
    profile_option,
    skip_env_option,
    source_argument,
    yes_option,
)
from cronledger.cli.common.output import Record, counted, print_result, say
from cronledger.cli.common.progress import showing_progress
from cronledger.cli.common.prompt import agrees, is_at_a_terminal, require_agreement
from cronledger.cli.common.table import print_table
from cronledger.model.scripts import is_writable
from cronledger.model.text import printable
from cronledger.notifications.send.panel_setting import PanelChannel
from cronledger.panel.apps import PanelApp
from cronledger.panel.left_behind import retention_left_behind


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
@json_option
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
    owner = _AtTheTerminal(options, must_ask=not (yes or dry_run))
    with ExitStack() as kept:
        with showing_progress() as progress:
            outcome = adopt_panel(request, destination, owner, progress, kept)
        _conclude(options, outcome, dry_run=dry_run, may_ask=not yes)


def _conclude(
    options: GlobalOptions, outcome: AdoptionOutcome, *, dry_run: bool, may_ask: bool
) -> None:
    is_new = not dry_run and outcome.tasks.status == "created"
    fail_on = offer_fail_on(outcome.actor, may_ask=may_ask) if is_new else None
    record = {**_record(outcome, dry_run), "fail_on": fail_on}
    print_result(record, *_lines(outcome, dry_run, fail_on), as_json=options.as_json)
    _warn_of_the_scripts_folder(outcome)
    if not dry_run:
        grant_by_mention(options, outcome.actor)


def _warn_of_the_scripts_folder(outcome: AdoptionOutcome) -> None:
    folder = outcome.summary.choices.scripts
    if folder and folder.is_dir() and not is_writable(folder):
        warn(f"you cannot write in {folder}, so pulls and `deps install` will be refused.")


class _AtTheTerminal:
    """Shows each review, and asks each question once."""

    def __init__(self, options: GlobalOptions, *, must_ask: bool) -> None:
        self._project_id, self._must_ask = options.project_id, must_ask
        self._can_ask = must_ask and is_at_a_terminal()
        self._shows = must_ask or not options.as_json
        self._screen = sys.stderr if options.as_json else None
        self._asked: set[str] = set()

    def consider_scripts(self, scripts: ScriptsOffer) -> bool:
        if not self._can_ask:
            return True
        count = counted(len(scripts.names), "script file")
        if scripts.copies:
            question = f"Copy the panel's {count} to {scripts.folder}? None there is replaced."
            return agrees(printable(question))
        return agrees(printable(f"The backup has {count}. Unpack them into {scripts.folder}?"))

    def consider(self, summary: Summary) -> Choices:
        if self._shows:
            print_summary(summary, self._project_id, self._screen)
        if self._also_wants(summary.awaiting_mapping, "from subscriptions"):
            return replace(summary.choices, map_subscriptions=True)
        if self._also_wants(summary.awaiting_ql, "of `ql`, which may fetch new code"):
            return replace(summary.choices, take_ql=True)
        if self._also_wants(summary.awaiting_shell, "that will run under a shell"):
            return replace(summary.choices, accept_shell=True)
        return summary.choices

    def consider_edits(self, edits: Edits, given: Consent) -> Consent:
        if self._shows:
            print_edits(edits, given, self._screen)
        return ask_about_edits(edits, given) if self._can_ask else given

    def consider_panel_config(self, panel_config: PanelConfig, *, take_hooks: bool) -> bool:
        if self._shows:
            print_panel_config(panel_config, self._screen)
        if take_hooks or not panel_config.hooks_with_code:
            return take_hooks
        if self._can_ask:
            return agrees("Also run these with every task? Say yes only if they are your own.")
        if self._shows:
            say("They stay behind, and will not run, without --all.", self._screen)
        return False

    def consider_code_settings(self, panel_config: PanelConfig, *, take: bool) -> bool:
        settings = panel_config.code_settings
        if settings and self._shows:
            say("Settings that decide where code comes from:", self._screen)
            print_table((("", name, each.shown) for name, each in settings.items()), self._screen)
        if take or not settings:
            return take
        if self._can_ask:
            return agrees("Also fetch code through these? Say yes only if you set them.")
        if self._shows:
            say("They stay behind without --all.", self._screen)
        return False

    def consider_retention(self, retention: str | None) -> bool:
        if retention and self._can_ask:
            return agrees(
                f"The panel keeps logs for {retention}. Delete older runs and logs here too?"
            )
        if retention and self._shows:
            (line,) = retention_left_behind(retention).values()
            say(f"Stays behind: {line}", self._screen)
        return False

    def consider_language(self, offer: LanguageOffer) -> LanguageOffer:
        if offer.is_worth_asking and self._can_ask:
            return LanguageOffer(ask_language(offer.language or "en"))
        if offer.language and self._shows:
            say(f"Language of notifications: {offer.language}.", self._screen)
        return offer

    def consider_channel(self, channel: PanelChannel | None, *, take: bool) -> bool:
        if channel is None:
            return False
        if not take and self._can_ask:
            return agrees(f"Also tell of failures through the panel's {channel.kind} channel?")
        if self._shows:
            taken = f"Failures will be told through the panel's {channel.kind} channel."
            say(taken if take else channel.left_behind, self._screen)
        return take

    def consider_apps(self, apps: Sequence[PanelApp], *, take: bool) -> bool:
        if apps and self._shows:
            say("API apps:", self._screen)
            print_table((("", app.name, app.scopes) for app in apps), self._screen)
        if take or not apps:
            return take
        if self._can_ask:
            return agrees("Also let these call the API? Say yes only if you know them.")
        if self._shows:
            say("They stay behind without --all.", self._screen)
        return False

    def consider_pulling(self, pulling: Pulling, *, take: bool) -> bool:
        if take or not pulling.names:
            return take
        if self._can_ask:
            return agrees(
                f"Also pull {', '.join(pulling.names)}? Tasks then run what is pushed there."
            )
        return False

    def approve(self, offer: Offer) -> None:
        summary, env_rows = offer.tasks.summary, offer.envs.rows
        if env_rows and self._shows:
            say(envs_line(env_rows), self._screen)
        if offer.dotenv and self._shows:
            names = ", ".join(str(line.name) for line in offer.dotenv)
            say(f"From the panel's .env, as Envs: {names}.", self._screen)
        if offer.envs.displaced and self._shows:
            names = ", ".join(offer.envs.displaced.names)
            say(f"The panel's values replace those that were set here of: {names}.", self._screen)
        coming = {
            "task": summary.tasks,
            "subscription": summary.subscriptions,
            "Env row": len(env_rows) + len(offer.dotenv),
            "change": offer.edits.to_take(offer.edits_consent),
            "setting": len(offer.panel_config.settings)
            + (len(offer.panel_config.code_settings) if offer.take_code_settings else 0)
            + offer.take_retention
            + bool(offer.language.language),
            "library": len(offer.panel_config.libraries),
            "hook": len(offer.panel_config.hooks_with_code) if offer.take_hooks else 0,
            "app": len(offer.apps) if offer.take_apps else 0,
            "channel": int(offer.take_channel),
            "subscription to pull": len(offer.pulling.names) if offer.take_pulling else 0,
        }
        if listed := ", ".join(counted(count, noun) for noun, count in coming.items() if count):
            require_agreement(f"Adopt {listed}?", yes=not self._must_ask)

    def _also_wants(self, rows: int, which: str) -> bool:
        if not (self._must_ask and rows) or which in self._asked:
            return False
        self._asked.add(which)
        return agrees(f"Also adopt the {counted(rows, 'row')} {which}?")


def _record(outcome: AdoptionOutcome, dry_run: bool) -> Record:
    record = {
        **summary_record(outcome.summary),
        **outcome.tasks._asdict(),
        "dry_run": dry_run,
        "envs": outcome.envs._asdict() if outcome.envs else None,
        "envs_differing": outcome.envs_differing,
        "edits": edits_record(outcome.edits, outcome.followed),
        **outcome.brought,
        "channel": outcome.channel,
        "apps": outcome.apps,
        "dotenv": outcome.dotenv,
        "pulling": outcome.pulling,
        "scripts_unpacked": outcome.scripts_unpacked,
    }
    if outcome.tasks.status == "existing":  # rows adopted earlier then count as tasks, not skips
        record["skipped_by_reason"] = {
            reason: count
            for reason, count in outcome.summary.skipped.counts.items()
            if reason not in (ALREADY_ADOPTED, CHANGED)
        }
    return record


def _lines(outcome: AdoptionOutcome, dry_run: bool, fail_on: str | None) -> Iterator[str]:
    published = publication_line(outcome.tasks)
    yield f"Dry run, rolled back. A real one would say:  {published}" if dry_run else published
    if files := outcome.scripts_unpacked:
        yield f"created: {counted(files, 'script file')}, in {outcome.summary.choices.scripts}."
    yield from edits_lines(outcome.followed, dry_run=dry_run)
    if outcome.envs:
        yield f"created: {counted(outcome.envs.rows, 'Env row')}, encrypted."
        if outcome.envs.plan_id:
            yield "`cronledger env complete` makes that final; `env rollback` undoes it."
    if outcome.dotenv and not dry_run:
        yield f"created: {counted(len(outcome.dotenv), 'Env row')}, from the panel's .env."
    if outcome.envs_displaced:
        yield f"`env restore {outcome.envs_displaced.version}` brings back the values set here."
    if not dry_run:
        yield from brought_lines(outcome.brought)
    if outcome.apps and not dry_run:
        yield f"created: {counted(len(outcome.apps), 'app')}. `serve --listen` serves the API."
    if outcome.pulling:
        yield f"created: pulling, for {counted(len(outcome.pulling), 'subscription')}, by `serve`."
    if outcome.channel:
        yield f"created: the channel {outcome.channel}. Try it with `cronledger notify test`."
    if differing := len(outcome.envs_differing):
        yield f"{counted(differing, 'variable')} not as in the panel."
        yield "If the panel's values are the newer, `env sync` takes them."
    yield from fail_on_lines(fail_on)
    yield "Stop the panel before `cronledger serve`: with both schedulers, tasks run twice."
    yield "Then `cronledger retire` takes the panel's plain-text secrets off the disk."
