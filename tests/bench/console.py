"""What each page of the console costs, beside the start of a bare Python."""

import re
import subprocess
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

import requests

from cronledger.web.console.app import PAGES  # which is empty until the pages are imported
from tests.bench.api import (
    COOKIE,
    ENVS,
    TASKS,
    bare_python,
    listening,
    medians_ms,
    resident_mib,
    seconds,
)
from tests.bench.daily import RUNS, add_history
from tests.bench.measure import Goal, measure
from tests.support.git_host import Repository, script
from tests.support.panels import make_panel
from tests.support.pasts import write_days_of_reads

SCRIPTS, PASSWORD = 300, "a password"
BARS = {"SQLite": 3, "PostgreSQL": Goal(3, limit=5.7)}
LOG_BYTES = 10 * 2**20
FILTERED = (
    *(
        f"/tasks?{query}"
        for query in "search=job5 state=failing sort=next sort=last page=9".split()
    ),
    *(f"/runs?{query}" for query in "state=failed state=active state=unfinished task=5".split()),
    f"/runs?day={datetime.now(UTC).date() - timedelta(13)}",
    "/scripts?path=owner_repo",
    *(f"/audit?{query}" for query in "kind=settings by=run task=5".split()),
)


class Page(NamedTuple):
    ratio: float  # to the start of a bare Python, which takes turns with it
    ms: float
    first_ms: float
    kb: float


def filled(targets):
    """With a subscription, 30 versions of the Envs, and one log of 10 MiB. Also its commit."""
    rows = [
        {"command": f"task repo/job{n}.js", "schedule": f"{n % 60} {n % 24} {n % 28 + 1} 2 *"}
        for n in range(TASKS)
    ]
    envs = [("COOKIE", COOKIE.format(number), {}) for number in range(ENVS)]
    (scripts := targets.folder / "scripts").mkdir()
    store = (*targets.store("console"), "--scripts", scripts)
    measure(*store, "adopt", make_panel(targets.folder / "console.panel", rows, envs), "--yes")
    add_history(targets, "console", TASKS)

    def run(*words, given=""):
        return subprocess.check_output([*map(str, store), *words], input=given, text=True)

    repository = Repository(targets.folder / "owner/repo.git", "")
    commit = repository.commit({f"job{n}.py": script() * 40 for n in range(SCRIPTS)})
    run("subscription", "add", f"file://{repository.path}", "--no-add-tasks")
    run("subscription", "pull", "1001")
    run("script", "keep", "owner_repo/job1.py")
    for number in range(30):
        run("env", "set", f"OTHER_{number}", given=str(number))
    run("task", "edit", "1", "--command", f"yes 'a line of a long log' | head -c {LOG_BYTES}")
    run("task", "run", "1")
    user = "owner" if targets.engine == "SQLite" else "postgres"
    run("user", "password", user, given=PASSWORD)
    add_days_of_reads(targets)
    return store, user, commit


def add_days_of_reads(targets):
    """An app has read the Envs every five minutes for a month."""
    with targets.reader("console") as db:
        write_days_of_reads(db, targets.engine == "SQLite", 30, 288)
        db.commit()


def paths(commit):
    """Of every page. A download is none."""
    parts = {"project": "default", "task": 1, "run_id": RUNS + 1, "row_id": 1}
    parts |= {"subscription_id": 1001, "name": "config.sh", "version": 20}
    queries = {"subscriptions.pulls.differences": f"?new={commit}"}
    queries |= dict.fromkeys(
        ("scripts.files.one", "scripts.files.edit"), "?path=owner_repo/job1.py"
    )
    queries |= dict.fromkeys(
        ("scripts.versions.history", "scripts.versions.one"), "?path=owner_repo/job1.py&version=1"
    )
    queries |= {"scripts.moves.move": "?path=owner_repo/job1.py"}
    queries |= {"scripts.moves.remove": "?path=owner_repo"}
    for page in PAGES.values():
        left_out = ("set_up", "output", "download", "static_file", "home", "notifications.edit")
        if page.method == "GET" and not page.name.endswith(left_out):
            path = re.sub(r"<(?:\w+:)?(\w+)>", lambda part: str(parts[part[1]]), page.path)
            yield path + queries.get(page.name, "")
    yield from (f"/p/default{path}" for path in FILTERED)


def bars(new_round, rounds, scratch):
    with new_round() as targets:
        store, user, commit = filled(targets)
        with listening(store) as (pid, port), requests.Session() as browser:
            browser.trust_env = False

            def get(path):
                answer = browser.get(f"http://127.0.0.1:{port}{path}", allow_redirects=False)
                assert answer.status_code == 200, path
                return answer

            login = get("/login").text
            fields = {"csrf": re.search('name="csrf" value="(.*?)"', login)[1], "user": user}
            browser.post(
                f"http://127.0.0.1:{port}/login",
                fields | {"password": PASSWORD},
                allow_redirects=False,
            )
            asset_bytes = sum(
                len(get(path).content) for path in set(re.findall('"(/static/.*?)"', login))
            )
            python, found = bare_python(scratch), {}
            for path in paths(commit):
                first_ms = seconds(partial(get, path)) * 1000
                ms = medians_ms({"python": python, "page": partial(get, path)}, rounds=5, each=5)
                kb = (len(get(path).content) + asset_bytes) / 1000
                found[path] = Page(ms["page"] / ms["python"], ms["page"], first_ms, kb)
            mib = resident_mib(pid)
    print(f"\n{targets.engine}, the console with {TASKS} tasks and {RUNS:,} runs")
    print(f"  serve holds {mib:.0f} MiB after every page")
    for path, (ratio, ms, first_ms, kb) in found.items():
        print(f"  {path[:44]:44} {ms:5.1f} ms (x{ratio:.2f}), first {first_ms:5.1f}; {kb:4.0f} KB")
    slowest = max(page.ratio for page in found.values())
    yield "the slowest page / python -c pass", slowest, BARS[targets.engine]
    yield "KB of the largest first load", max(page.kb for page in found.values()), 150
