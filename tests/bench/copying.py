"""`db copy` of a large SQLite store, beside adopting the same panel into PostgreSQL."""

from tests.bench.adoption import LARGE, panel_of
from tests.bench.measure import measure, typical
from tests.bench.targets import SqliteTargets


def bars(new_round, rounds, scratch):
    adopting, copying = [], []
    for _ in range(rounds):
        with new_round() as targets:
            if targets.engine == "SQLite":
                return
            adopt = ("adopt", panel_of(scratch, LARGE, 1), "--yes", "--accept-shell")
            source = SqliteTargets(targets.folder).store("source")
            measure(*source, *adopt)
            adopting.append(measure(*targets.store("adopted"), *adopt))
            copying.append(measure(*source, "db", "copy", targets.store("copied")[-1]))
    adopted, copied = typical(adopting), typical(copying)
    print(f"\n{LARGE:,} tasks: db copy {copied.seconds:.1f} s, adopt {adopted.seconds:.1f} s")
    yield "db copy / adopt into PostgreSQL", copied.seconds / adopted.seconds, 1
    yield "MiB of db copy", copied.peak_mib, 64
