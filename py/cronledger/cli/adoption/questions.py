"""What `adopt` shows and asks before it writes."""

import sys
from collections.abc import Sequence
from dataclasses import replace

from cronledger.adoption.language import LanguageOffer
from cronledger.adoption.panel_config import PanelConfig
from cronledger.adoption.review.summary import Choices, Summary
from cronledger.adoption.scripts import ScriptsOffer
from cronledger.adoption.sequence import Offer
from cronledger.adoption.subscriptions import Pulling
from cronledger.adoption.tasks.follow import Consent, Edits
from cronledger.cli.adoption.edits import ask_about_edits, print_edits
from cronledger.cli.adoption.panel_config import print_panel_config
from cronledger.cli.adoption.summary import (
    envs_line,
    print_summary,
)
from cronledger.cli.common.global_options import GlobalOptions
from cronledger.cli.common.language import ask_language
from cronledger.cli.common.output import counted, say
from cronledger.cli.common.prompt import agrees, is_at_a_terminal, require_agreement
from cronledger.cli.common.table import print_table
from cronledger.model.text import printable
from cronledger.notifications.send.panel_setting import PanelChannel
from cronledger.panel.apps import PanelApp
from cronledger.panel.left_behind import retention_left_behind


class AtTheTerminal:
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
        question = "Also run these with every task? Say yes only if they are your own."
        return self._asks(question, "They stay behind, and will not run, without --all.")

    def consider_code_settings(self, panel_config: PanelConfig, *, take: bool) -> bool:
        settings = panel_config.code_settings
        if settings and self._shows:
            say("Settings that decide where code comes from:", self._screen)
            print_table((("", name, each.shown) for name, each in settings.items()), self._screen)
        if take or not settings:
            return take
        return self._asks("Also fetch code through these? Say yes only if you set them.")

    def consider_retention(self, retention: str | None) -> bool:
        if not retention:
            return False
        (line,) = retention_left_behind(retention).values()
        question = f"The panel keeps logs for {retention}. Delete older runs and logs here too?"
        return self._asks(question, f"Stays behind: {line}")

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
        return self._asks("Also let these call the API? Say yes only if you know them.")

    def consider_pulling(self, pulling: Pulling, *, take: bool) -> bool:
        if take or not pulling.names:
            return take
        question = f"Also pull {', '.join(pulling.names)}? Tasks then run what is pushed there."
        return self._can_ask and agrees(question)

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

    def _asks(self, question: str, otherwise: str = "They stay behind without --all.") -> bool:
        """Asks the question. If nobody can be asked, the answer is no, and `otherwise` is shown."""
        if self._can_ask:
            return agrees(question)
        if self._shows:
            say(otherwise, self._screen)
        return False

    def _also_wants(self, rows: int, which: str) -> bool:
        if not (self._must_ask and rows) or which in self._asked:
            return False
        self._asked.add(which)
        return agrees(f"Also adopt the {counted(rows, 'row')} {which}?")
