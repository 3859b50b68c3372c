"""A SOURCE argument, and the options that say how to review it."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path

import click

from cronledger.adoption.review.summary import Choices
from cronledger.cli.common.options import map_subscriptions_option, timezone_option
from cronledger.panel.reader import checked_source
from cronledger.panel.source import PanelLocation


def locate(path: Path) -> PanelLocation:
    """Checks a source. An archive stays unpacked until the command ends."""
    return click.get_current_context().with_resource(checked_source(path))


def review_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options of a review, and passes them as one argument, `choices`."""

    @click.option("--accept-shell", is_flag=True, help="Also take the rows that need a shell.")
    @map_subscriptions_option
    @timezone_option
    @wraps(command)
    def gathered(
        timezone: str, accept_shell: bool, map_subscriptions: bool, **others: object
    ) -> None:
        command(choices=Choices(timezone, accept_shell, map_subscriptions), **others)

    return gathered
