"""How long after `PUT /open/crons/run` a pulled Node script is at its first line."""

import json
import os
import shutil
import subprocess
import time
from statistics import median

from tests.bench.api import COOKIE, ENVS, TASKS, Client, listening
from tests.bench.measure import Goal, measure
from tests.support.panels import make_panel
from tests.support.serving import wait_for

REQUESTS, SECONDS_APART = 7, 1.2  # in each round; the node is idle before each
BARS = {"SQLite": Goal(1.6, limit=2.8), "PostgreSQL": Goal(1.6, limit=4)}
SCRIPT = """
const at = process.hrtime.bigint();
require("fs").appendFileSync("began", `${at} ${process.env.COOKIE?.length} ${process.env.USER}\\n`);
"""


def prepare(targets):
    """Returns the store's command line, an app that may start tasks, and the script."""
    data = targets.folder / "starting-data"
    script = data / "scripts" / "acme_daily" / "job0.js"
    script.parent.mkdir(parents=True)
    script.write_text(SCRIPT)
    (data / "db").mkdir()
    rows = [{"command": f"task acme_daily/job{n}.js", "schedule": "@yearly"} for n in range(TASKS)]
    envs = [("COOKIE", COOKIE.format(number), {}) for number in range(ENVS)]
    make_panel(data / "db" / "database.sqlite", rows, envs)
    (data / ".cronledger/default/node").mkdir(parents=True)  # as once libraries are installed
    store = targets.store("starting")
    measure(*store, "adopt", data, "--yes", "--all")
    measure(*store, "subscription", "add", "https://git.example/acme/daily.git", "--schedule", "")
    adding = [*map(str, store), "app", "add", "bench", "--scope", "crons", "--json"]
    return store, json.loads(subprocess.check_output(adding)), script


def first_line(script, start, *arguments, **options):
    """The milliseconds until the script's first line, and the other words that it wrote."""
    began = script.with_name("began")
    began.unlink(missing_ok=True)
    asked_ns = time.monotonic_ns()
    start(*arguments, **options)
    time.sleep(SECONDS_APART / 2)
    at_ns, *words = wait_for(lambda: began.exists() and began.read_text().split())
    return (int(at_ns) - asked_ns) / 1e6, words


def milliseconds(store, app, script, requests):
    """The medians through `serve`, and of a bare `node`. They take turns."""
    ours, bare, node = [], [], [shutil.which("node"), script]
    with listening(store) as (_, port):
        client = Client(port, app)
        time.sleep(2)
        for _ in range(requests):
            elapsed, (length, user) = first_line(script, client.call, "PUT", "crons/run", [1])
            assert user == "sandbox"
            assert int(length) > ENVS * 200
            ours.append(elapsed)
            bare.append(first_line(script, subprocess.run, node, cwd=script.parent)[0])
    return median(ours), median(bare)


def bars(new_round, rounds, scratch):
    os.environ.pop("NODE_EXTRA_CA_CERTS", None)  # which would slow the bare one, and flatter us
    with new_round() as targets:
        ours, bare = milliseconds(*prepare(targets), rounds * REQUESTS)
    print(f"\n{targets.engine}, a request to a first line: {ours:.1f} ms; bare node {bare:.1f} ms")
    yield "PUT /open/crons/run to the first line / node", ours / bare, BARS[targets.engine]
