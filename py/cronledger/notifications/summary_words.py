"""A daily summary's counts and names, as the parts of its text."""

from collections.abc import Mapping
from typing import Any

from cronledger.model.text import printable
from cronledger.model.units.instants import local_time
from cronledger.model.units.timezones import timezone_or_utc
from cronledger.notifications.parts import names_in_words, parts_in

_SAID_EVEN_IF_NONE = ("succeeded", "failed", "missed")


def summary_words(facts: Mapping[str, Any], language: str) -> dict[str, str]:
    outcomes, zone = facts["outcomes"], timezone_or_utc(facts["timezone"])
    counts = (
        text.format(runs=outcomes.get(outcome, {}).get("runs", 0))
        for outcome, text in parts_in(language, "counts").items()
        if outcome in outcomes or outcome in _SAID_EVEN_IF_NONE
    )
    lines = (
        "\n" + text.format(names=_names(outcomes[outcome], language))
        for outcome, text in parts_in(language, "named").items()
        if outcome in outcomes
    )
    return {
        "counts": parts_in(language, "common")["comma"].join(counts),
        "named_tasks": "".join(lines),
        "since": local_time(facts["since_ms"], zone, seconds=False),
        "until": local_time(facts["until_ms"], zone, seconds=False),
    }


def _names(outcome: Mapping[str, Any], language: str) -> str:
    several_times = parts_in(language, "common")["several_times"]
    names = [
        printable(several_times.format(name=name, runs=runs) if runs > 1 else name)
        for name, runs in sorted(outcome["named"], key=lambda each: (-each[1], each[0]))
    ]
    return names_in_words(names, outcome["tasks"], language)
