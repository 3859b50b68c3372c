"""`make bench`: what adoption costs, as ratios to the floor in the same run.

Exits with 1 if a bar is missed. Each time is the median of several rounds.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from tests.bench.measure import MIB, measure, typical

CRONLEDGER = (sys.executable, "-m", "cronledger")
FLOOR = (sys.executable, Path(__file__).with_name("floor.py"))
SMALL, LARGE = 10_000, 100_000


def one_round(folder, panel):
    """The floor, `publish` and `adopt` on one panel, each into a new store."""
    home, sheet, decision = folder / "home", folder / "sheet", folder / "decision"
    costs = {"floor": measure(*FLOOR, panel, folder / "floor.sqlite")}

    stepwise = (*CRONLEDGER, "--home", home)
    measure(*stepwise, "init")
    measure(*stepwise, "review", panel, "-o", sheet, "--accept-shell")
    measure(*stepwise, "sign", sheet, panel, "-o", decision)
    size_before = (home / "store.sqlite").stat().st_size
    costs["publish"] = measure(*stepwise, "publish", decision, panel)
    growth = (home / "store.sqlite").stat().st_size - size_before

    whole = (*CRONLEDGER, "--home", folder / "another home")
    costs["adopt"] = measure(*whole, "adopt", panel, "--yes", "--accept-shell")
    return costs, growth


def measure_panel(scratch, tasks, schedules, rounds):
    panel = scratch / f"panel-{tasks}-{schedules}.sqlite"
    measure(sys.executable, "-m", "tests.bench.large_panel", panel, tasks, schedules)
    results = []
    for _ in range(rounds):
        folder = Path(tempfile.mkdtemp(dir=scratch))
        results.append(one_round(folder, panel))
        shutil.rmtree(folder)
    costs = {job: typical(each[job] for each, _ in results) for job in results[0][0]}
    growth = results[0][1]
    print(f"\n{tasks:,} tasks, {schedules} schedule(s) each; the store grew {growth / MIB:.0f} MiB")
    for job, cost in costs.items():
        ratio = cost.seconds / costs["floor"].seconds
        print(
            f"  {job:8} {cost.seconds:6.2f} s  {ratio:4.1f} x floor  {cost.peak_mib:5.1f} MiB peak"
            f"  {cost.written / MIB:6.1f} MiB written"
        )
    return costs, growth


def bars(small, large, growth):
    """Each figure, with the most that it may be."""
    for job, most in (("publish", 4), ("adopt", 6)):
        yield f"{job} time / floor", large[job].seconds / large["floor"].seconds, most
        yield f"{job} peak MiB", large[job].peak_mib, 48
        yield f"{job} peak MiB above {SMALL:,} tasks", large[job].peak_mib - small[job].peak_mib, 5
    yield "publish bytes written / growth", large["publish"].written / growth, 1.5


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        for schedules in (1, 5):
            small, _ = measure_panel(Path(scratch), SMALL, schedules, rounds)
            large, growth = measure_panel(Path(scratch), LARGE, schedules, rounds)
            for label, figure, most in bars(small, large, growth):
                missed |= figure > most
                print(f"  {'MISSED' if figure > most else 'met':6} {label}: {figure:.2f} <= {most}")
    sys.exit(missed)


main()
