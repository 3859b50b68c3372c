"""A first `adopt` beside that of 0.1.0, in turns, so that both meet the same machine.

pip installs each into a venv of its own, as a user's would be: with its own dependencies, and with
bytecode for all of them.
"""

import subprocess
import sys
import venv
from statistics import median

from tests.bench.adoption import ADOPT, panel_of, require_tasks
from tests.bench.measure import Goal, measure, typical
from tests.docs.generate import DOCS

RELEASE = "ff95cc4"
SOURCES = {"release": f"git+{DOCS.parent.as_uri()}@{RELEASE}", "today": DOCS.parent.as_uri()}
PAIRS_IN_A_ROUND = {700: 5, 30_000: 1}
# Today's store also numbers each task and judges each schedule. A new process on PostgreSQL reads
# a larger catalog as well, before its first write.
BARS = {"SQLite": Goal(1.1, limit=1.4), "PostgreSQL": Goal(1.1, limit=2)}


def installed(scratch, name):
    """Today's code is a wheel of the working tree, so that what is not committed counts too."""
    folder = scratch / f"venv-{name}"
    if not folder.exists():
        venv.create(folder, symlinks=True)
        pip = (sys.executable, "-m", "pip", "--python", folder / "bin/python", "--quiet")
        subprocess.run([*pip, "install", "--compile", SOURCES[name], "psycopg[binary]"], check=True)
    return (folder / "bin/cronledger",)


def first_adoption(new_round, program, panel, tasks):
    with new_round() as targets:
        cost = measure(*targets.store("first", program), *ADOPT, panel)
        require_tasks(targets, "first", tasks)
    return cost


def bars(new_round, rounds, scratch):
    programs = [(name, installed(scratch, name)) for name in SOURCES]
    with new_round() as targets:
        print(f"\n{targets.engine}, adopt on a new home, beside {RELEASE}")
    for tasks, pairs in PAIRS_IN_A_ROUND.items():
        panel, costs = panel_of(scratch, tasks), {name: [] for name in SOURCES}
        for _ in range(pairs * rounds):
            programs.reverse()
            for name, program in programs:
                costs[name].append(first_adoption(new_round, program, panel, tasks))
        then, now = map(typical, costs.values())
        ratios = [ours.seconds / old.seconds for old, ours in zip(*costs.values(), strict=True)]
        print(
            f"  {tasks:,} tasks: {now.seconds:.2f} s beside {then.seconds:.2f} s;"
            f" {len(ratios)} pairs, from {min(ratios):.2f} to {max(ratios):.2f}"
        )
        yield f"adopt of {tasks:,} / the release's", median(ratios), BARS[targets.engine]
