"""What `serve` adds to a trivial Python script. Its log is masked, as every log is."""

import json
import os
import shutil
import subprocess
import time
import venv
from statistics import median

from tests.bench.measure import Goal, measure
from tests.bench.serving import serving
from tests.support.panels import make_panel

TASKS, AT_ONCE = 300, 8
FILES = {
    "config/config.sh": "".join(f'# a setting\nexport KEY_{n}=""\n' for n in range(75)),
    "config/task_before.sh": "export BEFORE=1",
    "config/task_before.py": "import os; os.environ['B'] = '1'",
    "config/task_before.js": "process.env.B = '1'",
    "config/task_after.sh": 'echo "after $1"',
}
ENVS = [(f"NAME_{n}", "x" * 100) for n in range(30)]
BARS = {"SQLite": 1.5, "PostgreSQL": 1.8}
# Whether the script is a pulled one, and the Project's config.sh and hooks.
CASES = {
    "with hooks, in no sandbox": (False, FILES),
    "in a sandbox, with no hooks": (True, {}),
    "in a sandbox, with hooks": (True, FILES),
}
LIMITS = {"SQLite": (2.6, 3.3, 6.5), "PostgreSQL": (3.4, 4.1, 7.5)}  # of each case


def prepare(targets, is_pulled, files):
    """Returns the store's command line, and the script."""
    data = targets.folder / "data"
    for path, text in {**files, "scripts/acme_daily/a.py": "print(1)", "db/empty": ""}.items():
        (data / path).parent.mkdir(parents=True, exist_ok=True)
        (data / path).write_text(text)
    row = {"command": "task acme_daily/a.py", "schedule": "@yearly"}
    make_panel(data / "db" / "database.sqlite", [row] * TASKS, ENVS)
    store = targets.store("launching")
    measure(*store, "adopt", data, "--yes", "--all")
    if is_pulled:
        measure(*store, "subscription", "add", "https://git.example/acme/daily.git", "--schedule=")
    return store, data / "scripts" / "acme_daily" / "a.py"


def served_seconds(store, node):
    """From the request until the last run has been recorded."""
    measure(*store, "task", "start", *range(1, TASKS + 1))
    for _ in range(TASKS):
        assert b"succeeded" in node.stderr.readline()
    listing = [*map(str, store), "runs", "list", "--json"]
    runs = list(map(json.loads, subprocess.check_output(listing).splitlines()))[:TASKS]
    return max(run["finished_at_ms"] - run["admitted_at_ms"] for run in runs) / 1000


def bare_seconds(script):
    started = time.perf_counter()
    command = ["xargs", "-n", "1", "-P", str(AT_ONCE), shutil.which("python3")]
    subprocess.run(command, input=f"{script}\n" * TASKS, text=True, capture_output=True, check=True)
    return time.perf_counter() - started


def bars(new_round, rounds, scratch):
    # Installed packages would slow the bare scripts, and flatter us.
    venv.create(scratch / "python", symlinks=True, clear=True)
    os.environ["PATH"] = f"{scratch}/python/bin:{os.environ['PATH']}"
    for number, (name, case) in enumerate(CASES.items()):
        with new_round() as targets:
            store, script = prepare(targets, *case)
            with serving(store, "--concurrency", str(AT_ONCE)) as node:
                times = [(served_seconds(store, node), bare_seconds(script)) for _ in range(rounds)]
        ours, bare = map(median, zip(*times, strict=True))
        print(f"\n{targets.engine}, {TASKS} tasks {name}: {ours:.2f} s, and {bare:.2f} s by xargs")
        bar = Goal(BARS[targets.engine], LIMITS[targets.engine][number])
        yield f"serve / xargs, {name}", ours / bare, bar
