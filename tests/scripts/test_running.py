"""A script is run with no task, by the command and from the console."""

import json
import re

import pytest

from tests.support.console_client import P
from tests.support.serving import add, wait_for

S = f"{P}/scripts"
COOKIES = {"妈妈": "pt_key=first0123456789abcdef;", "爸爸": "pt_key=second0123456789abcdef;"}
SHOWS = "import os\nprint(os.environ.get('COOKIE'), os.environ.get('OTHER'))\n"
on_sqlite = pytest.mark.only("sqlite")


def run(cli, *words):
    process = cli.spawn("script", "run", *words)
    output, errors = process.communicate()
    return process.returncode, output, errors


def add_cookies(cli):
    for remark, value in COOKIES.items():
        cli.ok("env", "set", "COOKIE", "--add", "--remark", remark, input=value)


def ended(owner, path):
    def look():
        page = owner.get(f"{S}/file?path={path}")
        return page if "data-live" not in page.html else None

    return wait_for(look)


def test_it_gets_what_a_task_would_and_leaves_no_task(cli, scripts, owner):
    add_cookies(cli)
    cli.ok("hook", "set", "config.sh", input="export OTHER=hooked\n")
    (scripts / "a b.py").write_text(
        f"{SHOWS}import sys\nprint(sys.argv[1:])\n"
        "print(QLAPI.createEnv({'envs': [{'name': 'NEW', 'value': 'x'}]})['code'])\nsys.exit(3)\n"
    )
    status, output, errors = run(cli, "a b.py", "desi", "COOKIE", "2", "--json", "--", "--fast")
    assert errors.splitlines() == [f"{COOKIES['爸爸']} hooked", "['--fast']", "200"]
    assert (status, json.loads(output)["state"]) == (3, "failed")
    assert cli.records("task", "list") == cli.records("runs", "list") == []
    events = {each["operation"]: each for each in cli.records("audit")}
    assert events["script.run"]["target"] == "a b.py"
    assert "A script" in cli.ok("audit")
    trail = owner.get(f"{P}/audit?by=run").text
    assert f"The script a b.py , run by {cli.first_user}, changed variables" in trail
    cli.ok("verify")


@on_sqlite
def test_what_cannot_run_is_refused_and_the_time_limit_holds(cli, scripts):
    (scripts / "a.txt").touch()
    (scripts / "slow.sh").write_text("sleep 60")
    cli.refused("path_unknown", "script", "run", "gone.py")
    cli.refused("path_invalid", "script", "run", "../a.py")
    cli.refused("file_is_no_script", "script", "run", "a.txt")
    cli.refused("command_invalid", "script", "run", "slow.sh", "desi", "A", "x")
    cli.ok("setting", "set", "time-limit", "1s")
    assert run(cli, "slow.sh")[0] == 124
    status, output, errors = run(cli, "slow.sh", "desi", "A", "1")
    assert (status, "no such account" in output, "account_missing" in errors) == (1, True, True)


def test_a_pulled_script_is_offered_and_given_only_its_grants(cli, owner, pulled):
    add_cookies(cli)
    cli.ok("env", "set", "OTHER", "--remark", "别的", input="withheld")
    cli.ok("env", "grant", "COOKIE", "--subscription", 1)
    asks = "print([each['name'] for each in QLAPI.getEnvs({})['data']])\n"
    (pulled / "a.py").write_text(SHOWS + asks)
    page = owner.get(f"{S}/file?path=acme_daily/a.py")
    assert ("爸爸" in page.text, "别的" in page.text) == (True, False)
    start = f"{S}/run?path=acme_daily/a.py"
    assert owner.post(start, {"account": "3-0"}).status == 409
    assert owner.post(start, {"account": "2-0"}).status == 303
    page = ended(owner, "acme_daily/a.py")
    for part in ("Succeeded", "In its sandbox", "[COOKIE #2]", "None ['COOKIE', 'COOKIE']"):
        assert part in page.text
    assert ("#1]" in page.text, "0123456789" in page.html) == (False, False)


@on_sqlite
def test_a_script_that_its_task_shuts_in_stays_shut_in(cli, scripts):
    (scripts / "found.sh").write_text(f"cat {cli.location} >/dev/null || echo shut")
    add(cli, "found", "task found.sh", "--sandbox")
    _, output, errors = run(cli, "found.sh", "--json")
    assert (json.loads(output)["sandbox"], errors.splitlines()[-1]) == ("task/1", "shut")


@on_sqlite
def test_of_several_tasks_the_one_in_a_sandbox_counts(cli, scripts, pulled):
    (scripts / "found.sh").write_text("true")
    add(cli, "outside", "task found.sh")
    add(cli, "inside", "task found.sh -- acme_daily/list.txt")
    assert json.loads(run(cli, "found.sh", "--json")[1])["sandbox"] == "subscription/1"


@on_sqlite
def test_a_page_that_opens_in_the_middle_of_a_line_gets_all_of_it(cli, scripts, owner):
    (scripts / "a.sh").write_text(
        "printf 'one\\nsigning in '; until [[ -e go ]]; do sleep 0.05; done; echo expired"
    )
    owner.post(f"{S}/run?path=a.sh")
    output = re.search('data-follows="(.*?)"', owner.get(f"{S}/file?path=a.sh").html)[1]
    wait_for(lambda: "signing" in owner.get(output).html)
    end = re.search('data-end="(.*?)"', owner.get(f"{S}/file?path=a.sh").html)[1]
    (scripts / "go").touch()
    ended(owner, "a.sh")
    assert json.loads(owner.get(f"{output}?start={end}").html)["text"] == "signing in expired\n"
