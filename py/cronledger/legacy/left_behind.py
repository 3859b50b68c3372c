"""What a panel has beside its tasks and Envs, and what its owner can do about each."""

import os
import shlex

from cronledger.legacy.panel import Panel
from cronledger.legacy.subscriptions import without_credentials

# By the panel's number for each kind of dependency.
_INSTALLERS = {0: ("npm", "npm install"), 1: ("pip", "pip install"), 2: ("system", "apk add")}


def _without_credentials(name: str) -> str:
    """A fragment pins a version, and git@ is no secret."""
    url, mark, fragment = name.rpartition("#") if "#" in name.rpartition("@")[2] else (name, "", "")
    is_plain = "://" not in name or "://git@" in name
    return name if is_plain else without_credentials(url) + mark + fragment


def left_behind(panel: Panel) -> dict[str, str]:
    """A line for each thing, by a key for programs."""
    lines = {}
    dependences = panel.optional("Dependences", "dependences")
    for kind, (key, installer) in _INSTALLERS.items():
        names = [_without_credentials(name) for of_kind, name in dependences if of_kind == kind]
        if names:
            # A name is the panel's text: it must be no option, and no second command.
            words = ["--", *names] if any(name.startswith("-") for name in names) else names
            lines[key] = f"Dependences. Run: {installer} {shlex.join(words)}"
    if panel.optional("Auths", "notification_setting"):
        lines["notification"] = "The panel's notification setting. cronledger sends no notices."
    if apps := panel.optional("Apps", "apps"):
        lines["apps"] = f"API apps ({len(apps)}). There is no panel API for them to call."
    subscriptions = panel.subscriptions()
    if subscriptions and not panel.maps_subscriptions:
        lines["subscriptions"] = (
            f"Subscriptions ({len(subscriptions)}), without --map-subscriptions."
        )
    elif subscriptions:
        lines["pulling"] = "Pulling. Subscriptions' scripts stay at the version on disk."
        for each in subscriptions:
            if each.left_behind:
                what = ", ".join(each.left_behind)
                lines[f"subscription:{each.id}"] = f"Of the subscription {each.name}: {what}."
    config = panel.fence.path.parent.parent / "config" / "config.sh"
    named = shlex.quote(str(config)) if os.path.isfile(config) else "FILE"
    lines["config"] = f"config/config.sh. For its notification keys: cronledger env import {named}"
    lines["hooks"] = "Any global hooks, config/task_before.* and task_after.sh. They will not run."
    return lines
