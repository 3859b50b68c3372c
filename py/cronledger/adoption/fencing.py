"""Holding a panel still while using the store, whose waits would be the panel's too."""

from collections.abc import Iterator
from contextlib import contextmanager

from cronledger.model.progress import Progress
from cronledger.panel.reader import Panel, open_panel
from cronledger.panel.source import PanelLocation
from cronledger.store.base import Store


@contextmanager
def fenced(store: Store, source: PanelLocation, progress: Progress) -> Iterator[Panel]:
    with store.waiting_briefly(), open_panel(source, progress) as panel:
        yield panel


@contextmanager
def fenced_for_batch(store: Store, source: PanelLocation, progress: Progress) -> Iterator[Panel]:
    """The queue behind other batches comes first, while the panel is still free."""
    with store.taking_turn(), fenced(store, source, progress) as panel:
        yield panel
