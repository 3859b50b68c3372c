"""What `serve` adds to a trivial script, with config.sh and every hook in use."""

import json
import os
import shutil
import subprocess
import time
import venv
from datetime import UTC, datetime
from statistics import median

from tests.bench.measure import measure
from tests.bench.serving import serving
from tests.support.panels import make_panel

TASKS, AT_ONCE = 300, 8
FILES = {
    "scripts/a.py": "print(1)",
    "scripts/a.js": "console.log(1)",
    "config/config.sh": "".join(f'# a setting\nexport KEY_{n}=""\n' for n in range(75)),
    "config/task_before.sh": "export BEFORE=1",
    "config/task_before.py": "import os; os.environ['B'] = '1'",
    "config/task_before.js": "process.env.B = '1'",
    "config/task_after.sh": 'echo "after $1"',
}
ENVS = [(f"NAME_{n}", "x" * 100) for n in range(30)]


def served_seconds(targets, script):
    """From the instant until the last run has been recorded."""
    data, name = targets.folder / script / "data", script.replace(".", "_")
    for path, text in {**FILES, "db/empty": ""}.items():
        (data / path).parent.mkdir(parents=True, exist_ok=True)
        (data / path).write_text(text)
    store = targets.store(name)
    instant = int(time.time()) + 5
    at = datetime.fromtimestamp(instant, UTC)
    row = {"command": f"task {script}", "schedule": f"{at.second} {at.minute} {at.hour} * * *"}
    make_panel(data / "db" / "database.sqlite", [row] * TASKS, ENVS)
    measure(*store, "adopt", data, "--yes", "--all", "--timezone", "UTC")
    with serving(store, "--concurrency", str(AT_ONCE)) as process:
        for _ in range(TASKS):
            assert b"succeeded" in process.stderr.readline()
    listed = subprocess.check_output([*map(str, store), "runs", "list", "--json"]).splitlines()
    return max(json.loads(line)["finished_at_ms"] for line in listed) / 1000 - instant


def bare_seconds(targets, script):
    program = "python3" if script.endswith(".py") else "node"
    path = targets.folder / script / "data" / "scripts" / script
    started = time.perf_counter()
    command = ["xargs", "-n", "1", "-P", str(AT_ONCE), shutil.which(program)]
    subprocess.run(command, input=f"{path}\n" * TASKS, text=True, capture_output=True, check=True)
    return time.perf_counter() - started


def bars(new_round, rounds, scratch):
    # Installed packages, or extra certificates, would slow the bare scripts and flatter us.
    venv.create(scratch / "python", symlinks=True, clear=True)
    os.environ["PATH"] = f"{scratch}/python/bin:{os.environ['PATH']}"
    os.environ.pop("NODE_EXTRA_CA_CERTS", None)
    for script in ("a.py", "a.js"):
        times = []
        for _ in range(rounds):
            with new_round() as targets:
                times.append((served_seconds(targets, script), bare_seconds(targets, script)))
        ours, bare = map(median, zip(*times, strict=True))
        print(f"\n{targets.engine}, {TASKS} of {script}: {ours:.2f} s, and {bare:.2f} s by xargs")
        yield "serve / xargs", ours / bare, 2
