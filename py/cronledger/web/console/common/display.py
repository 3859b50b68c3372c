"""Values as a page shows them. Whatever is returned as markup has been escaped."""

import re
from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Any

from flask import g
from markupsafe import Markup, escape

from cronledger.ledger.actors import who_did, who_is
from cronledger.model.pull_schedule import interval_of
from cronledger.model.terminal_text import as_last_shown
from cronledger.model.text import printable
from cronledger.notifications.causes import cause_in_words
from cronledger.web.console.common import words
from cronledger.web.console.common.language import _, _n, language, say_phrase

_HIDDEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_BROWSERS = {
    "MicroMessenger": "WeChat",
    "Edg": "Edge",
    "Firefox": "Firefox",
    "Chrome": "Chrome",
    "Safari": "Safari",
}
_SYSTEMS = ("Android", "iPhone", "iPad", "Windows", "Mac", "Linux")


def when(instant_ms: int | None, zone: tzinfo | None = None, *, seconds: bool = False) -> Markup:
    """Shows an instant in the Project's zone, with yesterday, today and tomorrow by name."""
    if instant_ms is None:
        return Markup("–")
    zone = zone or g.context.zone
    instant = datetime.fromtimestamp(instant_ms // 1000, zone)
    today = datetime.fromtimestamp(g.context.now_ms // 1000, zone).date()
    match (instant.date() - today).days:
        case -1:
            day = _("Yesterday")
        case 0:
            day = _("Today")
        case 1:
            day = _("Tomorrow")
        case _:
            day = instant.date().isoformat().removeprefix(f"{today.year}-")
    clock = instant.time().isoformat("seconds" if seconds else "minutes")
    return Markup(f'<time datetime="{instant.isoformat()}">{day} {clock}</time>')


def day(instant_ms: int) -> str:
    return datetime.fromtimestamp(instant_ms // 1000, g.context.zone).date().isoformat()


def duration(ms: int) -> str:
    seconds = max(ms, 0) // 1000
    if seconds < 10:
        return _("{seconds} s", seconds=f"{max(ms, 0) / 1000:.1f}")
    if seconds < 60:
        return _("{seconds} s", seconds=seconds)
    if seconds < 3600:
        return _("{minutes} min {seconds} s", minutes=seconds // 60, seconds=seconds % 60)
    return _("{hours} h {minutes} min", hours=seconds // 3600, minutes=seconds // 60 % 60)


def size(count: int) -> str:
    if count < 1024:
        return f"{count} B"
    return f"{count / 1024:.1f} KiB" if count < 1024**2 else f"{count / 1024**2:.1f} MiB"


def pull_schedule(text: str | None) -> str:
    match interval_of(text):
        case (1, "days"):
            return _("Every day")
        case (count, "days"):
            return _("Every {count} days", count=count)
        case (count, "hours"):
            return _n("Every hour", "Every {count} hours", count)
        case (count, "minutes"):
            return _n("Every minute", "Every {count} minutes", count)
    return text or _("No schedule")


def prose(text: str) -> Markup:
    """Escapes one of our messages, and turns its backticks into <code>."""
    if isinstance(text, Markup):
        return text
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(printable(text)))))


def code_text(text: str) -> str:
    """Spells out the characters that would hide or reorder a text."""
    return _HIDDEN.sub(lambda found: printable(found[0]), text.replace("\r\n", "\n"))


def log_text(text: str) -> str:
    return code_text(as_last_shown(text))


def reason(code: str) -> str:
    """Says in a sentence why a run or a pull ended as it did."""
    if code in words.REASONS:
        return _(words.REASONS[code])
    return cause_in_words(code, None, language())


def who(subject: str, act: Mapping[str, Any] | None = None) -> str:
    if subject == "cronledger/serve":
        return _("The scheduler")
    if subject.startswith("app/"):
        return _("The app {name}", name=subject.split("/", 2)[-1])
    shown = who_did(act, subject) if act else who_is(g.context.actor.store, subject)
    return shown if isinstance(shown, str) else say_phrase(shown)


def browser(user_agent: str) -> str:
    name = next((name for mark, name in _BROWSERS.items() if mark in user_agent), None)
    system = next((name for name in _SYSTEMS if name in user_agent), None)
    return " · ".join(filter(None, (name, system))) or user_agent[:40] or _("Unknown browser")
