"""Have a release fill a store on each engine, and keep what it wrote as the tests' fixtures.

python -m tests.upgrade.record CHECKOUT_OF_THE_RELEASE tests/upgrade/released/0019
"""

import json
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.conftest import JOB_ROLES
from tests.support.driver import Driver, PostgresDriver
from tests.support.panels import add_rows, extras, make_panel
from tests.support.server import HASTY, Server, program

ROWS = [
    {"name": "每日签到", "extra_schedules": extras("0 20 * * *"), "labels": '["daily"]'},
    {"id": 4, "sub_id": 1, "isPinned": 1},
    {"id": 7, "sub_id": 1, "command": "task a.js | cat", "isDisabled": 1},
    {"id": 9, "schedule": "0 25 * * *"},
]
ENVS = [("COOKIE", "first", {"remarks": "主号"}), ("COOKIE", "second"), ("OLD", "x", {"status": 1})]
SUBSCRIPTION = {"name": "scripts", "url": "https://git.example/a.git", "schedule": "0 4 * * *"}
EVERYTHING = "--accept-shell --map-subscriptions"
OF_THE_STORE = ("project list", "user list", "keys list", "ledger", "audit", "verify")
OF_A_PROJECT = (
    *("task list", "runs list", "subscription list", "env list", "role list"),
    *(f"task {verb} legacy-cron:{row}" for verb in ("show", "history") for row in (1, 4)),
)


class Release:
    def __init__(self, checkout, cli):
        self.cli = cli
        cli.env["PYTHONPATH"] = str(checkout / "py")

    def start(self, line):
        return self.cli.spawn(*line.split(), cwd=self.cli.folder, stdin=subprocess.PIPE)

    def run(self, line, input="", status=0):
        process = self.start(line)
        output, errors = process.communicate(input)
        assert process.returncode == status, (line, errors)
        return output

    def review_and_sign(self, project, lifetime):
        for stage, name, options in (("", "tasks", EVERYTHING), ("env", "envs", "")):
            stem = f"{project}-{name}"
            self.run(f"{stage} review panel -o {stem}.sheet --project {project} {options}")
            self.run(f"{stage} sign {stem}.sheet panel -o {stem}.decision --expires-in {lifetime}")

    def live(self):
        """Two Projects in daily use, and a third whose decisions are signed but not published."""
        run = self.run
        run("db migrate" if self.cli.engine == "sqlite" else "db status")
        run("init")
        self.review_and_sign("default", "10m")
        run("publish default-tasks.decision panel")
        run("env plan default-envs.decision panel")
        run("env apply")
        run("task edit legacy-cron:1 --name renamed --label kind=edited")
        run("task disable legacy-cron:4")
        run("user add ann")
        run("role grant ann operator")

        run(f"adopt panel --yes {EVERYTHING} --project second")
        run("env complete --project second")
        run("env set TOKEN --project second", input="added later")
        run("keys rotate")
        run("task archive legacy-cron:7 --project second")

        run("task add boot --command true --schedule @boot")
        server = self.start("serve")
        next(line for line in server.stderr if "succeeded" in line)
        server.terminate()
        server.communicate()
        run("task add fails --command false")
        run("task run fails", status=1)
        run("task add works --command true --project second")
        run("task run works --project second")
        run("task run works --project second")
        run("runs prune --older-than 0s --project second")  # the highest ids

        run("project create third")
        self.review_and_sign("third", "1s")

    def outputs(self):
        projects = ("default", "second")
        lines = [f"{line} --project {project}" for project in projects for line in OF_A_PROJECT]
        return {
            line: [json.loads(each) for each in self.run(f"{line} --json").splitlines()]
            for line in (*OF_THE_STORE, *lines)
        }


def dump_of_file(path):
    with closing(sqlite3.connect(path)) as db:
        (application_id,) = db.execute("pragma application_id").fetchone()
        return "\n".join([f"PRAGMA application_id = {application_id};", *db.iterdump(), ""])


def dump_of_database(url):
    dump = subprocess.check_output([program("pg_dump"), url], text=True)
    noise = r"(?m)^(--|-- Name: .*|\\(un)?restrict .*)\n"
    return re.sub(r"\n{3,}", "\n\n", re.sub(noise, "", dump))


def without_the_host(text):
    """A run names its node as HOST:PID:NONCE, which no digest covers."""
    return re.sub(rf"\b{re.escape(socket.gethostname())}(?=:\d+:)", "node.example", text)


def record(checkout, cli, target):
    panel = add_rows(make_panel(cli.folder / "panel", ROWS, ENVS), "Subscriptions", SUBSCRIPTION)
    release = Release(checkout, cli)
    release.live()
    outputs = json.dumps(release.outputs(), ensure_ascii=False, indent=1)
    if cli.engine == "sqlite":
        dump = dump_of_file(cli.location)
    else:
        dump = dump_of_database(cli.server.url(cli.database))
    unwanted = shutil.ignore_patterns("panel", "store.sqlite", "nodes")
    shutil.copytree(cli.folder, target, ignore=unwanted)
    (target / "outputs.json").write_text(without_the_host(outputs) + "\n", "utf-8")
    (target / "store.sql").write_text(without_the_host(dump), "utf-8")
    (target / "panel.sql").write_text(dump_of_file(panel), "utf-8")


if __name__ == "__main__":
    checkout, target = Path(sys.argv[1]).resolve(), Path(sys.argv[2])
    with tempfile.TemporaryDirectory() as folder:
        record(checkout, Driver(Path(folder)), target / "sqlite")
    with tempfile.TemporaryDirectory() as folder, Server(**HASTY) as server:
        server.sql("create database cron")
        cli = PostgresDriver(Path(folder), server, "cron")
        Release(checkout, cli).run(f"db migrate --db {server.url('cron')}")
        server.sql(f"create role first login in role {JOB_ROLES}")
        server.sql("create role ann login")
        server.sql("grant connect on database cron to first")
        record(checkout, cli, target / "postgres")
    shutil.copy(checkout / "sql" / "postgres" / "grants" / "roles.sql", target / "postgres")
