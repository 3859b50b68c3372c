"""What adoption costs, beside the floor."""

import sys
from pathlib import Path

from tests.bench.measure import MIB, measure, typical

FLOOR = (sys.executable, Path(__file__).with_name("floor.py"))
SMALL, LARGE = 10_000, 100_000


def jobs(targets, panel):
    """Each job's cost on one panel, into a new store, and how much `publish` made it grow."""
    sheet, decision = targets.folder / "sheet", targets.folder / "decision"
    costs = {"floor": measure(*FLOOR, panel, targets.empty("floor")), **targets.peers(panel)}

    stepwise = targets.store("stepwise")
    measure(*stepwise, "init")
    measure(*stepwise, "review", panel, "-o", sheet, "--accept-shell")
    measure(*stepwise, "sign", sheet, panel, "-o", decision)
    size_before = targets.size("stepwise")
    costs["publish"] = measure(*stepwise, "publish", decision, panel)
    growth = targets.size("stepwise") - size_before

    env_sheet, env_decision = targets.folder / "env sheet", targets.folder / "env decision"
    measure(*stepwise, "env", "review", panel, "-o", env_sheet)
    measure(*stepwise, "env", "sign", env_sheet, panel, "-o", env_decision)
    costs["env plan"] = measure(*stepwise, "env", "plan", env_decision, panel)
    costs["env apply"] = measure(*stepwise, "env", "apply")

    # Skipping the one variable leaves the tasks alone, with nothing to plan or apply.
    adopt = ("adopt", panel, "--yes", "--accept-shell")
    costs["no Envs"] = measure(*targets.store("tasks"), *adopt, "--skip-env", "JD_COOKIE")
    costs["adopt"] = measure(*targets.store("whole"), *adopt)
    return costs, growth


def measure_panel(new_round, rounds, scratch, tasks, schedules):
    panel = scratch / f"panel-{tasks}-{schedules}.sqlite"
    if not panel.exists():
        measure(sys.executable, "-m", "tests.bench.large_panel", panel, tasks, schedules)
    results = []
    for _ in range(rounds):
        with new_round() as targets:
            results.append(jobs(targets, panel))
    costs = {job: typical(each[job] for each, _ in results) for job in results[0][0]}
    growth = results[0][1]
    print(f"\n{targets.engine}, {tasks:,} tasks x {schedules}; publish adds {growth / MIB:.0f} MiB")
    for job, cost in costs.items():
        ratio = cost.seconds / costs["floor"].seconds
        print(
            f"  {job:9} {cost.seconds:6.2f} s  {ratio:4.1f} x floor  {cost.peak_mib:5.1f} MiB peak"
            f"  {cost.written / MIB:6.1f} MiB written"
        )
    return costs, growth, targets


def bars(new_round, rounds, scratch):
    """Each figure, with the most that it may be."""
    for schedules in (1, 5):
        small, _, _ = measure_panel(new_round, rounds, scratch, SMALL, schedules)
        large, growth, targets = measure_panel(new_round, rounds, scratch, LARGE, schedules)
        yield "publish time / floor", large["publish"].seconds / large["floor"].seconds, 4
        yield "env apply time / publish", large["env apply"].seconds / large["publish"].seconds, 1
        yield "adopt time / floor", large["adopt"].seconds / large["floor"].seconds, 9
        for job in ("publish", "env apply", "adopt"):
            peak = large[job].peak_mib
            yield f"{job} peak MiB", peak, targets.most_mib
            yield f"{job} peak MiB above {SMALL:,} tasks", peak - small[job].peak_mib, 5
        if targets.engine == "SQLite":
            yield "the same with no Envs", large["no Envs"].seconds / large["floor"].seconds, 6
            yield "publish bytes written / growth", large["publish"].written / growth, 1.5
