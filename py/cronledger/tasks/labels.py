"""A task's labels. Those with a prefix below have a meaning, and no plain edit drops them."""

import json
from collections.abc import Iterable
from contextlib import suppress

from cronledger.model.errors.refusal import Refusal

Labels = dict[str, str]

ARCHIVED_LABEL = "cronledger/archived"
NO_NOTIFY_LABEL = "cronledger/no-notify"  # the view task_channels reads it
SANDBOX_LABEL = "cronledger/sandbox"  # the view task_code reads all that begin so
# The views task_retries and task_links read these. The delay is in ms, and a task is its id.
RETRIES_LABEL, RETRY_DELAY_LABEL = "cronledger/retries", "cronledger/retry-delay"
FOLLOWS_LABEL = "cronledger/follows"
SEQUEL_LABELS = (RETRIES_LABEL, RETRY_DELAY_LABEL, FOLLOWS_LABEL)

FAIL_ON_LABEL = "cronledger/fail-on"  # the view task_patterns reads it
PINNED_LABEL = "qinglong.io/legacy-pinned"
# Triggers hold these two. While a task has no schedule, labels keep them for the one to come.
# A choice of `skip` stays a label, since a trigger says the same when nothing was chosen.
TIMEZONE_LABEL, MISFIRE_LABEL = "cronledger/timezone", "cronledger/misfire"
# How a client of the API wrote the task, so that it gets back what it sent.
BARE_COMMAND_LABEL, ORDER_LABEL = "cronledger/bare-command", "cronledger/label-order"
DEFAULT_MISFIRE = "default"  # no choice of the task's own, so the Project's setting holds

# The panel's line had words that its script never got, and the adopted line lacks them.
DROPPED_WORDS_LABEL = "cronledger/dropped-words"
_HIDDEN = (
    TIMEZONE_LABEL,
    MISFIRE_LABEL,
    BARE_COMMAND_LABEL,
    ORDER_LABEL,
    DROPPED_WORDS_LABEL,
    FAIL_ON_LABEL,
)
_OURS, _PANELS = "cronledger/", "qinglong.io/"


def relabelled(before: Labels, given: Iterable[str]) -> Labels:
    """Replaces the owner's own labels with those given, each KEY or KEY=VALUE."""
    labels = {key: value for key, value in before.items() if key.startswith((_OURS, _PANELS))}
    for label in filter(None, given):
        key, _, value = label.partition("=")
        if not key:
            raise Refusal("label_has_no_key")
        if key.startswith(_OURS):
            raise Refusal("label_is_reserved", label=key)
        labels[key] = value
    return labels


def visible(labels: Labels) -> Labels:
    return {key: labels[key] for key in labels if key not in _HIDDEN}


def listed_labels(labels: Labels) -> list[str]:
    """Returns the owner's own labels, as the panel's list of words."""
    words = sorted(_own_by_word(labels))
    with suppress(ValueError, TypeError):
        order = {word: place for place, word in enumerate(json.loads(labels.get(ORDER_LABEL, "")))}
        words.sort(key=lambda word: order.get(word, len(order)))
    return words


def with_listed_labels(before: Labels, given: Iterable[str]) -> Labels:
    own = _own_by_word(before)
    words = [word for word in dict.fromkeys(given) if word.strip()]
    labels = {key: before[key] for key in before if key not in (*own.values(), ORDER_LABEL)}
    for word in words:
        if word.startswith((_OURS, _PANELS)):
            raise Refusal("label_is_reserved", label=word)
        if word in own:
            labels[own[word]] = before[own[word]]
        else:
            labels[word] = ""
    if words != sorted(words):
        labels[ORDER_LABEL] = json.dumps(words, ensure_ascii=False)
    return labels


def _own_by_word(labels: Labels) -> dict[str, str]:
    own = (key for key in labels if not key.startswith((_OURS, _PANELS)))
    return {f"{key}={labels[key]}" if labels[key] else key: key for key in own}
