"""Publishing a signed decision, and all that may stop it."""

import os
import shutil
import sqlite3
import tarfile
import time
from uuid import UUID, uuid4

import pytest

from cronledger.adoption.tasks.publish import publish
from cronledger.keys.home import Home
from cronledger.keys.keyring import Keyring
from cronledger.model.errors.refusal import Refusal
from cronledger.panel.source import located
from cronledger.store.connect import connect
from tests.support.panels import edit

NOTHING = [0, 0, 0]


@pytest.fixture
def decision(cli, panel):
    return cli.decision(panel)


def test_again_is_existing(cli, panel, decision):
    first = cli.result("publish", decision, panel)
    events = cli.records("audit")
    assert cli.result("publish", decision, panel) == first | {"status": "existing"}
    assert (first["status"], cli.adopted(), cli.records("audit")) == ("created", [4, 5, 1], events)
    assert events[-1]["event_id"] == first["mutation_id"]
    task = cli.result("task", "show", 1)
    ids = [first["mutation_id"], task["mutation_id"], *(t["mutation_id"] for t in task["triggers"])]
    assert ({UUID(each).version for each in ids}, len(set(ids))) == ({4}, 4)


def test_conflicts(cli, panel, decision):
    second = cli.decision(panel, name="second")
    used = cli.result("publish", decision, panel)["mutation_id"]
    cli.refused("decision_conflict", "publish", decision, panel, "--mutation-id", uuid4())
    cli.refused("mutation_conflict", "publish", second, panel, "--mutation-id", used)
    cli.refused("task_id_is_unique", "publish", second, panel)
    assert cli.adopted() == [4, 5, 1]


def test_eight_publishers_make_one_batch(cli, panel, decision):
    processes = [cli.spawn("publish", decision, panel) for _ in range(8)]
    answers = sorted(process.communicate()[0].partition(":")[0] for process in processes)
    assert (answers, cli.adopted()) == (["created"] + ["existing"] * 7, [4, 5, 1])


def rewritten(change):
    return lambda path: path.write_bytes(change(path.read_bytes()))


def replace_with_link(path):
    path.symlink_to(path.rename(path.with_name("real")))


def replace_with_pipe(path):
    path.unlink()
    os.mkfifo(path, 0o600)


@pytest.mark.parametrize(
    ("code", "spoil"),
    [
        ("decision_signature_invalid", rewritten(lambda b: b.replace(b" adopt 2", b" skip 0"))),
        ("decision_signature_invalid", rewritten(lambda b: b.replace(b'AtMs":1', b'AtMs":2'))),
        ("decision_signature_invalid", rewritten(lambda b: b + b"\n")),
        ("decision_truncated", rewritten(lambda b: b[:-5])),
        ("decision_truncated", rewritten(lambda b: b[: len(b) // 2])),
        ("decision_truncated", rewritten(lambda b: b"")),
        ("decision_malformed", rewritten(lambda b: b"<html>\n")),
        ("file_is_symlink", replace_with_link),
        ("file_not_regular", replace_with_pipe),
        ("file_not_private", lambda path: path.chmod(0o644)),
        ("file_missing", lambda path: path.unlink()),
    ],
)
def test_a_spoilt_decision_file(cli, panel, decision, code, spoil):
    spoil(decision)
    cli.refused(code, "publish", decision, panel)
    assert cli.adopted() == NOTHING


def test_an_expired_decision_replays_but_never_creates(cli, panel):
    stale = cli.decision(panel, "--expires-in", "0.001s", name="stale")
    cli.refused("decision_expired", "publish", stale, panel)
    assert cli.adopted() == NOTHING

    sheet, brief = cli.sheet(panel), cli.folder / "brief"
    expiry = cli.result("sign", sheet, panel, "-o", brief, "--expires-in", "2s")["expires_at_ms"]

    def outlast_it(stage):
        time.sleep(max(0, expiry / 1000 + 0.01 - time.time()))

    assert publish_while(cli, brief, panel, outlast_it).status == "created"
    assert cli.result("publish", brief, panel)["status"] == "existing"


def test_expiry_is_judged_with_the_file_before_the_policy_is_asked(cli, panel):
    stale = cli.decision(panel, "--expires-in", "0.001s")
    cli.ok("user", "add", "ann")
    events = cli.records("audit")
    cli.refused("decision_expired", "publish", stale, panel, *cli.as_user("ann"))
    assert cli.records("audit") == events


def test_a_backup_swapped_mid_publish(cli, panel, decision):
    with tarfile.open(backup := cli.folder / "data.tgz", "w:gz") as tar:
        tar.add(panel, "data/db/database.sqlite")
    twin = shutil.copy2(backup, cli.folder / "twin")

    def swap(stage):
        if stage == "Publishing":
            twin.replace(backup)

    with pytest.raises(Refusal, match="source_swapped"):
        publish_while(cli, decision, backup, swap)
    assert cli.adopted() == NOTHING


def test_a_decision_lives_half_an_hour_at_most(cli, panel):
    signing = ("sign", cli.sheet(panel), panel, "-o", cli.folder / "d", "--expires-in")
    cli.refused("decision_lifetime_in_range", *signing, "31m")
    cli.ok(*signing, "30m")


def test_a_destroyed_key_is_not_left_in_the_draft_of_a_killed_rotation(cli):
    old, keyring = cli.result("keys", "list")["id"], cli.home / "keyrings" / "decision.json"
    keyring.with_name(".draft-killed").write_bytes(keyring.read_bytes())
    cli.ok("keys", "rotate")
    cli.ok("keys", "retire", old, "--destroy")
    assert [path for path in keyring.parent.iterdir() if old in path.read_text()] == []


def test_keys_rotate_and_retire(cli, panel, decision):
    old = cli.result("keys", "list")["id"]
    cli.refused("key_is_active", "keys", "retire", old)
    cli.refused("key_unknown", "keys", "retire", "feed")
    new = cli.result("keys", "rotate")["keys"]["decision"]
    assert new in cli.decision(panel, name="newer").read_text()
    cli.ok("publish", decision, panel)
    cli.ok("keys", "retire", old)
    cli.refused("decision_key_unknown", "publish", decision, panel)


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("update Crontabs set command = 'task x.js' where id = 2", "Row 2 of the panel was edited"),
        ("update Crontabs set name = 'x' where id = 4", "Row 4 of the panel was edited"),
        ("delete from Crontabs where id = 6", "Row 6 of the panel was removed"),
        ("insert into Crontabs (command) values ('x')", "Row 7 of the panel was added"),
    ],
)
def test_a_row_changed_after_review(cli, panel, decision, statement, said):
    edit(panel, statement)
    assert said in cli.refused("source_changed", "publish", decision, panel)
    assert cli.adopted() == NOTHING


def test_run_state_does_not_void_a_review(cli, panel, decision):
    edit(panel, "update Crontabs set status = 0, pid = 7, saved = 1, updatedAt = 'later'")
    assert cli.result("publish", decision, panel)["status"] == "created"


def publish_while(cli, decision, panel, meddle):
    """Calls `meddle` as the panel is checked, and again inside the write transaction."""
    keyring = Keyring(Home(cli.home), "decision")
    with connect(cli.location) as store, located(panel) as source:
        return publish(
            store,
            cli.first_user,
            keyring,
            decision,
            source,
            progress=lambda stage, *_: meddle(stage),
        )


@pytest.mark.parametrize("code", ["source_swapped", "decision_swapped"])
def test_a_file_swapped_mid_publish(cli, panel, decision, code):
    swapped = panel if code == "source_swapped" else decision
    twin = shutil.copy2(swapped, cli.folder / "twin")

    def swap(stage):
        if stage == "Publishing":
            twin.replace(swapped)

    with pytest.raises(Refusal, match=code):
        publish_while(cli, decision, panel, swap)
    assert cli.adopted() == NOTHING


def test_the_panel_cannot_commit_during_a_publish(cli, panel, decision):
    stages = []

    def try_to_write(stage):
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            sqlite3.connect(panel, timeout=0, isolation_level=None).execute("delete from Crontabs")
        stages.append(stage)

    publish_while(cli, decision, panel, try_to_write)
    assert "Publishing" in stages


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (("role", "revoke", "ann"), "role_revoked"),
        (("role", "grant", "ann", "operator"), "role_lacks_permission"),
        (("project", "archive", "default"), "project_archived"),
    ],
)
def test_a_denial_leaves_one_audit_row(cli, panel, change, code):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "admin")
    decision = cli.decision(panel, *cli.as_user("ann"))
    cli.ok(*change)
    before = cli.records("audit")
    cli.refused(code, "publish", decision, panel, *cli.as_user("ann"))
    *same, event = cli.records("audit")
    assert (same, cli.adopted()) == (before, NOTHING)
    assert (event["operation"], event["outcome"], event["reason"]) == ("task.adopt", "denied", code)


def test_an_agent_needs_approval(cli, panel):
    cli.ok("user", "add", "bot", "--agent")
    cli.ok("role", "grant", "bot", "admin")
    cli.refused("agent_needs_approval", "adopt", panel, "--yes", *cli.as_user("bot"))
    assert (cli.records("audit")[-1]["outcome"], cli.adopted()) == ("approval_required", NOTHING)
    assert cli.records("task", "list", *cli.as_user("bot")) == []


def test_an_unknown_project_has_no_policy(cli, panel):
    sheet, decision = cli.sheet(panel, "--project", "nowhere"), cli.folder / "decision"
    cli.ok("sign", sheet, panel, "-o", decision)
    cli.refused("policy_unavailable", "publish", decision, panel)
    assert cli.records("audit")[-1]["outcome"] == "authorization_unavailable"
    assert cli.adopted() == NOTHING


def test_the_reviewer_publishes_where_the_decision_says(cli, panel, decision):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "admin")
    cli.refused("publisher_is_the_reviewer", "publish", decision, panel, *cli.as_user("ann"))
    cli.refused("project_mismatch", "publish", decision, panel, "--project", "other")
    unfit = {"sqlite": "cluster", "postgres": "edge"}[cli.engine]
    cli.refused("profile_fits_engine", "adopt", panel, "--yes", "--profile", unfit)
    assert cli.adopted() == NOTHING
