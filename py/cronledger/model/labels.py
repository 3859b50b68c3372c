"""A task's labels. Those with a prefix below have a meaning, and no plain edit drops them."""

from collections.abc import Iterable

from cronledger.model.refusal import Refusal

Labels = dict[str, str]

ARCHIVED_LABEL = "cronledger/archived"
NO_NOTIFY_LABEL = "cronledger/no-notify"  # the view task_channels reads it
PINNED_LABEL = "qinglong.io/legacy-pinned"
# Triggers hold these two. While a task has no schedule, labels keep them for the one to come.
TIMEZONE_LABEL, MISFIRE_LABEL = "cronledger/timezone", "cronledger/misfire"

_OURS, _PANELS = "cronledger/", "qinglong.io/"


def relabelled(before: Labels, given: Iterable[str]) -> Labels:
    """Each is KEY or KEY=VALUE, and together they replace the owner's own."""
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
    return {key: labels[key] for key in labels if key not in (TIMEZONE_LABEL, MISFIRE_LABEL)}
