"""What a large adoption costs, beside the floor."""

import shutil
import sys
from pathlib import Path
from statistics import mean, median

from tests.bench.measure import MIB, TIMED, Goal, measure, typical

FLOOR = (sys.executable, Path(__file__).with_name("floor.py"))
MEDIUM, LARGE = 10_000, 100_000
ADOPT = ("adopt", "--yes", "--accept-shell")
HEADING = """
| tasks | job | seconds | × floor | in transaction | peak MiB | MiB written | store MiB |
| --- | --- | --- | --- | --- | --- | --- | --- |"""


def panel_of(scratch, tasks):
    panel = scratch / f"panel-{tasks}.sqlite"
    if not panel.exists():
        measure(sys.executable, "-m", "tests.bench.large_panel", panel, tasks, 1)
    return panel


def require_tasks(targets, name, count):
    with targets.reader(name) as db:
        assert db.execute("select count(*) from tasks").fetchone() == (count,)


def publications(targets, panel, rounds):
    """The cost of publishing one decision. SQLite's empty store is put back for each round."""
    store = targets.store("published", TIMED)
    sheet, decision, empty = (targets.folder / name for name in ("sheet", "decision", "empty"))
    measure(*store, "init")
    measure(*store, "review", panel, "-o", sheet, "--accept-shell")
    measure(*store, "sign", sheet, panel, "-o", decision)
    if rounds > 1:
        shutil.copy(store[-1], empty)
    for number in range(rounds):
        if number:
            shutil.copy(empty, store[-1])
        yield targets.cost("published", *store, "publish", decision, panel)


def jobs(targets, panel, tasks, rounds):
    """Each job's cost, and its multiple of the floor, which runs before and after each."""
    floors, costs, ratios = [], {}, {}

    def take_floor():
        place = f"floor{len(floors)}"
        floors.append(targets.cost(place, *FLOOR, panel, targets.empty(place)))

    def note(job, cost):
        take_floor()
        costs.setdefault(job, []).append(cost)
        ratios.setdefault(job, []).append(cost.seconds / typical(floors[-2:], mean).seconds)

    take_floor()
    for cost in publications(targets, panel, rounds):
        note("publish", cost)
    note("adopt", targets.cost("adopted", *targets.store("adopted", TIMED), *ADOPT, panel))
    for name in ("published", "adopted"):
        require_tasks(targets, name, tasks)
    for job, cost in targets.peers(panel).items():
        note(job, cost)
    measured = {job: (typical(costs[job]), median(ratios[job])) for job in costs}
    return {"floor": (typical(floors), 1)} | measured


def measure_panel(new_round, scratch, tasks, rounds=1):
    with new_round() as targets:
        measured = jobs(targets, panel_of(scratch, tasks), tasks, rounds)
    label = f"{tasks:,}"
    for job, ((seconds, peak_mib, written, writing, size, _), ratio) in measured.items():
        held = f"{writing:.2f}" if writing else ""
        sizes = f"{peak_mib:.0f} | {written / MIB:.1f} | {size / MIB:.1f}"
        print(f"| {label} | {job} | {seconds:.2f} | {ratio:.1f} | {held} | {sizes} |", flush=True)
        label = ""
    return measured


def bars(new_round, rounds, scratch):
    with new_round() as targets:
        print(f"\n{targets.engine}\n{HEADING}")
    is_sqlite = targets.engine == "SQLite"  # whose time alone has a bar, and so several rounds
    medium = measure_panel(new_round, scratch, MEDIUM)
    large = measure_panel(new_round, scratch, LARGE, rounds=2 * rounds + 1 if is_sqlite else 1)
    for job in ("publish", "adopt"):
        peak, smaller_peak = large[job][0].peak_mib, medium[job][0].peak_mib
        yield f"{job} of {LARGE:,} tasks, peak MiB", peak, targets.most_mib
        yield f"the same, above that of {MEDIUM:,} tasks", peak - smaller_peak, 5
    if is_sqlite:
        publish, ratio = large["publish"]
        # SQLite's work on the rows and the seal, with every guard, is three floors by itself.
        yield f"publish of {LARGE:,} tasks / the floor", ratio, Goal(4, limit=6)
        yield "its bytes written / the store's growth", publish.written / publish.growth, 1.5
