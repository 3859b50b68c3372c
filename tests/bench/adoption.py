"""What adoption costs, beside the floor."""

import sys
from pathlib import Path
from statistics import mean

from tests.bench.measure import MIB, TIMED, measure, typical

FLOOR = (sys.executable, Path(__file__).with_name("floor.py"))
SMALL, MEDIUM, LARGE = 1_000, 10_000, 100_000
TYPICAL, TYPICAL_ROUNDS = 700, 11
HEADING = """
| tasks | job | seconds | × floor | in transaction | peak MiB | MiB written | store MiB |
| --- | --- | --- | --- | --- | --- | --- | --- |"""


def panel_of(scratch, tasks, schedules):
    panel = scratch / f"panel-{tasks}-{schedules}.sqlite"
    if not panel.exists():
        measure(sys.executable, "-m", "tests.bench.large_panel", panel, tasks, schedules)
    return panel


def jobs(targets, panel):
    """Each job's cost on one panel, into a new store.

    The floor is so short that one run would sample a machine's mood, so it runs around each job.
    """
    sheet, decision = targets.folder / "sheet", targets.folder / "decision"
    floors, costs = [], {}

    def take_floor():
        place = f"floor{len(floors)}"
        floors.append(targets.cost(place, *FLOOR, panel, targets.empty(place)))

    def run(job, place, *command):
        take_floor()
        costs[job] = targets.cost(place, *command)

    stepwise = targets.store("stepwise", TIMED)
    measure(*stepwise, "init")
    measure(*stepwise, "review", panel, "-o", sheet, "--accept-shell")
    measure(*stepwise, "sign", sheet, panel, "-o", decision)
    run("publish", "stepwise", *stepwise, "publish", decision, panel)

    env_sheet, env_decision = targets.folder / "env sheet", targets.folder / "env decision"
    measure(*stepwise, "env", "review", panel, "-o", env_sheet)
    measure(*stepwise, "env", "sign", env_sheet, panel, "-o", env_decision)
    measure(*stepwise, "env", "plan", env_decision, panel)
    run("env apply", "stepwise", *stepwise, "env", "apply")

    # Skipping the one variable leaves the tasks alone, with nothing to plan or apply.
    adopt = ("adopt", panel, "--yes", "--accept-shell")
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
        floor, publish = large["floor"], large["publish"]
        yield "publish time / floor", publish.seconds / floor.seconds, 4
        yield "env apply time / publish", large["env apply"].seconds / publish.seconds, 1
        yield "adopt time / floor", large["adopt"].seconds / floor.seconds, 9
        for job in ("publish", "env apply", "adopt"):
            peak = large[job].peak_mib
            yield f"{job} peak MiB", peak, targets.most_mib
            yield f"{job} peak MiB above {MEDIUM:,} tasks", peak - medium[job].peak_mib, 5
        if targets.engine == "SQLite":
            yield "the same with no Envs", large["adopt, no Envs"].seconds / floor.seconds, 6
            yield "publish bytes written / growth", publish.written / publish.growth, 1.5


def typical_panel_bars(new_round, _, scratch):
    """A panel as most owners have it, where starting up is most of the time."""
    panel, adopting, starting = panel_of(scratch, TYPICAL, 1), [], []
    for _ in range(TYPICAL_ROUNDS):
        with new_round() as targets:
            measure(*(store := targets.store("typical")), "init")
            adopting.append(measure(*store, "adopt", panel, "--yes", "--accept-shell"))
            starting += [measure(sys.executable, "-c", "pass") for _ in range(5)]
    seconds, start = typical(adopting).seconds, typical(starting).seconds
    print(f"\n{targets.engine}, adopt of {TYPICAL} tasks and their Envs on an initialised home")
    print(f"  {seconds:.3f} s, {seconds / start:.1f} × `python -c pass`, which took {start:.4f} s")
    if targets.engine == "SQLite":
        yield "adopt time / Python's start", seconds / start, 25
