"""The owner's choices, and what scripts have kept, outlast whatever becomes of a source."""

import json

import pytest

from cronledger.model.errors.refusal import Refusal
from cronledger.subscriptions.moving import Mover
from tests.subscriptions.pull_results import files_in, live_tasks, pull
from tests.support.data_folder import printed, run
from tests.support.git_host import script
from tests.support.serving import wait_for

BODY = "".join(f"step_{number} = {number}\n" for number in range(20))


def tasks(cli):
    rows = cli.sql("select name, line, enabled, archived from task_overview")
    return {name: (line, bool(enabled), bool(archived)) for name, line, enabled, archived in rows}


def test_choices_files_and_grants_follow_a_change_of_branch_and_url(cli, pulled, repository, host):
    reader = script(name="c") + "import os; print(open('login').read(), os.environ['WH' + 'O'])\n"
    repository.commit({"c.py": reader, "d.py": script(name="d")})
    pull(cli)
    cli.ok("env", "set", "WHO", input="ann")
    cli.ok("env", "grant", "WHO", "--subscription", 1)
    cli.ok("task", "disable", "a")
    cli.ok("task", "edit", "b", "--name", "mine", "--schedule", "5 5 * * *")
    cli.ok("task", "edit", "mine", "--command", "task acme_daily/b.py now && date")
    cli.ok("task", "archive", "d")
    (pulled / "cache").mkdir()
    (pulled / "cache/x").write_text("x")
    (pulled / "login").write_text("token")
    (pulled / "link").symlink_to("/nowhere")
    schedules = cli.sql("select task_id, expression from current_triggers order by 1")
    mirror = host.repository(
        "mirror/daily.git", {"c.py": reader} | {f"{n}.py": script(name=n) for n in "abd"}
    )

    for change, folder in (
        (("--branch", "main"), "acme_daily_main"),
        (("--url", mirror.url), "mirror_daily_main"),
    ):
        cli.ok("subscription", "edit", 1, *change)
        outcome = pull(cli)
        assert (outcome["added"], outcome["retired"], outcome["moved"][0]["new"]) == (
            [],
            [],
            folder,
        )
        assert tasks(cli) == {
            "a": (f"task {folder}/a.py", False, False),
            "mine": (f"task {folder}/b.py now && date", True, False),
            "c": (f"task {folder}/c.py", True, False),
            "d": (f"task {folder}/d.py", False, True),
        }
        new = pulled.with_name(folder)
        assert sorted(files_in(new)) == ["a.py", "b.py", "c.py", "cache/x", "d.py", "login"]
        assert ((new / "link").is_symlink(), pulled.exists()) == (True, False)
    assert cli.sql("select task_id, expression from current_triggers order by 1") == schedules
    assert printed(cli, "c") == ["ok", "token ann"]
    cli.ok("verify")


def test_a_folder_that_another_subscription_keeps_is_copied_from(cli, pulled, repository):
    repository.commit({"x.py": script(name="x")})
    cli.ok("subscription", "add", repository.url, "--alias", "two", "--whitelist", "^x")
    pull(cli, 2)
    (pulled / "login").write_text("token")
    cli.ok("subscription", "edit", 2, "--branch", "main")
    pull(cli, 2)
    assert {"a.py", "login"} <= files_in(pulled).keys()
    assert {"x.py", "login"} <= files_in(pulled.with_name("acme_daily_main")).keys()
    assert [tasks(cli)[name][0] for name in "ax"] == [
        "task acme_daily/a.py",
        "task acme_daily_main/x.py",
    ]
    assert cli.sql("select distinct sandbox from subscription_sandboxes") == [("subscription/1",)]


def test_a_rename_leaves_the_owners_notifier_in_the_folder(cli, pulled, repository):
    (pulled.parent / "notify.py").write_text("mine = 1\n")
    repository.commit({"plain.py": BODY})
    pull(cli)
    copy = (pulled / "notify.py").read_text()
    repository.commit({"plain.py": None, "sub/plain.py": BODY})
    assert "moved: acme_daily/plain.py" in cli.ok("subscription", "pull", 1)
    assert (pulled / "notify.py").read_text() == copy
    assert not (pulled / "sub/notify.py").exists()


def test_choices_follow_a_rename_and_its_rollback(cli, pulled, repository):
    repository.commit({"plain.py": BODY})
    pull(cli)
    cli.ok("task", "disable", "a", "plain.py")
    cli.ok("task", "archive", "b")
    (pulled / "login").write_text("token")
    before = tasks(cli)
    renamed = {"sub/a.py": script(name="a"), "b2.py": script(name="b", prints="changed")}
    gone = dict.fromkeys(["a.py", "b.py", "plain.py"])
    repository.commit(gone | renamed | {"other.py": BODY + "more = 1\n"})
    assert "moved: acme_daily/b.py to acme_daily/b2.py" in cli.ok("subscription", "pull", 1)
    assert tasks(cli) == before | {
        "a": ("task acme_daily/sub/a.py", False, False),
        "b": ("task acme_daily/b2.py", False, True),
        "plain.py": ("task acme_daily/other.py", False, False),
    }
    assert sorted(files_in(pulled)) == [
        "b2.py",
        "c.py",
        "login",
        "other.py",
        "sub/a.py",
        "sub/login",
    ]
    cli.ok("subscription", "rollback", 1)
    assert tasks(cli) == before
    cli.ok("verify")


def test_a_script_that_the_owner_has_put_back_stays(cli, pulled, repository):
    repository.commit({"b.py": None})
    pull(cli)
    (pulled / "b.py").write_text(script(name="b"))
    cli.ok("task", "restore", "b")
    repository.commit({"c.py": script(name="c", prints="new")})
    assert pull(cli)["retired"] == []
    cli.ok("subscription", "edit", 1, "--branch", "main")
    assert (pull(cli)["retired"], printed(cli, "b")) == ([], ["ok"])


def test_two_single_files_of_one_name(cli, scripts, host):
    for number, who in enumerate(("alice", "bob"), 1):
        host.files[f"/{who}/main/sign.py"] = script(name=who, prints=who)
        cli.ok("subscription", "add", "--file", f"{host.url}/{who}/main/sign.py")
        pull(cli, number)
    assert sorted(files_in(scripts)) == ["raw_2_main_sign.py", "raw_main_sign.py"]
    assert [printed(cli, who) for who in ("alice", "bob")] == [["alice"], ["bob"]]

    cli.ok("task", "disable", "bob")
    host.files["/bob/dev/sign.py"] = script(name="bob")
    cli.ok("subscription", "edit", 2, "--url", f"{host.url}/bob/dev/sign.py")
    pull(cli, 2)
    assert tasks(cli)["bob"] == ("task raw_dev_sign.py", False, False)
    assert "raw_2_main_sign.py" not in files_in(scripts)
    cli.ok("subscription", "remove", 1, "--yes")
    assert cli.result("subscription", "add", "--file", f"{host.url}/eve/main/sign.py")["id"] == 3


@pytest.mark.long
def test_ql_lines_do_not_undo_each_other_and_an_edited_one_is_followed(cli, api, host, repository):
    for who in ("alice", "bob"):
        host.files[f"/{who}/main/sign.py"] = script(name=who)
    raw = "; ".join(f"ql raw {host.url}{path}" for path in host.files)
    first = api.add_task(f"ql repo {repository.url} '^a|^c'", name="1")
    second = api.add_task(f"ql repo {repository.url} ^b; {raw}", name="2")
    run(cli, first)
    run(cli, second)
    assert live_tasks(cli) == ["1", "2", "a", "alice", "b", "bob", "c"]
    events = [json.loads(line) for line in cli.ok("audit", "--json").splitlines()]
    pulls = [event for event in events if event["operation"] == "subscription.pull"]
    assert {(event["by_task_name"], event["by_run"]) for event in pulls} == {("1", 1), ("2", 2)}
    assert "1 (run 1, " in cli.ok("task", "history", "a")

    cli.ok("task", "disable", "a")
    cli.ok("task", "archive", second)
    cli.ok("task", "edit", first, "--command", f"ql repo {repository.url} ^a '' '' main")
    run(cli, first)
    assert live_tasks(cli) == ["1", "a", "alice", "bob"]
    assert tasks(cli)["a"] == ("task acme_daily_main/a.py", False, False)


@pytest.mark.only("sqlite")
def test_ql_lines_in_a_script(cli, scripts, repository):
    (scripts / "a.sh").write_text(f"ql repo {repository.url} ^a; ql repo {repository.url} ^b")
    cli.ok("setting", "set", "script-scopes", "crons")
    cli.ok("task", "add", "script", "--command", "task a.sh")
    run(cli, "script")
    assert live_tasks(cli) == ["a", "b", "script"]


def test_an_approved_commit_needs_no_source(cli, pulled, repository):
    cli.ok("subscription", "edit", 1, "--review")
    commit = repository.commit({"d.py": script(name="d")})
    pull(cli)
    repository.path.rename(repository.path.with_name("away"))
    assert "source_not_found" in cli.ok("subscription", "approve", 1)
    shown = cli.result("subscription", "show", 1)
    assert (shown["commit"], shown["waiting_commit"], live_tasks(cli)) == (commit, None, [*"abcd"])
    cli.refused("source_not_found", "subscription", "pull", 1)


def test_a_large_file_in_deps_is_named(cli, data, pulled):
    (data / "deps").mkdir()
    (data / "deps/model.bin").write_bytes(bytes(9 * 2**20))
    said = cli.run("subscription", "pull", 1).stderr
    assert "deps_file_too_large" in said
    assert "deps/model.bin" in said


def test_a_move_that_was_cut_off_is_finished_by_the_next_pull(cli, pulled, monkeypatch):
    def fail(*_):
        raise Refusal("disk_full")

    (pulled / "login").write_text("token")
    cli.ok("subscription", "edit", 1, "--branch", "main")
    with monkeypatch.context() as patch:
        patch.setattr(Mover, "follow", fail)
        cli.refused("disk_full", "subscription", "pull", 1)
    assert (pull(cli)["status"], pulled.exists()) == ("unchanged", False)
    assert sorted(files_in(pulled.with_name("acme_daily_main"))) == [
        "a.py",
        "b.py",
        "c.py",
        "login",
    ]


@pytest.mark.parametrize("next_step", ["show", "backup"])
def test_a_killed_pull_holds_up_nothing(cli, pulled, host, next_step):
    host.may_answer.clear()
    host.requests.clear()
    with cli.spawn("subscription", "pull", 1) as process:
        wait_for(lambda: host.requests)
        assert cli.result("subscription", "show", 1)["activity"] == "running"
        process.kill()
        host.may_answer.set()
    if next_step == "backup":
        cli.ok("backup", cli.folder / "backup", input="a long passphrase")
    else:
        assert cli.result("subscription", "show", 1)["activity"] == "idle"
    assert cli.sql("select error from last_attempts") == [("pull_was_cut_off",)]
