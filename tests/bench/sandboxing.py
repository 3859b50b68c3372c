"""What a sandbox adds to a start under `serve`: the same script, pulled and the owner's own."""

import json
import subprocess
from statistics import median

from tests.bench.launching import ENVS, FILES
from tests.bench.measure import Goal, measure
from tests.bench.serving import serving
from tests.support.panels import make_panel

RUNS = 20
BARS = {"bare": Goal(10, limit=15), "hooked": Goal(10, limit=38)}
SCRIPT = "echo $EPOCHREALTIME >>began; : $NAME_1 $NAME_2"
ROWS = [
    {"command": f"task {folder}/a.sh", "schedule": "0 0 1 1 *"} for folder in ("acme_daily", "mine")
]


def milliseconds(targets, name, files, rounds):
    """For each task, the medians from a run's start to its script's first line, and to its end."""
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
    for number, folder in (("1", "acme_daily"), ("2", "mine")):
        listing = [*map(str, store), "runs", "list", "--task", number, "--json"]
        runs = list(map(json.loads, subprocess.check_output(listing).splitlines()))[::-1]
        began = map(float, (data / "scripts" / folder / "began").read_text().split())
        starts = (at * 1000 - run["started_at_ms"] for at, run in zip(began, runs, strict=True))
        wholes = (run["finished_at_ms"] - run["started_at_ms"] for run in runs)
        medians.append((median(starts), median(wholes)))
    return medians


def bars(new_round, rounds, scratch):
    shell_hooks = {path: text for path, text in FILES.items() if path.endswith(".sh")}
    for name, files in (("bare", {}), ("hooked", shell_hooks)):
        with new_round() as targets:
            inside, outside = milliseconds(targets, name, files, rounds)
        for where, (start, whole) in (("in a sandbox", inside), ("in none", outside)):
            print(f"{targets.engine}, {name}, {where}: starts in {start:.1f} ms, of {whole:.0f}")
        added = inside[0] - outside[0]
        yield f"milliseconds that a sandbox adds to a start, {name}", added, BARS[name]
