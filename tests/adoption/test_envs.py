"""Moving a panel's Envs."""

import json
import re
import subprocess

import pytest

from cronledger.adoption import sequence
from cronledger.adoption.envs import adopt
from tests.support.panels import add_envs, edit, make_panel
from tests.support.server import program

OFF = {"status": 1}
ENVS = [
    ("COOKIE", "CANARY_a", {"position": 2, "remarks": "main"}),
    ("COOKIE", "CANARY_off", OFF),
    ("COOKIE", "CANARY_b", {"position": 1}),
    ("COOKIE", " CANARY_pinned", {"isPinned": 1}),
    ("BIG_TOKEN", "$(echo CANARY) \\ ' 密码\n2"),
    ("bad-name", "CANARY_dash"),
    (None, b"\xff\0", {"status": None}),
]
VARIABLES = {"COOKIE": "CANARY_pinned&CANARY_a&CANARY_b", "BIG_TOKEN": ENVS[4][1]}


@pytest.fixture
def source(panel):
    return add_envs(panel, ENVS)


def held(cli):
    return {task["held"] for task in cli.records("task", "list")}


def revisions(cli):
    return {task["revision"] for task in cli.records("task", "list")}


def signed(cli, source, change=lambda text: text):
    sheet, decision = cli.folder / "env sheet", cli.folder / "env decision"
    cli.ok("env", "review", source, "-o", sheet)
    sheet.write_text(change(sheet.read_text()))
    cli.ok("env", "sign", sheet, source, "-o", decision)
    return decision


def test_adopt_does_it_all_once(fresh, source):
    envs = fresh.result("adopt", source, "--yes")["envs"]
    assert [envs[key] for key in ("rows", "active", "preserved", "variables")] == [7, 4, 3, 2]
    assert (fresh.variables(), held(fresh), revisions(fresh)) == (VARIABLES, {False}, {2})
    events = fresh.records("audit")
    assert fresh.result("adopt", source, "--yes")["envs"] is None
    assert (fresh.records("audit"), fresh.result("verify")["secrets"]) == (events, 1)


def test_stage_by_stage(cli, source):
    cli.ok("publish", cli.decision(source), source)
    assert held(cli) == {True}
    decision = signed(cli, source, lambda text: re.sub(r"adopt(.*BIG_TOKEN)", r"SKIP\1", text))
    assert "CANARY" not in decision.read_text() + cli.ok("env", "inspect", source)
    planned = cli.result("env", "plan", decision, source)
    assert cli.result("env", "plan", decision, source) == planned | {"status": "existing"}
    assert (planned["preserved"], held(cli), cli.variables()) == (4, {True}, {})

    assert cli.result("env", "apply")["tasks"] == 4
    assert cli.variables() == {"COOKIE": VARIABLES["COOKIE"]}
    cli.ok("env", "enable", "BIG_TOKEN")
    assert cli.result("env", "apply", planned["plan_id"])["status"] == "existing"
    assert cli.variables() == VARIABLES
    for status in ("created", "existing"):
        assert re.search(f"(?s)^{status}.*plain text", cli.ok("env", "complete"))
    cli.refused("completion_is_final", "env", "rollback")


def test_a_rollback_goes_back_to_what_the_project_had(cli, source):
    cli.ok("env", "set", "COOKIE", input="mine")
    cli.ok("env", "set", "OWN", input="kept")
    cli.ok("adopt", source, "--yes")
    assert cli.variables() == VARIABLES | {"OWN": "kept"}
    cli.ok("adopt", source, "--yes", "--accept-shell")
    assert [cli.result("env", "rollback")["status"] for _ in range(2)] == ["created", "existing"]
    assert (cli.variables(), held(cli)) == ({"COOKIE": "mine", "OWN": "kept"}, {True})
    assert cli.sql("select distinct recipe_json from current_tasks") == [('{"secretRef":null}',)]
    assert cli.result("verify")["status"] == "ok"


def test_each_decision_has_its_own_domain(cli, source):
    cli.refused("decision_malformed", "env", "plan", cli.decision(source), source)
    cli.refused("decision_malformed", "publish", signed(cli, source), source)


def test_a_value_changed_after_signing(cli, source):
    decision = signed(cli, source)
    edit(source, "update Envs set value = 'new' where id = 1")
    cli.refused("env_source_changed", "env", "plan", decision, source)


def test_an_operator_cannot_plan(cli, source):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "operator")
    cli.env["CRONLEDGER_USER" if cli.engine == "sqlite" else "CRONLEDGER_DB"] = cli.as_user("ann")[
        1
    ]
    cli.refused("role_lacks_permission", "env", "plan", signed(cli, source), source)
    assert cli.records("audit")[-1]["outcome"] == "denied"


@pytest.mark.parametrize(("module", "stage"), [(sequence, "migrate_envs"), (adopt, "take_step")])
def test_interrupted_between_stages_the_same_command_finishes(
    cli, source, monkeypatch, module, stage
):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(module, stage, interrupt)
        assert cli.run("adopt", source, "--yes").exit_code == 1
    assert held(cli) == {True}
    assert cli.result("adopt", source, "--yes")["envs"]["status"] == "created"
    assert (cli.variables(), held(cli), len(cli.sql("select * from env_plans"))) == (
        VARIABLES,
        {False},
        1,
    )


@pytest.mark.parametrize(
    ("tasks", "envs", "options", "kept"),
    [
        (1, [], (), 0),
        (1, [("A", "a", OFF)], (), 1),
        (1, [("A", "a")], ("--skip-env", "A"), 1),
        (0, [("A", "a")], (), 1),
    ],
)
def test_nothing_to_bind_needs_no_plan_and_loses_nothing(cli, tmp_path, tasks, envs, options, kept):
    cli.ok("adopt", make_panel(tmp_path / "p", [{}] * tasks, envs), "--yes", *options)
    assert (cli.sql("select * from env_plans"), held(cli)) == ([], {False} if tasks else set())
    assert len(cli.records("env", "list")) == kept
    if kept:
        assert cli.ok("env", "get", "--row", 1) == "a\n"


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ("CANARY\0b", "env_value_invalid"),
        (b"CANARY\xff", "env_value_invalid"),
        ("x" * 1024 * 1024, "env_total_too_large"),
    ],
    ids=["nul", "bytes", "long"],
)
def test_a_bad_value_is_named_before_anything_is_written(cli, source, value, code):
    add_envs(source, [("ODD", value)])
    said = cli.refused(code, "adopt", source, "--yes")
    assert ("--skip-env ODD" in said, "CANARY" in said, cli.adopted()) == (True, False, [0, 0, 0])
    cli.ok("adopt", source, "--yes", "--skip-env", "ODD")
    assert cli.variables() == VARIABLES
    cli.refused(code, "env", "enable", "ODD")


def test_the_limits(cli, tmp_path):
    cookies = [("JD_COOKIE", f"pt_key={n:0200};pt_pin={n};") for n in range(200)]
    cli.ok("adopt", make_panel(tmp_path / "many", [{}], cookies), "--yes")
    assert len(cli.variables()["JD_COOKIE"].split("&")) == 200

    long = make_panel(tmp_path / "long", [{}], [("LONG", "x" * 130_000)])
    if cli.engine == "sqlite":
        cli.ok("adopt", long, "--yes", "--project", "long")
        assert len(cli.variables("--project", "long")["LONG"]) == 130_000
    else:
        assert "65,536" in cli.refused("env_total_too_large", "adopt", long, "-y", "--project", "l")
    heavy = make_panel(tmp_path / "heavy", [{}], [("OFF", "x" * 4 * 1024 * 1024, OFF)])
    cli.refused("env_rows_within_limit", "adopt", heavy, "--yes", "--project", "heavy")


@pytest.mark.only("postgres")
def test_nothing_read_from_envs_reaches_the_server(cli, source):
    logged = cli.server.log.stat().st_size
    cli.ok("adopt", source, "--yes")
    cli.ok("env", "set", "BIG_TOKEN", input="CANARY_new")
    cli.ok("keys", "rotate")
    cli.ok("env", "get", "BIG_TOKEN")
    dump = subprocess.check_output([program("pg_dump"), cli.server.url(cli.database)])
    seen = (dump + cli.server.log.read_bytes()[logged:]).decode()
    envelopes = [json.loads(path.read_text()) for path in cli.home.glob("secrets/*/*")]
    hidden = [envelope[key] for envelope in envelopes for key in ("keyId", "nonce", "ciphertext")]
    assert (len(envelopes), "publish_env_plan($1)" in seen) == (3, True)
    assert [text for text in ("BIG_TOKEN", "CANARY", *hidden) if text in seen] == []


def test_no_rollback_to_a_version_whose_key_is_gone(cli, source):
    cli.ok("env", "set", "OWN", input="kept")
    old = cli.records("keys", "list")[-1]["id"]
    cli.ok("adopt", source, "--yes")
    cli.ok("keys", "rotate")
    cli.ok("keys", "retire", old, "--yes")
    cli.refused("secret_key_unknown", "env", "rollback")
    assert cli.variables() == VARIABLES | {"OWN": "kept"}


def test_a_new_plan_keeps_the_skips_of_a_stale_one(cli, source):
    cli.ok("publish", cli.decision(source), source)
    decision = signed(cli, source, lambda text: re.sub(r"adopt(.*BIG_TOKEN)", r"skip\1", text))
    cli.ok("env", "plan", decision, source)
    cli.ok("task", "disable", 1)
    cli.refused("plan_heads_are_unmoved", "env", "apply")
    cli.ok("adopt", source, "--yes")
    assert cli.variables() == {"COOKIE": VARIABLES["COOKIE"]}
