"""Take each named rule out of the schema in turn, and see that a raw-SQL test then fails.

python -m tests.faults.mutate [RULE]...
"""

import inspect
import os
import re
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from tests.rules import rules_of
from tests.support.sql.database import Database

UNBREAKABLE = {"database_is_utf8"}  # by a store that has been migrated


def take_out_of_sqlite(db, rule):
    db.run("pragma writable_schema = on")
    for row, sql in db.run("select rowid, sql from sqlite_schema where sql like ?", f"%{rule}%"):
        sql = sql.replace(f"raise(abort, '{rule}')", "null")
        sql = re.sub(rf"(constraint {rule}\s+check \()", r"\1 true or ", sql)
        # A key cannot be dropped, so it is made to give way.
        key = rf"(constraint {rule} (?:(?:primary key|unique) \([^)]*\)|primary key))"
        sql = re.sub(key, r"\1 on conflict replace", sql)
        sql = sql.replace(f"UNIQUE INDEX {rule}", f"INDEX {rule}")
        db.run("update sqlite_schema set sql = ? where rowid = ?", sql, row)
    db.run("pragma writable_schema = reset")


def take_out_of_postgres(db, rule):
    db.run("reset session authorization")
    for (table,) in db.run(
        "select conrelid::regclass::text from pg_constraint where conname = ? and contype <> 't'",
        rule,
    ):
        db.run(f"alter table {table} drop constraint {rule} cascade")
    db.run(f"drop index if exists {rule}")
    (refuse,) = db.run("select pg_get_functiondef('refuse'::regproc)")[0]
    db.run(refuse.replace("begin", f"begin if rule = '{rule}' then return; end if;", 1))
    if rule == "ql3_cluster_legacy_env_plan_digest_check":  # which its guard raises too
        (guard,) = db.run("select pg_get_functiondef('env_plans_guard'::regproc)")[0]
        db.run(guard.replace("if new.plan_digest", "if false and new.plan_digest"))
    if rule == "name_means_one_task":  # which is raised with a hint
        (finder,) = db.run("select pg_get_functiondef('task_named'::regproc)")[0]
        db.run(finder.replace("raise integrity_constraint_violation", "raise debug"))
    db.log_in("owner")


class Mutator:
    def __init__(self, engine, chosen):
        self.engine, self.chosen, self.rule, self.survivors = engine, set(chosen), None, []

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef):
        db = yield
        if fixturedef.argname == "empty" and self.rule:
            {"sqlite": take_out_of_sqlite, "postgres": take_out_of_postgres}[db.engine](
                db, self.rule
            )
        return db

    def outcomes(self, item):
        item._initrequest()
        if self.rule and "empty" not in item.fixturenames:  # a store of its own, to take it out of
            item.fixturenames.append("empty")
        # Naming another test as the next keeps the session's server up.
        following = next(other for other in item.session.items if other.module is not item.module)
        return [report.outcome for report in runtestprotocol(item, False, following)]

    def may_matter(self, item):
        text = inspect.getsource(item.module)
        if "corpus" in item.fixturenames and not os.environ.get("CRONLEDGER_CORPUS"):
            return False  # it would be skipped
        is_general = item.path.name == "test_sql_append_only.py"  # it builds the rules' names
        return not self.chosen or is_general or any(rule in text for rule in self.chosen)

    def pytest_runtestloop(self, session):
        expecting, refuses = defaultdict(list), Database.refuses

        def noting(db, rule, *, postgres=None):
            expected = postgres if postgres and db.engine == "postgres" else rule
            expecting[expected].append(item)
            return refuses(db, rule, postgres=postgres)

        own = [item for item in session.items if item.callspec.params["engine"] == self.engine]
        with pytest.MonkeyPatch.context() as patched:
            patched.setattr(Database, "refuses", noting)
            for item in filter(self.may_matter, own):
                assert set(self.outcomes(item)) == {"passed"}, item.nodeid

        rules = sorted(rules_of(self.engine) - UNBREAKABLE)
        rules = [rule for rule in rules if rule in self.chosen or not self.chosen]
        for self.rule in rules:
            naming = [item for item in own if self.rule in inspect.getsource(item.function)]
            tried = (self.outcomes(item)[:2] for item in expecting[self.rule] + naming)
            if ["passed", "failed"] not in tried:  # the test itself, not its set-up
                self.survivors.append(self.rule)
                print(f"{self.engine}: no test failed without {self.rule}", flush=True)
        print(f"{self.engine}: took out {len(rules)} rules in turn", flush=True)
        return True


def has_failed(engine):
    mutator, files = Mutator(engine, sys.argv[1:]), map(str, Path("tests").glob("*/test_sql_*.py"))
    status = pytest.main([*files, "--quiet", "--capture=no", "--tb=no"], [mutator])
    return bool(status or mutator.survivors)


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        sys.exit(any(list(pool.map(has_failed, ("sqlite", "postgres")))))
