"""Every way to start from a release: its store or its backup, on each engine."""

from typing import NamedTuple

from tests.upgrade.fixtures import RELEASES, recording


class Case(NamedTuple):
    release: int
    engine: str
    source: str

    def __str__(self):
        return f"{self.release:04}-{self.engine}-{self.source}"


CASES = [
    Case(release, engine, source)
    for release in RELEASES
    for engine in ("sqlite", "postgres")
    for source, file in (("store", "store.sql"), ("backup", "cron.backup"))
    if (recording(engine, release) / file).exists()
]
