"""Where a subscription's clone and its pulls' logs are, in the home."""

from pathlib import Path

from cronledger.keys.home import Home
from cronledger.store.base import Row


def repository_path(home: Home, head: Row) -> Path:
    """Returns the clone's path. Its time tells it from that of the same id in another store."""
    name = "repos/{project_id}/{subscription_id}-{added_at_ms}"
    return home.path.absolute() / name.format_map(head)


def pull_log_path(home: Home, attempt: Row) -> Path:
    name = "logs/{project_id}/pulls/{subscription_id}/{attempt_id}-{started_at_ms}.log"
    return home.path / name.format_map(attempt)
