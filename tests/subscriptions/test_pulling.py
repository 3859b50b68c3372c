"""A subscription's life, by hand."""

import json
import shutil
from pathlib import Path

import pytest

from tests.subscriptions.pull_results import files_in, live_tasks, pull, written
from tests.support.data_folder import printed
from tests.support.git_host import Link, script


def test_tasks_come_go_and_return_with_the_owners_edits(cli, pulled, repository):
    assert (live_tasks(cli), sorted(files_in(pulled))) == (list("abc"), ["a.py", "b.py", "c.py"])
    cli.ok("task", "edit", "a", "--name", "mine", "--schedule", "5 5 * * *")
    cli.ok("task", "disable", "mine")
    cli.ok("task", "archive", "b")
    before = written(cli)
    repository.commit({"a.py": None, "b.py": None, "sub/d.py": script(name="d")})
    outcome = pull(cli)
    assert (outcome["added"], outcome["retired"]) == (["acme_daily/sub/d.py"], ["acme_daily/a.py"])
    assert (live_tasks(cli), written(cli)) == (["c", "d"], before + 2)
    assert "a.py" not in files_in(pulled)

    repository.commit({"a.py": script(name="new"), "b.py": script(), "sub/d.py": None})
    assert pull(cli)["restored"] == ["acme_daily/a.py"]
    assert live_tasks(cli) == ["c", "mine"]
    (mine,) = cli.records("task", "list", "--search", "mine")
    assert mine["enabled"] is False
    assert not (pulled / "sub").exists()
    history = cli.records("subscription", "history", 1)
    assert [(each["added"], each["retired"], each["restored"]) for each in history] == [
        (0, 1, 1),
        (1, 1, 0),
        (3, 0, 0),
    ]
    cli.ok("verify")


def test_the_same_commit_writes_nothing_but_puts_back_a_lost_file(cli, pulled):
    before, changed = written(cli), (pulled / "a.py").stat().st_mtime_ns
    (pulled / "b.py").unlink()
    outcome = pull(cli)
    assert (outcome["status"], outcome["files_written"], written(cli)) == ("unchanged", 1, before)
    assert (pulled / "a.py").stat().st_mtime_ns == changed
    assert (pulled / "b.py").read_text() == script(name="b")
    cli.ok("subscription", "edit", 1, "--blacklist", "^c")
    assert pull(cli)["retired"] == ["acme_daily/c.py"]


def test_a_pull_that_ends_leaves_the_log_of_the_next(cli, pulled, monkeypatch):
    glob, overtaking = Path.glob, []

    def after_another_pull(folder, pattern):
        if folder.parent.name == "pulls":
            overtaking.append(cli.spawn("subscription", "pull", 1).communicate()[0])
        return glob(folder, pattern)

    monkeypatch.setattr(Path, "glob", after_another_pull)
    pull(cli)
    assert [each.split(":")[0] for each in overtaking] == ["unchanged"]
    assert cli.ok("subscription", "log", 1).startswith("unchanged:")


def test_status_names_the_subscriptions_that_are_trusted(cli, pulled):
    for flag, trusted in (("--trusted", ["subscription/1"]), ("--no-trusted", [])):
        cli.ok("subscription", "edit", 1, flag)
        assert json.loads(cli.run("status", "--json").stdout)["sandbox"]["trusted"] == trusted


def test_the_owners_files_stay_and_the_owners_edits_are_kept_aside(cli, pulled, repository):
    for name in ("a.py", "b.py", "mine.py", "d.py"):
        (pulled / name).write_text(f"my {name}")
    repository.commit({"b.py": None, "c.py": script(prints="new"), "d.py": script()})
    outcome = pull(cli)
    kept = {f"acme_daily/{name}": f"my {name}" for name in ("a.py", "b.py", "d.py")}
    assert {path: cli.ok("script", "show", path, 1) for path in outcome["kept_aside"]} == kept
    assert sorted(files_in(pulled)) == ["a.py", "c.py", "d.py", "mine.py"]

    (pulled / "c.py").write_text("mine too")
    removed = cli.result("subscription", "remove", 1, "--with-tasks", "--yes")
    assert (removed["archived"], live_tasks(cli), list(files_in(pulled))) == (3, [], ["mine.py"])
    assert [cli.ok("script", "show", path, 3) for path in removed["kept_aside"]] == ["mine too"]


def test_a_run_records_its_commit_and_a_rollback_holds(cli, pulled, repository):
    second = repository.commit({"a.py": script(prints="second"), "c.py": None})
    pull(cli)
    assert printed(cli, "a") == ["second"]
    assert '+print("second")' in cli.ok("subscription", "diff", 1)

    back = cli.result("subscription", "rollback", 1)
    assert (back["commit"], back["held"], live_tasks(cli)) == (repository.first, True, list("abc"))
    third = repository.commit({"a.py": script(prints="third")})
    assert pull(cli)["status"] == "unchanged"
    assert printed(cli, "a") == ["ok"]
    assert [run["commit"] for run in cli.records("runs", "list")] == [repository.first, second]
    cli.refused("no_earlier_commit", "subscription", "rollback", 1)
    cli.refused("commit_unknown", "subscription", "rollback", 1, third)

    assert cli.result("subscription", "rollback", 1, second[:7])["commit"] == second
    assert cli.result("subscription", "release", 1)["commit"] == third


def test_under_review_a_commit_waits_and_tells_once(cli, pulled, repository, webhook):
    cli.ok("notify", "add", "hook", input=webhook.address())
    cli.ok("subscription", "edit", 1, "--review")
    cli.refused("no_such_commit_waits", "subscription", "approve", 1)
    read = repository.commit({"d.py": script(name="d"), "a.py": None})
    before = files_in(pulled)
    assert [pull(cli)["waiting_commit"] for _ in range(2)] == [read, read]
    assert (files_in(pulled), live_tasks(cli)) == (before, list("abc"))
    files = cli.result("subscription", "diff", 1)["files"]
    assert [(each["path"], each["change"]) for each in files] == [
        ("a.py", "removed"),
        ("d.py", "added"),
    ]

    unread = repository.commit({"evil.py": script(name="evil")})
    approved = cli.result("subscription", "approve", 1, read[:8])
    assert (approved["commit"], approved["waiting_commit"]) == (read, unread)
    assert live_tasks(cli) == list("bcd")
    cli.refused("no_such_commit_waits", "subscription", "approve", 1, read)
    told = cli.sql("select kind from notifications order by notification_id")
    assert told == [("pull_waiting",), ("pull_changed_tasks",), ("pull_waiting",)]


def test_a_failure_is_told_once_and_shows_until_a_pull_succeeds(cli, pulled, repository, webhook):
    cli.ok("notify", "add", "hook", input=webhook.address())
    away = repository.path.rename(repository.path.with_name("away"))
    for _ in range(2):
        cli.refused("source_not_found", "subscription", "pull", 1)
    assert cli.sql("select kind, detail from notifications") == [
        ("pull_failed", "1 (acme_daily): source_not_found")
    ]
    assert "pull_failing" in cli.run("status", "--json").stdout
    assert "error: source_not_found" in cli.ok("subscription", "log", 1)
    away.rename(repository.path)
    pull(cli)
    assert "pull_failing" not in cli.run("status", "--json").stdout


def test_no_script_where_there_were_several_is_refused(cli, pulled, repository):
    before = files_in(pulled.parent)
    repository.commit(dict.fromkeys(["a.py", "b.py", "c.py"]) | {"README": "gone"})
    assert "`README`" in cli.refused("pull_finds_scripts", "subscription", "pull", 1)
    assert (files_in(pulled.parent), live_tasks(cli)) == (before, list("abc"))


@pytest.mark.only("sqlite")
def test_a_schedule_that_cannot_be_read_is_reported_until_it_is_mended(cli, pulled, repository):
    repository.commit({"d.py": script("61 * * * *", "d")})
    assert "No task for acme_daily/d.py" in cli.ok("subscription", "pull", 1)
    assert cli.result("subscription", "show", 1)["unscheduled"] == ["acme_daily/d.py"]
    repository.commit({"d.py": script(name="d")})
    assert (pull(cli)["unscheduled"], live_tasks(cli)) == ([], list("abcd"))


def test_odd_names_stay_text(cli, scripts, host):
    names = ["a b;touch x&.py", "-n.py", "签到 #1*.py", "$HOME.py"]
    title = "\x1b[2J[bold]<b>'%s{}"
    files = {name: script(name=title) for name in names} | {"link.py": Link("-n.py")}
    cli.ok("subscription", "add", host.repository("a/odd.git", files).path.as_uri())
    assert "\x1b" not in cli.ok("subscription", "pull", 1) + cli.ok("task", "list")
    assert [printed(cli, number) for number in range(1, 6)] == [["ok"]] * 5
    assert sorted(files_in(scripts / "a_odd")) == sorted(files)
    assert not (scripts / "a_odd/link.py").is_symlink()


@pytest.mark.only("sqlite")
def test_a_branch_and_the_hooks(cli, scripts, repository):
    repository.commit({"dev.py": script(name="dev")}, "feature/x")
    cli.ok("env", "set", "WHO", input="ann")
    hooks = (
        "--before",
        "echo before $WHO; exit 3",
        "--after",
        "cd $dir_scripts/acme_daily_feature/x && ls dev*",
    )
    cli.ok(
        "subscription", "add", repository.url, "--branch", "feature/x", "--whitelist", "dev", *hooks
    )
    lines = cli.ok("subscription", "pull", 1).splitlines()
    assert lines[:2] == ["before ann", "The hook before the pull ended with 3."]
    assert (lines[-1], live_tasks(cli)) == ("dev.py", ["dev"])


def test_a_viewer_may_look_but_not_pull(cli, pulled, repository):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "viewer")
    assert (
        json.loads(cli.ok(*cli.as_user("ann"), "subscription", "show", 1, "--json"))["tasks"] == 3
    )
    for words in (("pull", 1), ("disable", 1), ("remove", 1), ("add", repository.url)):
        cli.refused("role_lacks_permission", *cli.as_user("ann"), "subscription", *words)


def test_one_that_is_added_again_has_its_tasks_but_not_its_secrets(cli, pulled, repository):
    cli.ok("subscription", "edit", 1, "--after", "echo old hook")
    cli.ok("subscription", "remove", 1, "--with-tasks", "--yes")
    assert cli.result("subscription", "add", repository.url)["id"] == 1
    assert "old hook" not in cli.ok("subscription", "pull", 1)
    assert (live_tasks(cli), len(files_in(pulled))) == (list("abc"), 3)


@pytest.mark.only("sqlite")
def test_a_commit_can_wait_though_the_one_in_use_is_nowhere_to_be_had(
    cli, pulled, repository, host
):
    cli.ok("subscription", "edit", 1, "--review")
    for folder in (repository.path, cli.home / "repos"):
        shutil.rmtree(folder)
    forced = host.repository("acme/daily.git", {"a.py": script(name="a")}).first
    assert pull(cli)["waiting_commit"] == forced
    assert cli.result("subscription", "approve", 1)["commit"] == forced
