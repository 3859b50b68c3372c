"""A migration from start to end, and what must be true after a fault at any stage of it."""

import multiprocessing
import os
import shutil
import signal
import sqlite3
import time
from contextlib import contextmanager

import psycopg
import pytest

from cronledger.store.base import Store
from tests.support.panels import make_panel

IS_FULL_LENGTH = os.environ.get("FAULTS") == "full"
STAGES = ("migrate", "publish", "apply", "set", "rotate")
TASKS = 1500 if IS_FULL_LENGTH else 300
_COUNTED = """schema_migrations task_revisions trigger_revisions legacy_adoptions env_receipts
    env_steps environments audit_events""".split()


@contextmanager
def killing_after(query, pid_of):
    """As soon as a store has run this query, SIGKILL goes to the process `pid_of(store)`."""
    call = Store.call

    def call_and_kill(store, name, /, **parameters):
        row = call(store, name, **parameters)
        if name == query:
            os.kill(pid_of(store), signal.SIGKILL)
        return row

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(Store, "call", call_and_kill)
        yield


class Journey:
    def __init__(self, cli):
        self.cli = cli
        self.panel = make_panel(cli.folder / "panel", [{}] * TASKS, [("COOKIE", "old")])
        self._source_bytes = self.panel.read_bytes()
        self.decision, self.env_decision = cli.folder / "decision", cli.folder / "env decision"
        self.commands = {
            "migrate": ("db", "migrate"),
            "publish": ("publish", self.decision, self.panel),
            "apply": ("env", "apply"),
            "set": ("env", "set", "COOKIE"),
            "rotate": ("keys", "rotate"),
        }

    def prepare(self, stage):
        """What lies between the stage before and this one."""
        cli, sheet = self.cli, self.cli.folder / "env sheet"
        if stage == "publish":
            cli.ok("init")
            cli.decision(self.panel, "--expires-in", "30m")
        elif stage == "apply":
            cli.ok("env", "review", self.panel, "-o", sheet)
            cli.ok("env", "sign", sheet, self.panel, "-o", self.env_decision)
            cli.ok("env", "plan", self.env_decision, self.panel)

    def reach(self, stage):
        for earlier in STAGES[: STAGES.index(stage)]:
            self.prepare(earlier)
            self.complete(earlier)
        self.prepare(stage)

    def attempt(self, stage):
        return self.cli.run(*self.commands[stage], input="new")

    def complete(self, stage):
        return self.cli.ok(*self.commands[stage], input="new")

    def start(self, stage):
        """In a fork, so that a fault falls in the work and not in Python's start."""
        child = multiprocessing.get_context("fork").Process(target=self.attempt, args=[stage])
        child.start()
        return child

    def seconds_of(self, stage):
        started = time.monotonic()
        self.start(stage).join()
        return time.monotonic() - started

    def state(self):
        try:
            counts = ", ".join(f"(select count(*) from {table})" for table in _COUNTED)
            return self.cli.sql(f"select {counts}")[0]
        except (sqlite3.OperationalError, psycopg.errors.UndefinedTable):
            return None

    def check(self, stage, before, after):
        """Whole or absent, sound, and finished by the same command. Says whether it was whole."""
        found = self.state()
        assert found in (before, after)
        if found is not None:
            assert self.cli.result("verify")["status"] == "ok"
        assert self.panel.read_bytes() == self._source_bytes
        self.complete(stage)
        assert self.state() == after or (stage, found) == ("rotate", after)
        if stage in STAGES[2:]:
            assert self.cli.ok("env", "get", "COOKIE") == ("old\n" if stage == "apply" else "new\n")
        return found == after

    def save(self):
        self._copy(self.cli.home, self.cli.folder / "saved", "journey", "saved")

    def restore(self):
        self._copy(self.cli.folder / "saved", self.cli.home, "saved", "journey")

    def _copy(self, folder, to_folder, database, to_database):
        shutil.rmtree(to_folder, ignore_errors=True)
        if folder.exists():
            shutil.copytree(folder, to_folder)
        if self.cli.engine == "postgres":
            self.cli.server.sql(f"drop database if exists {to_database} with (force)")
            self.cli.server.sql(f"create database {to_database} template {database}")

    def rehearse(self, stage):
        """Reach the stage and save that state. Returns it, the next one, and the time between."""
        self.reach(stage)
        self.save()
        before, seconds = self.state(), self.seconds_of(stage)
        after = self.state()
        assert after != before
        self.restore()
        return before, after, seconds
