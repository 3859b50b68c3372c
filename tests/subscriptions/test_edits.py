"""The owner's edits to pulled files, and a script's own."""

import json

import pytest

from tests.subscriptions.pull_results import pull, written
from tests.support.console_client import P
from tests.support.data_folder import printed
from tests.support.git_host import script

A = "acme_daily/a.py"
REWRITING = """import os, time
text = open(__file__).read()
open(__file__, "w").write(f"{text}# {time.time_ns()}\\n")
os.utime(__file__, TIMES)
"""


@pytest.fixture
def told(cli, pulled, webhook):
    cli.ok("notify", "add", "hook", input=webhook.address())
    asked = "select kind, detail from notifications where kind > 'e' and kind < 'f'"
    return lambda: cli.sql(f"{asked} order by notification_id")


def problems(cli):
    found = json.loads(cli.run("status", "--json").stdout)["problems"]
    return [each["problem"] for each in found if each["problem"].startswith("edits_")]


def states(cli):
    return {each["path"]: each["state"] for each in cli.records("script", "edits")}


def test_an_edit_in_the_console_stays_and_a_change_upstream_is_told(
    cli, owner, pulled, repository, told
):
    edit = f"{P}/scripts/edit?path={A}"
    assert "comes from the subscription acme_daily" in owner.get(edit).text
    owner.save(edit, text="mine\n")
    before = written(cli)
    assert (pull(cli)["edits_kept"], written(cli), told(), problems(cli)) == ([A], before, [], [])

    repository.commit({"a.py": script(prints="theirs")})
    assert [pull(cli)["files_written"] for _ in range(2)] == [0, 0]
    assert (told(), problems(cli)) == (
        [("edit_outdated", f"1 (acme_daily): {A}")],
        ["edits_outdated"],
    )
    assert '-print("theirs")\n+mine\n' in cli.ok("script", "diff", A)
    owner.press(owner.get(f"{P}/subscriptions/1").button("scripts/keep"))
    (pulled / "a.py").write_text("more of mine")
    pull(cli)
    assert ((pulled / "a.py").read_text(), problems(cli), len(told())) == ("more of mine", [], 1)

    owner.press(owner.get(f"{P}/scripts/file?path={A}").button("scripts/follow"))
    assert ((pulled / "a.py").read_text(), states(cli)) == (script(prints="theirs"), {})
    owner.save(edit, text="for now", is_for_now="on")
    pull(cli)
    assert ((pulled / "a.py").read_text(), len(told())) == (script(prints="theirs"), 1)


def test_an_edit_on_the_disk_is_replaced_with_a_word_and_comes_back(cli, pulled, repository, told):
    for name in ("a.py", "b.py"):
        (pulled / name).write_text("mine")
    assert f"replaced: {A}" in cli.ok("subscription", "pull", 1)
    assert told() == [("edit_replaced", f"1 (acme_daily): {A} acme_daily/b.py")]
    assert problems(cli) == ["edits_replaced"]
    cli.ok("script", "keep", A)
    cli.ok("script", "follow", "acme_daily/b.py")
    assert (states(cli), problems(cli)) == ({A: "kept"}, [])

    repository.commit({"a.py": None})
    pull(cli)
    assert ((pulled / "a.py").read_text(), states(cli)) == ("mine", {A: "outdated"})
    repository.commit({"a.py": "mine"})
    pull(cli)
    assert states(cli) == {}


def test_an_app_that_sees_no_subscription_keeps_its_edit_too(cli, api, pulled, repository):
    api.with_app("editor", ["scripts"]).ok("PUT", "scripts", {"filename": A, "content": "mine"})
    repository.commit({"b.py": script(prints="broken")})
    pull(cli)
    assert cli.result("script", "restore", "acme_daily/b.py", 1)["kept"]
    pull(cli)
    assert [(pulled / name).read_text() for name in ("a.py", "b.py")] == ["mine", script(name="b")]
    api.ok("DELETE", "subscriptions", [1], force="true")
    assert (pulled.exists(), states(cli)) == (False, {})
    cli.ok("script", "restore", A, 2)
    assert (pulled / "a.py").read_text() == "mine"


def test_an_edit_before_the_first_pull_stays(cli, api, scripts, repository):
    cli.ok("subscription", "add", repository.url)
    api.ok("PUT", "scripts", {"filename": A, "content": "mine"})
    assert (pull(cli)["edits_kept"], (scripts / A).read_text()) == ([A], "mine")


@pytest.mark.long
def test_a_script_that_rewrites_itself_is_told_once_and_holds_no_pull_back(
    cli, pulled, repository, told
):
    theirs = script(name="a") + REWRITING.replace("TIMES", "None")
    repository.commit({"a.py": theirs})
    for _ in range(4):
        pull(cli)
        printed(cli, "a")
    digest = cli.result("ledger", "checkpoint")["digest"]
    pull(cli)
    origins = [each["origin"] for each in cli.records("script", "history", A)]
    assert (origins, len(told())) == (["run"] * 4 + ["pulled"] * 2, 1)
    assert ((pulled / "a.py").read_text(), states(cli)) == (theirs, {})

    (pulled / "a.py").write_text(mine := f"{theirs}# mine\n")
    cli.ok("script", "keep", A)
    printed(cli, "a")
    pull(cli)
    assert ((pulled / "a.py").read_text(), states(cli)) == (mine, {A: "kept"})
    cli.ok("verify", "--against", digest)


def test_a_script_that_sets_its_files_time_is_not_taken_for_the_owner(cli, pulled, told):
    (pulled / "a.py").write_text(REWRITING.replace("TIMES", "(1, 1)"))
    cli.ok("script", "keep", A)
    printed(cli, "a")
    pull(cli)
    assert ((pulled / "a.py").read_text(), len(told())) == (script(name="a"), 1)


def test_an_edit_follows_its_file_through_a_rename_and_a_new_folder(cli, pulled, repository, told):
    (pulled / "a.py").write_text("mine")
    cli.ok("script", "keep", A)
    (pulled / "a.py").write_text("more of mine")
    repository.commit({"a.py": None, "jobs/x.py": script(name="a")})
    cli.ok("subscription", "edit", 1, "--branch", "main")
    outcome, new = pull(cli), "acme_daily_main/jobs/x.py"
    assert (outcome["edits_kept"], outcome["kept_aside"], told()) == ([new], [], [])
    assert ((pulled.parent / new).read_text(), states(cli)) == ("more of mine", {new: "kept"})
    assert not pulled.exists()

    repository.commit({"jobs/x.py": None, "y.py": script(name="a", prints="theirs")})
    pull(cli)
    new = "acme_daily_main/y.py"
    assert ((pulled.parent / new).read_text(), states(cli)) == ("more of mine", {new: "outdated"})


def test_a_script_can_be_named_by_its_whole_path(cli, pulled):
    (pulled / "a.py").write_text("mine")
    cli.ok("script", "keep", pulled / "a.py")
    assert cli.records("script", "history", pulled / "a.py") == cli.records("script", "history", A)
    assert states(cli) == {A: "kept"}
