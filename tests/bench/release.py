"""Today's adoption beside the last release's, in turns, so that both meet the same machine."""

import compileall
import subprocess
import sys
from collections import defaultdict
from statistics import mean

from tests.bench.adoption import ADOPT, FLOOR, LARGE, panel_of, stepwise_jobs
from tests.bench.measure import CRONLEDGER, measure, typical
from tests.docs.generate import DOCS

RELEASE = "ff95cc4"
TYPICAL, TYPICAL_ROUNDS = 700, 11
HEADING = """
| job | release s | today s | today / release | today / floor | release MiB | today MiB |
| --- | --- | --- | --- | --- | --- | --- |"""


def released_program(scratch):
    folder = scratch / RELEASE
    if not folder.exists():
        folder.mkdir()
        files = subprocess.check_output(["git", "-C", DOCS.parent, "archive", RELEASE])
        subprocess.run(["tar", "-x", "-C", folder], input=files, check=True)
        compileall.compile_dir(folder / "py", quiet=1)
    program = ("env", f"PYTHONPATH={folder / 'py'}", sys.executable)
    found = subprocess.check_output([*program, "-c", "import cronledger as c; print(c.__file__)"])
    assert found.startswith(bytes(folder))
    return (*program, *CRONLEDGER[1:])


def large_jobs(targets, program, panel):
    for job, command in stepwise_jobs(targets, targets.store("stepwise", program), panel):
        yield job, measure(*command)
    yield "adopt", measure(*targets.store("whole", program), *ADOPT, panel)


def bars(new_round, rounds, scratch):
    programs = [("release", released_program(scratch)), ("today", ("env", *CRONLEDGER))]
    large, small = panel_of(scratch, LARGE, 1), panel_of(scratch, TYPICAL, 1)
    costs, floors = defaultdict(lambda: defaultdict(list)), []
    for _ in range(rounds):
        programs.reverse()
        for name, program in programs:
            with new_round() as targets:
                for job, cost in large_jobs(targets, program, large):
                    costs[job][name].append(cost)
                floors.append(measure(*FLOOR, large, targets.empty("floor")))
    for _ in range(TYPICAL_ROUNDS):
        programs.reverse()
        for name, program in programs:
            with new_round() as targets:
                first = measure(*targets.store("first", program), *ADOPT, small)
                costs[f"first adopt of {TYPICAL}"][name].append(first)

    print(f"\n{targets.engine}, beside {RELEASE}{HEADING}")
    pairs = {job: (typical(by["release"]), typical(by["today"])) for job, by in costs.items()}
    for job, (then, now) in pairs.items():
        to_floor = "" if "first" in job else f"{now.seconds / typical(floors, mean).seconds:.1f}"
        times = f"{then.seconds:.2f} | {now.seconds:.2f} | {now.seconds / then.seconds:.2f}"
        print(f"| {job} | {times} | {to_floor} | {then.peak_mib:.0f} | {now.peak_mib:.0f} |")
    for job, (then, now) in pairs.items():
        yield f"{job} time / the release's", now.seconds / then.seconds, 1.1
        yield f"{job} peak MiB", now.peak_mib, targets.most_mib
