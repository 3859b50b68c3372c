"""Transactions that meet, on real connections."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from psycopg.errors import SerializationFailure

from cronledger.adoption.envs.plan_ledger import publish_plan
from cronledger.adoption.tasks.publish import publish
from cronledger.keys.home import Home
from cronledger.keys.keyring import Keyring
from cronledger.model.errors.refusal import Refusal
from cronledger.panel.source import PanelLocation
from cronledger.store.base import Role
from cronledger.store.connect import connect
from cronledger.store.policy import Actor
from tests.support.serving import wait_for
from tests.support.sql.batches import Batch
from tests.support.sql.database import Postgres
from tests.support.sql.plans import PLANS, intent, secret_ref

pytestmark = pytest.mark.only("postgres")

CHANGES = {
    "role_revoked": "bind_role(gen_random_uuid(), 'default', 'ann', null)",
    "project_archived": "set_project_status(gen_random_uuid(), 'default', 'archived')",
}


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as threads:
        yield threads


@pytest.fixture
def session(cli, pool):
    """Opens raw connections, which close before the pool waits for its threads."""
    opened = []

    def open_as(login):
        opened.append(Postgres(cli.server.url(cli.database)))
        opened[-1].log_in(login)
        return opened[-1]

    yield open_as
    for db in opened:
        db.connection.close()


@pytest.fixture
def publish_as_ann(cli, panel):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "admin")
    decision = cli.decision(panel, *cli.as_user("ann"))

    def run(during=lambda stage: None):
        keyring = Keyring(Home(cli.home), "decision")
        with connect(cli.as_user("ann")[1], Role.MANAGER) as store:
            watch = {"progress": lambda stage, *_: during(stage)}
            return publish(store, "ann", keyring, decision, PanelLocation(panel), **watch).status

    return run


def until_someone_waits(cli):
    waiting = "select from pg_stat_activity where wait_event_type = 'Lock'"
    deadline = time.monotonic() + 30
    while not cli.sql(f"select exists ({waiting})")[0][0]:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def operations(cli):
    return [(event["operation"], event["outcome"]) for event in cli.records("audit")[-2:]]


@pytest.mark.parametrize("reason", CHANGES)
def test_a_change_that_holds_the_project_comes_first(cli, session, pool, publish_as_ann, reason):
    changer = session("first")
    changer.run("begin")
    changer.run(f"select {CHANGES[reason]}")
    publishing = pool.submit(publish_as_ann)
    until_someone_waits(cli)
    changer.run("commit")
    with pytest.raises(Refusal, match=reason):
        publishing.result()
    assert (cli.adopted(), operations(cli)[-1]) == ([0, 0, 0], ("task.adopt", "denied"))


@pytest.mark.parametrize("reason", CHANGES)
def test_a_change_during_a_publish_comes_after_it(cli, session, pool, publish_as_ann, reason):
    changes = []

    def change(stage):
        if stage == "Publishing":
            changes.append(pool.submit(session("first").run, f"select {CHANGES[reason]}"))
            until_someone_waits(cli)

    assert publish_as_ann(change) == "created"
    changes[0].result()
    assert (cli.adopted(), operations(cli)[0]) == ([4, 5, 1], ("task.adopt", "allowed"))


def test_a_snapshot_from_before_a_revocation_cannot_publish(cli, session, publish_as_ann):
    stale = session("owner")
    stale.begin()
    stale.count("projects")
    cli.ok("role", "revoke", "ann")
    with pytest.raises(SerializationFailure):
        Batch(stale, subject="ann", project_id="default").begin()


@pytest.mark.parametrize(
    "write",
    [
        "create_project(gen_random_uuid(), 'hers')",
        "add_subject(gen_random_uuid(), 'viewer', 'user')",
        "set_password(gen_random_uuid(), 'first', 'none', sha256(''))",
        "move_secrets(gen_random_uuid(), null)",
    ],
)
def test_a_snapshot_from_before_a_revocation_cannot_manage_the_store(cli, session, write):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "owner")
    stale = session("owner")
    stale.run("begin isolation level repeatable read")
    stale.count("projects")
    cli.ok("role", "revoke", "ann")
    stale.log_in("ann")
    stale.run("set role ql3_operator" if "move" in write else "set role ql3_admin")
    with pytest.raises(SerializationFailure):
        stale.run(f"select {write}")


def test_an_owner_who_waited_for_her_revocation_creates_no_project(cli, session, pool):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "owner")
    changer, ann = session("first"), session("ann")
    changer.run("begin")
    changer.run(f"select {CHANGES['role_revoked']}")
    ann.run("set role ql3_admin")
    asking = pool.submit(ann.value, "select reason from create_project(gen_random_uuid(), 'hers')")
    until_someone_waits(cli)
    changer.run("commit")
    assert asking.result() == "owner_required"


def test_a_retry_reads_its_stream_from_the_start(cli, session, publish_as_ann):
    """A rival reads what the batch writes, and writes what it has read, so one must start again."""
    rival, script_tokens = session("owner"), []

    def cross(stage):
        if stage == "Publishing":
            script_tokens.append(stage)
            if len(script_tokens) == 1:
                rival.begin()
                rival.count("audit_events")
                rival.ask("record_decision", "owner", operation="x", project_id=None, target=None)
                rival.run("commit")

    assert publish_as_ann(cross) == "created"
    assert (len(script_tokens), cli.adopted(), cli.result("verify")["status"]) == (
        2,
        [4, 5, 1],
        "ok",
    )


def test_eight_raw_publishers_of_one_batch(cli, session, pool, publish_as_ann):
    """No lock on a panel's file, and no queue, puts these in order."""
    facts = Batch(session("owner"), project_id="default").facts

    def publish_raw(db):
        while True:
            db.begin()
            try:
                batch = Batch(db, subject="ann", **facts)
                if not (replayed := batch.begin()[0][0]):
                    batch.write_rows()
                    batch.seal()
                db.run("commit")
                return replayed
            except SerializationFailure:
                db.run("rollback")

    answers = pool.map(publish_raw, [session("owner") for _ in range(8)])
    assert (sorted(answers), cli.adopted()) == ([False] + [True] * 7, [2, 2, 1])


def plan_as_first(cli, wanted, hook=None):
    with connect(cli.location, Role.MANAGER) as store:
        actor = Actor(store, "first", "default")
        return publish_plan(actor, lambda: wanted, hook and partial(hook, store))


@pytest.fixture
def wanted():
    return intent(projectId="default", secretRef=secret_ref(project_id="default"))


def test_eight_publishers_of_one_plan(cli, pool, wanted):
    def linger(store, plan):
        time.sleep(0.3)

    published = list(pool.map(lambda _: plan_as_first(cli, wanted, linger), range(8)))
    assert sorted(each.status for each in published) == ["created"] + ["existing"] * 7
    assert len({each.plan["planDigest"] for each in published}) == 1


def test_a_plan_beside_an_archiving_comes_before_it(cli, wanted):
    published = plan_as_first(cli, wanted, lambda *_: cli.ok("project", "archive", "default"))
    assert published.status == "created"
    assert [operation for operation, _ in operations(cli)] == ["env.plan", "project.archive"]
    with pytest.raises(Refusal, match="project_archived"):
        plan_as_first(cli, wanted | {"planId": "second", "mutationId": "second"})


@pytest.mark.parametrize(
    ("state", "attempts"), [("40001", 4), ("40P01", 4), ("55P03", 4), ("57014", 1)]
)
def test_the_hook_shares_the_transaction_and_its_three_retries(cli, wanted, state, attempts):
    seen = []

    def fail(store, plan):
        names = ("transaction_isolation", "statement_timeout", "lock_timeout")
        shown = [store.connection.execute(f"show {name}").fetchone()[name] for name in names]
        seen.append(shown)
        store.run_script(f"do $$ begin raise sqlstate '{state}'; end $$")

    with pytest.raises(Refusal):
        plan_as_first(cli, wanted, fail)
    assert seen == [["serializable", "30s", "2s"]] * attempts
    assert cli.sql(f"select count(*) from {PLANS}") == [(0,)]


def test_subscriptions_that_are_added_at_once_each_get_an_id(cli):
    waiting = "select count(*) from pg_stat_activity"
    waiting += " where datname = current_database() and wait_event_type = 'Lock'"
    with cli.holding("select from ql3.projects for update"):
        adding = [cli.spawn("subscription", "add", f"https://h.invalid/a/{n}.git") for n in "bc"]
        wait_for(lambda: cli.sql(waiting) == [(2,)] or any(each.poll() for each in adding))
    assert [each.communicate()[1] for each in adding] == ["", ""]
    assert [each["id"] for each in cli.records("subscription", "list")] == [1, 2]
