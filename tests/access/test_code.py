"""An operator at each front end, what is said of scopes, and who can read the token files."""

import json
import os
import pwd
import re
import tempfile
from pathlib import Path

import pytest

from tests.support.console_client import P

CODE_FIELD = re.compile(r'id="f-(command|\w+_hook|work_dir|log_name|url|branch|needs_review)"')


def test_an_operator_schedules_and_writes_no_code(cli, visitor, pulled):
    cli.ok("task", "add", "job", "--command", "echo old")
    cli.ok("task", "edit", "job", "--command", "echo new", "--before", "true\ntrue")
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "operator")
    browser, ann = visitor("operator"), cli.as_user("ann")
    cli.refused("role_lacks_permission", "task", "add", "peek", "--command", "echo $COOKIE", *ann)
    cli.refused("role_lacks_permission", "task", "run", "job", *ann)
    cli.refused("role_lacks_permission", "subscription", "edit", 1, "--proxy", "", *ann)
    for edit in (
        ("task", "edit", "job", "--after", "env"),
        ("subscription", "edit", 1, "--review"),
    ):
        events = len(cli.records("audit"))
        cli.refused("edit_keeps_the_code", *edit, *ann)
        (event,) = cli.records("audit")[events:]
        assert (event["operation"], event["outcome"]) == ("code.write", "denied")
    assert cli.result("subscription", "pull", 1, *ann)["status"] == "queued"
    assert cli.sql("select count(*) from pull_attempts where state = 'queued'") == [(1,)]

    task, subscription = f"{P}/task/job", f"{P}/subscriptions/1"
    for path in (task, subscription):
        assert not CODE_FIELD.search(browser.get(f"{path}/edit").html)
    page = browser.save(f"{task}/edit", schedules="5 4 * * *")
    assert ("5 4 * * *" in page.text, "echo new" in page.text) == (True, True)
    assert re.findall(r"bring-back\?revision=(\d)", " ".join(page.buttons)) == ["2"]
    assert "6 5 * * *" in browser.save(f"{subscription}/edit", schedule="6 5 * * *").text
    for answer in (
        browser.send(f"{task}/edit", command="env"),
        browser.send(f"{subscription}/edit", branch="other"),
        browser.post(f"{task}/revisions/bring-back?revision=1&after=3"),
    ):
        assert (answer.status, "takes an admin" in answer.text) == (403, True)
    assert [each["operation"] for each in cli.records("audit")[-3:]] == ["code.write"] * 3


@pytest.mark.only("sqlite")
def test_the_help_and_the_refusal_list_the_stores_scopes(cli):
    known = sorted(scope for (scope,) in cli.sql("select scope from known_scopes"))
    refusal = cli.refused("scopes_are_known", "app", "add", "tool", "--scope", "odd")
    for text in (refusal, cli.ok("app", "add", "--help")):
        listed = re.search(r"(?s)Choose\s+among(.*?)\.", re.sub(r"-\s+", "-", text))[1]
        assert [word for word in re.findall(r"[\w-]+", listed) if word != "and"] == known


def test_a_scope_that_writes_code_says_so_when_it_is_given(cli, owner):
    said = "Whoever holds crons can run code"
    assert "run code" not in cli.run("app", "add", "tool", "--scope", "envs,configs").stderr
    assert said in cli.run("app", "add", "bot", "--scope", "envs,crons", "--json").stderr
    assert said in cli.run("app", "reset", "tool", "--scope", "crons").stderr
    assert said in cli.run("setting", "set", "script-scopes", "crons").stderr
    form = owner.get(f"{P}/apps/new")
    assert ("run code" in form.about("scripts"), "run code" in form.about("envs")) == (True, False)
    assert said in owner.send(f"{P}/apps/new", name="third", crons="on").text
    assert said in owner.save(f"{P}/settings", **{"script-scopes": "crons,envs"}).text


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a task as another user")
@pytest.mark.parametrize("scripts", ["data/scripts", "elsewhere"])
@pytest.mark.only("sqlite")
def test_the_token_files_are_for_the_user_of_run_as_alone(cli, scripts):
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)
        Path(top, scripts).mkdir(parents=True)
        (config := Path(top, "data/config")).mkdir(0o700, parents=True)
        (config / "auth.json").write_text("{}")
        cli.env["CRONLEDGER_SCRIPTS"] = f"{top}/{scripts}"
        line = "stat -c '%u %a' $file_auth_user $file_auth_token && cat $file_auth_token"
        cli.ok("task", "add", "old", "--command", line)
        added = cli.result("app", "add", "old", "--scope", "envs", "--token-files")
        auth, token = map(Path, added["token_files"])
        assert auth.stat().st_mode & 0o777 == 0o600
        output = cli.spawn("task", "run", "old", "--run-as", "nobody").communicate()[0]
        *owners, text = output.splitlines()
        assert owners == [f"{pwd.getpwnam('nobody').pw_uid} 600"] * 2
        assert json.loads(text) == json.loads(token.read_text())
