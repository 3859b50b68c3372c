"""What a sandbox adds to a start under `serve`: the same script, pulled and the owner's own."""

import json
import subprocess
from statistics import median

from tests.bench.launching import ENVS, FILES
from tests.bench.measure import measure
from tests.bench.serving import serving
from tests.support.panels import make_panel

RUNS = 20
SCRIPT = "echo $NAME_1 $NAME_2 >/dev/null"
ROWS = [
    {"command": f"task {folder}/a.sh", "schedule": "0 0 1 1 *"} for folder in ("acme_daily", "mine")
]


def added_ms(targets, name, files, rounds):
    """The medians of each task's runs, from the start until it was recorded."""
    data = targets.folder / f"{name}-data"
    scripts = {"scripts/acme_daily/a.sh": SCRIPT, "scripts/mine/a.sh": SCRIPT, "db/empty": ""}
    for path, text in (files | scripts).items():
        (data / path).parent.mkdir(parents=True, exist_ok=True)
        (data / path).write_text(text)
    make_panel(data / "db" / "database.sqlite", ROWS, ENVS)
    store = targets.store(name)
    measure(*store, "adopt", data, "--yes", "--all")
    measure(*store, "subscription", "add", "https://git.example/acme/daily.git", "--schedule", "")
    with serving(store) as node:
        for _ in range(rounds * RUNS):
            for number in (1, 2):
                measure(*store, "task", "start", number)
                assert b"succeeded" in node.stderr.readline()
    medians = []
    for number in ("1", "2"):
        listing = [*map(str, store), "runs", "list", "--task", number, "--json"]
        runs = map(json.loads, subprocess.check_output(listing).splitlines())
        medians.append(median(run["finished_at_ms"] - run["started_at_ms"] for run in runs))
    return medians


def bars(new_round, rounds, scratch):
    shell_hooks = {path: text for path, text in FILES.items() if path.endswith(".sh")}
    for name, files in (("bare", {}), ("hooked", shell_hooks)):
        with new_round() as targets:
            inside, outside = added_ms(targets, name, files, rounds)
        print(f"\n{targets.engine}, {name}: {inside:.0f} ms in a sandbox, {outside:.0f} ms in none")
        yield f"milliseconds that a sandbox adds, {name}", inside - outside, 10
