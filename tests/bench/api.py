"""What a request costs, beside the start of a bare Python."""

import http.client
import json
import subprocess
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from tests.bench.measure import Goal, measure
from tests.support.panels import make_panel

TASKS, ENVS, CLIENTS = 700, 200, 16
CROWD_SECONDS = 10
IDLE_SECONDS = 40  # a node closes the connections that no request has needed for 30
BARS = {
    "SQLite": {"GET envs": 0.12, "GET crons": 0.5, "PUT envs": Goal(0.3, limit=0.65)},
    "PostgreSQL": {"GET envs": 0.5, "GET crons": 1.0, "PUT envs": Goal(1.2, limit=3.5)},
}
COOKIE = "key={:0200};pin=somebody;"


@contextmanager
def listening(store):
    command = [*map(str, store), "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = next(line for line in process.stderr if line.startswith("Listening"))
            yield process.pid, int(line.rpartition(":")[2])
        finally:
            process.terminate()


class Client:
    """Each request has a connection of its own, as a bot's has."""

    def __init__(self, port, app):
        self.port, self.headers = port, {}
        query = "client_id={client_id}&client_secret={client_secret}".format_map(app)
        token = json.loads(self.call("GET", f"auth/token?{query}"))["data"]["token"]
        self.headers = {"Authorization": f"Bearer {token}"}

    def call(self, method, path, body=None):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as line:
            line.request(method, f"/open/{path}", body and json.dumps(body), self.headers)
            return line.getresponse().read()

    def succeeds(self, request, row_id=1):
        edit = {"id": row_id, "name": "COOKIE", "value": COOKIE.format(time.time_ns())}
        method, path = request.split()
        return self.call(method, path, edit if method == "PUT" else None).startswith(b'{"code":200')


def seconds(work):
    began = time.perf_counter()
    assert work()
    return time.perf_counter() - began


def bare_python(scratch):
    """A call that starts it. Installed packages would slow it, and flatter us."""
    venv.create(scratch / "python", symlinks=True, clear=True)
    return lambda: not subprocess.call([scratch / "python/bin/python", "-c", "pass"])


def medians_ms(works, rounds=10, each=20):
    """The works take turns, so that a slow moment of the machine falls on them all."""
    times = {name: [] for name in works}
    for _ in range(rounds):
        for name, work in works.items():
            times[name] += [seconds(work) * 1000 for _ in range(each)]
    return {name: median(found) for name, found in times.items()}


def first_after_a_write_ms(client, request):
    """Nothing that is kept can answer it."""
    times = []
    for _ in range(20):
        assert client.succeeds("PUT envs")
        times.append(seconds(partial(client.succeeds, request)) * 1000)
    return median(times)


def resident_mib(pid):
    """With all that it has started."""
    own = int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return own + sum(resident_mib(child) for each in lists for child in each.read_text().split())


def crowd(client):
    """Whether each request succeeded."""
    deadline = time.monotonic() + CROWD_SECONDS

    def work(number):
        outcomes = []
        while time.monotonic() < deadline:
            outcomes += [client.succeeds(request, number) for request in BARS["SQLite"]]
        return outcomes

    with ThreadPoolExecutor(CLIENTS) as pool:
        return [outcome for each in pool.map(work, range(1, CLIENTS + 1)) for outcome in each]


def bars(new_round, rounds, scratch):
    with new_round() as targets:
        rows = [{"command": f"task repo/job{n}.js", "schedule": "@yearly"} for n in range(TASKS)]
        envs = [("COOKIE", COOKIE.format(number), {}) for number in range(ENVS)]
        store = targets.store("api")
        measure(*store, "adopt", make_panel(targets.folder / "api.panel", rows, envs), "--yes")

        def result(*words):
            lines = subprocess.check_output([*map(str, store), *words, "--json"]).splitlines()
            return list(map(json.loads, lines))

        (app,) = result("app", "add", "bench", "--scope", "envs,crons")
        with listening(store) as (pid, port):
            client = Client(port, app)
            works = {each: partial(client.succeeds, each) for each in BARS[targets.engine]}
            ms = medians_ms({"python": bare_python(scratch), **works})
            for request in ("GET envs", "GET crons"):
                ms[f"{request} after a write"] = first_after_a_write_ms(client, request)
            busy_mib = resident_mib(pid)
            time.sleep(IDLE_SECONDS)
            idle_mib = resident_mib(pid)
            ms["GET envs after that rest"] = seconds(partial(client.succeeds, "GET envs")) * 1000
            measure(*store, "task", "add", "beat", "--command", "true", "--schedule", "* * * * * *")
            outcomes = crowd(client)
            runs = result("runs", "list")[1:]  # the newest may not have started yet
    late = max((run["started_at_ms"] or 2**60) - run["scheduled_at_ms"] for run in runs) / 1000
    print(f"\n{targets.engine}, the API with {ENVS} Envs and {TASKS} tasks")
    print("  " + ", ".join(f"{name} {each:.2f} ms" for name, each in ms.items()))
    print(
        f"  {CLIENTS} clients: {len(outcomes)} requests; the latest of {len(runs)} runs: {late} s"
    )
    print(f"  {busy_mib:.1f} MiB after those first requests, and {idle_mib:.1f} once it is idle")
    for request, most in BARS[targets.engine].items():
        yield f"{request} / python -c pass", ms[request] / ms["python"], most
    if targets.engine == "SQLite":
        yield "idle MiB with a listener", idle_mib, Goal(59, limit=70)
    yield "requests that failed in the crowd", outcomes.count(False), 0
    yield "seconds that a run started late in the crowd", late, 1
