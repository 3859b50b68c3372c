"""What masking adds to a chatty run under `serve`, with many long cookies to look for."""

import base64
import json
import random
import subprocess
from statistics import median

from tests.bench.measure import measure
from tests.bench.serving import serving
from tests.support.panels import make_panel

ROWS, LINES, RUNS = 300, 100_000, 5
# No two lines are alike, and one in a hundred has a part of a cookie.
SCRIPT = f"""
import json, time
cookies = json.load(open("cookies.json"))
for n in range({LINES}):
    answer = {{"code": 0, "order": f"{{n * 2654435761 % 2**48:012x}}", "msg": "签到成功"}}
    whose = cookies[n // 100 % {ROWS}][:40] if n % 100 == 0 else f"account {{n % {ROWS}}}"
    print(time.strftime("%F %T"), whose, json.dumps(answer, ensure_ascii=False))
"""


def cookies():
    """Each of about 600 bytes."""
    draw = random.Random(1).randbytes
    return [
        f"pt_key=app_open{base64.urlsafe_b64encode(draw(90)).decode()}; pt_pin=user_{n};"
        f" lang=zh-CN; sid={draw(16).hex()}; sign={base64.b64encode(draw(300)).decode()};"
        for n in range(ROWS)
    ]


def adopted(targets, name, envs):
    data = targets.folder / f"{name}-data"
    files = {"scripts/a.py": SCRIPT, "scripts/cookies.json": json.dumps(cookies()), "db/empty": ""}
    for path, text in files.items():
        (data / path).parent.mkdir(parents=True, exist_ok=True)
        (data / path).write_text(text)
    row = {"command": "task a.py", "schedule": "0 0 1 1 *"}
    make_panel(data / "db" / "database.sqlite", [row])
    store = targets.store(name)
    measure(*store, "adopt", data, "--yes", "--all")
    if envs:  # more than one plan on PostgreSQL can adopt
        exported = data / "envs.json"
        exported.write_text(json.dumps([{"name": key, "value": value} for key, value in envs]))
        measure(*store, "env", "import", exported)
    return store


def run_seconds(store):
    """Of each run, from its start until it was recorded, which is after its log is written."""
    listed = subprocess.check_output([*map(str, store), "runs", "list", "--json"]).splitlines()
    runs = map(json.loads, reversed(listed))
    return [(run["finished_at_ms"] - run["started_at_ms"]) / 1000 for run in runs]


def bars(new_round, rounds, scratch):
    envs = [(f"COOKIE_{n % 30}", cookie) for n, cookie in enumerate(cookies())]
    with new_round() as targets:
        stores = adopted(targets, "masked", envs), adopted(targets, "plain", [])
        with serving(stores[0]) as masking, serving(stores[1]) as copying:
            for _ in range(rounds * RUNS):
                for store, node in zip(stores, (masking, copying), strict=True):
                    measure(*store, "task", "start", 1)
                    assert b"succeeded" in node.stderr.readline()
            for store in stores:
                follow = [*map(str, store), "runs", "log", "--task", "1", "--follow"]
                subprocess.check_output(follow)  # until the last run is recorded
        masked, plain = map(run_seconds, stores)
        log = subprocess.check_output([*map(str, stores[0]), "runs", "log", "1"])
        assert (log.count(b"[COOKIE_"), log.count(b"app_open")) == (LINES // 100, 0)
    print(
        f"\n{targets.engine}, {LINES:,} lines and {ROWS} cookies: {median(masked):.2f} s"
        f" (the first {masked[0]:.2f} s), and {median(plain):.2f} s with no Envs"
    )
    ratios = (ours / floor for ours, floor in zip(masked, plain, strict=True))
    yield "a chatty run, masked / plain", median(ratios), 1.1
