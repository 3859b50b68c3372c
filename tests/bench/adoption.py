"""What adoption costs, beside the floor."""

import sys
from pathlib import Path
from statistics import mean

from tests.bench.measure import MIB, TIMED, measure, typical

FLOOR = (sys.executable, Path(__file__).with_name("floor.py"))
SMALL, MEDIUM, LARGE = 1_000, 10_000, 100_000
ADOPT = ("adopt", "--yes", "--accept-shell")
HEADING = """
| tasks | job | seconds | × floor | in transaction | peak MiB | MiB written | store MiB |
| --- | --- | --- | --- | --- | --- | --- | --- |"""


def panel_of(scratch, tasks, schedules):
    panel = scratch / f"panel-{tasks}-{schedules}.sqlite"
    if not panel.exists():
        measure(sys.executable, "-m", "tests.bench.large_panel", panel, tasks, schedules)
    return panel


def stepwise_jobs(targets, store, panel):
    """Each job with its command, which must have been run before the next is asked for."""
    sheet, decision = targets.folder / "sheet", targets.folder / "decision"
    measure(*store, "init")
    measure(*store, "review", panel, "-o", sheet, "--accept-shell")
    measure(*store, "sign", sheet, panel, "-o", decision)
    yield "publish", (*store, "publish", decision, panel)

    sheet, decision = targets.folder / "env sheet", targets.folder / "env decision"
    measure(*store, "env", "review", panel, "-o", sheet)
    measure(*store, "env", "sign", sheet, panel, "-o", decision)
    measure(*store, "env", "plan", decision, panel)
    yield "env apply", (*store, "env", "apply")


def jobs(targets, panel):
    """Each job's cost on one panel, into a new store.

    The floor is so short that one run would sample a machine's mood, so it runs around each job.
    """
    floors, costs = [], {}

    def take_floor():
        place = f"floor{len(floors)}"
        floors.append(targets.cost(place, *FLOOR, panel, targets.empty(place)))

    def run(job, place, *command):
        take_floor()
        costs[job] = targets.cost(place, *command)

    for job, command in stepwise_jobs(targets, targets.store("stepwise", TIMED), panel):
        run(job, "stepwise", *command)

    # Skipping the one variable leaves the tasks alone, with nothing to plan or apply.
    adopt = (*ADOPT, panel)
    tasks_alone = (*targets.store("tasks", TIMED), *adopt, "--skip-env", "JD_COOKIE")
    run("adopt, no Envs", "tasks", *tasks_alone)
    run("adopt", "whole", *targets.store("whole", TIMED), *adopt)
    take_floor()
    return {"floor": typical(floors, mean)} | costs | targets.peers(panel)


def measure_panel(new_round, rounds, scratch, tasks, schedules):
    results = []
    for _ in range(rounds):
        with new_round() as targets:
            results.append(jobs(targets, panel_of(scratch, tasks, schedules)))
    costs = {job: typical([each[job] for each in results]) for job in results[0]}
    label = f"{tasks:,}" + f" × {schedules}" * (schedules > 1)
    for job, (seconds, peak_mib, written, writing, size, _) in costs.items():
        held = f"{writing:.2f}" if writing else ""
        times = f"{seconds:.2f} | {seconds / costs['floor'].seconds:.1f} | {held}"
        sizes = f"{peak_mib:.0f} | {written / MIB:.1f} | {size / MIB:.1f}"
        print(f"| {label} | {job} | {times} | {sizes} |", flush=True)
        label = ""
    return costs


def bars(new_round, rounds, scratch):
    """Each figure, with the most that it may be."""
    with new_round() as targets:
        print(f"\n{targets.engine}\n{HEADING}")
    sizes = [(SMALL, 1), (MEDIUM, 1), (LARGE, 1), (MEDIUM, 5), (LARGE, 5)]
    costs = {size: measure_panel(new_round, rounds, scratch, *size) for size in sizes}
    for schedules in (1, 5):
        print(f"\n{LARGE:,} tasks × {schedules}")
        medium, large = costs[MEDIUM, schedules], costs[LARGE, schedules]
        for job in ("publish", "env apply", "adopt"):
            peak = large[job].peak_mib
            yield f"{job} peak MiB", peak, targets.most_mib
            yield f"{job} peak MiB above {MEDIUM:,} tasks", peak - medium[job].peak_mib, 5
        if targets.engine == "SQLite":
            publish = large["publish"]
            yield "publish bytes written / growth", publish.written / publish.growth, 1.5
