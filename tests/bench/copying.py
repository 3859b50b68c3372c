"""`db copy` of a large SQLite store, beside adopting the same panel into PostgreSQL."""

from tests.bench.adoption import ADOPT, panel_of, require_tasks
from tests.bench.measure import measure
from tests.bench.targets import SqliteTargets

TASKS = 30_000


def bars(new_round, _rounds, scratch):
    """One round is enough, since the margin is wide."""
    with new_round() as targets:
        adopt = (*ADOPT, panel_of(scratch, TASKS))
        source = SqliteTargets(targets.folder).store("source")
        measure(*source, *adopt)
        adopted = measure(*targets.store("adopted"), *adopt)
        copied = measure(*source, "db", "copy", targets.store("copied")[-1])
        require_tasks(targets, "copied", TASKS)
    print(f"\n{TASKS:,} tasks: db copy {copied.seconds:.1f} s, adopt {adopted.seconds:.1f} s")
    yield "db copy / adopt into PostgreSQL", copied.seconds / adopted.seconds, 1
    yield "MiB of db copy", copied.peak_mib, 64
