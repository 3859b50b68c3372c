"""What the API's list of logs, and one log, cost on a store with a long history."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tests.bench.api import TASKS, Client, bare_python, listening, medians_ms, seconds
from tests.bench.daily import add_history
from tests.bench.measure import Goal, measure
from tests.support.panels import make_panel

MANY, FEW = 43_200, 10  # runs of the first task, and of the second
OF_EACH = 100  # runs of each other task


def filled(targets):
    """Every run has its log."""
    rows = [{"command": f"task repo/job{n}.js", "schedule": "@yearly"} for n in range(TASKS)]
    store = targets.store("trees")
    measure(*store, "adopt", make_panel(targets.folder / "trees.panel", rows), "--yes")
    add_history(targets, "trees", 1, MANY, apart_ms=50_000)
    add_history(targets, "trees", 1, FEW, first_task=2)
    add_history(targets, "trees", TASKS - 2, (TASKS - 2) * OF_EACH, first_task=3)
    with targets.reader("trees") as db:
        runs = db.execute("select run_id, admitted_at_ms from runs").fetchall()
    (folder := targets.folder / "trees/logs/default").mkdir(0o700, parents=True)
    for run_id, at in runs:
        (folder / f"{run_id}-{at}.log").touch()
    return store, [f"{folder}/{run_id}-{at}.log" for run_id, at in runs]


def status_mib(pid, field):
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def readings(client, task):
    """Each way to read a log of the task, or to list its logs."""
    oldest = json.loads(client.call("GET", f"crons/{task}/logs"))["data"][-1]
    file, folder = oldest["filename"], oldest["directory"]
    assert json.loads(client.call("GET", f"logs/{folder}/{file}"))["data"].startswith("## Run")
    download = {"filename": file, "path": folder}
    return {
        "crons/ID/log": partial(client.succeeds, f"GET crons/{task}/log"),
        "logs/detail": partial(client.succeeds, f"GET logs/detail?path={folder}&file={file}"),
        "logs/download": partial(client.call, "POST", "logs/download", download),
        "crons/ID/logs": partial(client.succeeds, f"GET crons/{task}/logs"),
        "crons/ID/instances": partial(client.succeeds, f"GET crons/{task}/instances"),
    }


def slowest_beside_trees_ms(client):
    with ThreadPoolExecutor(3) as pool:
        trees, times = [pool.submit(client.succeeds, "GET logs") for _ in range(3)], []
        while not (times and all(tree.done() for tree in trees)):
            times.append(seconds(partial(client.succeeds, "GET crons/3")) * 1000)
    assert all(tree.result() for tree in trees)
    return max(times)


def bars(new_round, _rounds, scratch):
    with new_round() as targets:
        store, paths = filled(targets)
        adding = [*map(str, store), "app", "add", "bench", "--scope", "crons,logs", "--json"]
        app = json.loads(subprocess.check_output(adding))
        with listening(store) as (pid, port):
            client, one = Client(port, app), {}
            many, few, hundred = (readings(client, task) for task in (1, 2, 3))
            for route in many:
                # A list shows 100 logs, so it is compared with a task that has as many to show.
                usual = hundred if route.endswith("s") else few
                one[route] = medians_ms({"many": many[route], "few": usual[route]}, each=5)
            before_mib = status_mib(pid, "VmRSS")
            Path(f"/proc/{pid}/clear_refs").write_text("5")  # which resets the peak
            works = {
                "python": bare_python(scratch),
                "tree": partial(client.succeeds, "GET logs"),
                "stat": lambda: all(map(os.stat, paths[MANY - OF_EACH :])),
            }
            ms = medians_ms(works, rounds=21, each=1)
            beside_ms = slowest_beside_trees_ms(client)
            more_mib = status_mib(pid, "VmHWM") - before_mib
            tree = client.call("GET", "logs")
    files = sum(len(folder["children"]) for folder in json.loads(tree)["data"])
    print(f"\n{targets.engine}, the API's logs with {len(paths):,} runs")
    print(f"  GET logs: {ms['tree']:.0f} ms for {files:,} files in {len(tree) / 2**20:.1f} MiB")
    print(f"  stat of those files: {ms['stat']:.0f} ms; python -c pass: {ms['python']:.1f} ms")
    for route, each in one.items():
        print(f"  {route}: {each['many']:.1f} ms with {MANY:,} runs, {each['few']:.1f} with few")
    yield "GET logs / python -c pass", ms["tree"] / ms["python"], Goal(20, limit=50)
    yield "MiB more for GET logs", more_mib, 20
    yield "the slowest request beside three GET logs / one of those", beside_ms / ms["tree"], 0.5
    slowest = max(each["many"] / each["few"] for each in one.values())
    yield f"a log among {MANY:,} runs / among few", slowest, 2
