"""From a SOURCE argument to a panel that can be read."""

from pathlib import Path

import click

from cronledger.legacy.panel import open_panel
from cronledger.legacy.source import Source, located
from cronledger.model.environment import EnvRow


def locate(path: Path) -> Source:
    """Checked before anything else is done. An archive stays unpacked until the command ends."""
    source = click.get_current_context().with_resource(located(path))
    with open_panel(source) as panel:
        panel.check_pages()
    return source


def envs_of(path: Path) -> list[EnvRow]:
    with open_panel(locate(path)) as panel:
        return panel.envs()
