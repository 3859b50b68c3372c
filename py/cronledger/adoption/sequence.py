"""`adopt`, from start to end: check the panel, look at it, ask the owner, and write.

The panel is let go in between, so that its writers wait neither for a new store nor for an answer.
To adopt something more, find it in `_look`, keep it in `Offer`, and write it in `_write`.
"""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from cronledger.adoption.apps import bring_apps, find_apps, let_scripts_at_tasks
from cronledger.adoption.channel import bring_channel, find_channel
from cronledger.adoption.destination import Destination, OpenDestination, set_up
from cronledger.adoption.dotenv import bring_dotenv, find_dotenv
from cronledger.adoption.envs.adopt import Displaced, EnvOffer, check_envs, migrate_envs, offer_envs
from cronledger.adoption.envs.plan import Planned
from cronledger.adoption.fencing import fenced, fenced_for_batch
from cronledger.adoption.language import LanguageOffer, find_language
from cronledger.adoption.panel_config import Brought, PanelConfig, bring, find_panel_config
from cronledger.adoption.pulled_places import shut_in_pulled_places
from cronledger.adoption.review.summary import Choices, Summary
from cronledger.adoption.scripts import ScriptsOffer, bring_scripts, find_scripts
from cronledger.adoption.subscriptions import (
    Pulling,
    bring_pulling,
    bring_ql_lines,
    find_pulling,
    tell_of_own_subscriptions,
)
from cronledger.adoption.tasks.adopt import Proposal, propose
from cronledger.adoption.tasks.follow import Consent, Edits, Followed, review_edits, take_edits
from cronledger.adoption.tasks.publish import Publication
from cronledger.keys.home import Home
from cronledger.model.notices import give_notice
from cronledger.model.progress import Progress
from cronledger.model.shell.config_file import Line
from cronledger.notifications.send.panel_setting import PanelChannel
from cronledger.panel.apps import PanelApp
from cronledger.panel.left_behind import (
    apps_left_behind,
    code_settings_left_behind,
    hooks_left_behind,
    retention_left_behind,
)
from cronledger.panel.reader import Panel, open_panel
from cronledger.panel.source import PanelLocation, located
from cronledger.settings.values import project_zone
from cronledger.store.location import exists
from cronledger.store.policy import Actor
from cronledger.upkeep.plain_copies import remember_panel


@dataclass(frozen=True)
class Request:
    source: Path
    choices: Choices
    skipped_envs: Collection[str] = ()
    profile: str | None = None
    language: str | None = None
    dry_run: bool = False
    take_edits: bool = False
    take_hooks: bool = False
    take_code_settings: bool = False
    take_channel: bool = False
    take_api: bool = False  # the apps, and the scripts' access to tasks
    take_pulling: bool = False


@dataclass(frozen=True)
class Offer:
    """What the owner is asked to agree to."""

    tasks: Proposal
    envs: EnvOffer
    edits: Edits
    edits_consent: Consent
    panel_config: PanelConfig
    take_hooks: bool
    language: LanguageOffer
    take_code_settings: bool = False
    take_retention: bool = False
    channel: PanelChannel | None = None
    take_channel: bool = False
    apps: Sequence[PanelApp] = ()
    take_apps: bool = False
    dotenv: list[Line] = field(default_factory=list, repr=False)
    pulling: Pulling = field(default_factory=Pulling)
    take_pulling: bool = False


@dataclass(frozen=True)
class AdoptionOutcome:
    actor: Actor
    summary: Summary
    tasks: Publication
    envs: Planned | None  # none unless they were migrated this time
    envs_differing: list[str]
    edits: Edits
    followed: Followed
    brought: Brought
    envs_displaced: Displaced | None
    channel: str | None = None  # its name here, if it was brought this time
    apps: Sequence[str] = ()
    dotenv: Sequence[str] = ()  # the variables that came from the panel's .env
    pulling: Sequence[int] = ()  # the subscriptions that are pulled from now on
    scripts_unpacked: int = 0


class Owner(Protocol):
    """Whoever answers the questions."""

    def consider_scripts(self, scripts: ScriptsOffer) -> bool:
        """Whether to unpack a backup's scripts, or to copy the panel's to the Project's own."""

    def consider(self, summary: Summary) -> Choices:
        """Other choices than the summary's ask for a new review."""

    def consider_edits(self, edits: Edits, given: Consent) -> Consent:
        """Which of the panel's edits to take. `given` is what the request says."""

    def consider_panel_config(self, panel_config: PanelConfig, *, take_hooks: bool) -> bool:
        """Whether to take the hooks."""

    def consider_code_settings(self, panel_config: PanelConfig, *, take: bool) -> bool:
        """Whether to take the mirrors, the proxies and the SSH key."""

    def consider_retention(self, retention: str | None) -> bool:
        """Whether to take a retention that would delete runs which the Project has."""

    def consider_language(self, offer: LanguageOffer) -> LanguageOffer:
        """In which language to send notifications."""

    def consider_channel(self, channel: PanelChannel | None, *, take: bool) -> bool:
        """Whether to send notifications where the panel sends its own."""

    def consider_apps(self, apps: Sequence[PanelApp], *, take: bool) -> bool:
        """Whether the panel's clients may go on calling."""

    def consider_pulling(self, pulling: Pulling, *, take: bool) -> bool:
        """Whether the subscriptions may fetch new code."""

    def approve(self, offer: Offer) -> None:
        """Raises a refusal to stop with nothing adopted."""


def adopt_panel(
    request: Request, destination: Destination, owner: Owner, progress: Progress, kept: ExitStack
) -> AdoptionOutcome:
    """The store stays open in `kept`, for what the caller does next as the outcome's actor."""
    with ExitStack() as until_done:
        source = until_done.enter_context(located(request.source))
        _check(source, request, destination)
        place = kept.enter_context(set_up(destination, dry_run=request.dry_run))
        choices, scripts = _with_scripts(request.choices, source, place, destination.home, owner)
        request = replace(request, choices=choices)

        while True:
            with fenced(place.actor.store, source, progress) as panel:
                offer = _look(panel, place, request, until_done)
            choices = owner.consider(offer.tasks.summary)
            if choices == request.choices:
                break
            request = replace(request, choices=choices)
        offer = replace(
            offer,
            edits_consent=owner.consider_edits(offer.edits, offer.edits_consent),
            take_hooks=owner.consider_panel_config(offer.panel_config, take_hooks=offer.take_hooks),
            take_code_settings=owner.consider_code_settings(
                offer.panel_config, take=request.take_code_settings
            ),
            take_retention=owner.consider_retention(offer.panel_config.costly_retention),
            language=owner.consider_language(offer.language),
            take_channel=owner.consider_channel(offer.channel, take=request.take_channel),
            take_apps=owner.consider_apps(offer.apps, take=request.take_api),
            take_pulling=owner.consider_pulling(offer.pulling, take=request.take_pulling),
        )
        owner.approve(offer)

        unpacked = bring_scripts(source, scripts) if scripts and not request.dry_run else 0
        with fenced_for_batch(place.actor.store, source, progress) as panel:
            return replace(_write(panel, place, request, offer), scripts_unpacked=unpacked)


def _with_scripts(
    choices: Choices, source: PanelLocation, place: OpenDestination, home: Home, owner: Owner
) -> tuple[Choices, ScriptsOffer | None]:
    """The choices with their scripts folder, and the files that the owner wants brought."""
    project_id = place.actor.project_id
    batches = place.actor.store.rows("ledger", project_id=project_id)
    adopted_at_ms = max((batch["created_at_ms"] for batch in batches), default=0)
    folder, offer = find_scripts(source, choices.scripts, home, project_id, adopted_at_ms)
    if offer and owner.consider_scripts(offer):
        return replace(choices, scripts=offer.folder, coming_scripts=offer.names), offer
    return replace(choices, scripts=folder), None


def _check(source: PanelLocation, request: Request, destination: Destination) -> None:
    """What is wrong with the panel is refused before a home or a store is made."""
    with open_panel(source) as panel:
        panel.check_pages()
        panel.timezone(request.choices.timezone)
        if not exists(destination.location):
            check_envs(panel.envs(), request.skipped_envs, None)


def _look(panel: Panel, place: OpenDestination, request: Request, until_done: ExitStack) -> Offer:
    """Writes nothing, and refuses now whatever would stop `_write` halfway."""
    tasks = until_done.enter_context(propose(panel, place.actor, place.home, request.choices))
    envs = offer_envs(
        place.actor,
        place.secret_store,
        panel.envs(),
        request.skipped_envs,
        new_tasks=tasks.summary.tasks,
    )
    consent = Consent(edits=request.take_edits, shell=request.choices.accept_shell)
    edits = review_edits(panel, place.actor)
    panel_config = find_panel_config(panel, place.actor, place.secret_store, tasks.summary)
    channel = find_channel(panel, place.actor, place.secret_store, tasks.summary)
    apps = find_apps(panel, place.actor, tasks.summary)
    pulling = find_pulling(panel, place.actor, tasks.summary, consents=request.take_pulling)
    return Offer(
        tasks=tasks,
        envs=envs,
        edits=edits,
        edits_consent=consent,
        panel_config=panel_config,
        take_hooks=request.take_hooks,
        language=find_language(panel, place.actor, tasks.summary, request.language),
        channel=channel,
        apps=apps,
        dotenv=find_dotenv(panel, place.actor, place.secret_store, tasks.summary),
        pulling=pulling,
    )


def _write(panel: Panel, place: OpenDestination, request: Request, offer: Offer) -> AdoptionOutcome:
    """Each step is whole or absent, and finds by itself what an earlier attempt has done."""
    actor, profile, summary = place.actor, request.profile, offer.tasks.summary
    if not request.dry_run:  # first, so that a rollback of the panel's Envs needs no --yes
        bring_dotenv(actor, place.secret_store, offer.dotenv)
    followed = take_edits(panel, actor, offer.edits, offer.edits_consent, summary.timezone)
    published = offer.tasks.publish(
        panel, place.home, profile=profile, keep_decision=not request.dry_run
    )
    planned = None
    if not request.dry_run:  # these write files, which no rollback would take back
        remember_panel(place.home, actor.project_id, panel.fence.path)
        if request.choices.scripts:
            place.home.remember_scripts(actor.project_id, request.choices.scripts)
        if offer.envs.rows:
            planned = migrate_envs(
                panel, actor, place.secret_store, offer.envs.skipped, profile=profile
            )
    if offer.language.language:
        offer.panel_config.settings["language"] = offer.language.language
    if (retention := offer.panel_config.costly_retention) and offer.take_retention:
        offer.panel_config.settings["log-retention"] = retention
    elif retention:
        summary.left_behind |= retention_left_behind(retention)
    brought = bring(
        actor,
        place.secret_store,
        offer.panel_config,
        summary,
        with_hooks=offer.take_hooks and not request.dry_run,
        with_code_settings=offer.take_code_settings and not request.dry_run,
    )
    if not offer.take_code_settings:
        summary.left_behind |= code_settings_left_behind(list(offer.panel_config.code_settings))
    if not offer.take_hooks and (left := offer.panel_config.hooks_with_code):
        summary.left_behind |= hooks_left_behind(list(left), offer.panel_config.folder)
    if summary.earlier_timezone is None and (zone := project_zone(actor).key) != summary.timezone:
        give_notice(
            f"warning: the panel's schedules keep its zone, but tasks' clocks and new schedules are"
            f" in {zone}. To change that: `cronledger setting set timezone {summary.timezone}`."
        )
    channel = None
    if offer.channel and not offer.take_channel:
        summary.left_behind["notification"] = offer.channel.left_behind
    elif offer.channel and not request.dry_run:
        channel = bring_channel(actor, place.secret_store, offer.channel)
    apps = []
    if offer.take_apps:
        apps = bring_apps(actor, offer.apps, summary)
    else:
        summary.left_behind |= apps_left_behind(len(offer.apps))
    if request.take_api:
        brought["settings"] |= let_scripts_at_tasks(actor)
    pulling = []
    if not request.dry_run:
        pulling = bring_pulling(
            panel, actor, place.secret_store, offer.pulling, summary, consents=offer.take_pulling
        )
        if request.choices.take_ql:
            bring_ql_lines(panel, actor, place.secret_store, summary)
        shut_in_pulled_places(panel, actor, place.secret_store)
        if summary.subscriptions:
            tell_of_own_subscriptions(panel, actor)
    return AdoptionOutcome(
        actor=actor,
        summary=summary,
        tasks=published,
        envs=planned,
        envs_differing=offer.envs.differing,
        envs_displaced=offer.envs.displaced if planned else None,
        edits=offer.edits,
        followed=followed,
        brought=brought,
        channel=channel,
        apps=apps,
        dotenv=[str(line.name) for line in offer.dotenv],
        pulling=pulling,
    )
