"""What `adopt` says and asks of the panel's notification channel. Never its address."""

from typing import TextIO

from cronledger.cli.output import say
from cronledger.cli.prompt import agrees, is_at_a_terminal
from cronledger.notify.panel_setting import PanelChannel


def wants_channel(
    channel: PanelChannel | None, screen: TextIO | None, *, take: bool, shows: bool, ask: bool
) -> bool:
    if channel is None:
        return False
    if not take and ask and is_at_a_terminal():
        return agrees(f"Also tell of failures through the panel's {channel.kind} channel?")
    if shows:
        taken = f"Failures will be told through the panel's {channel.kind} channel."
        say(taken if take else channel.left_behind, screen)
    return take
