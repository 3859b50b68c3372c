"""Undoing, by the command and in the console."""

from tests.support.console_client import P
from tests.support.git_host import script
from tests.support.panels import make_panel
from tests.support.serving import add


def tasks(cli):
    return [(task["name"], task["enabled"]) for task in cli.records("task", "list")]


def test_the_command_takes_back_your_last_change_or_the_one_that_is_named(cli):
    cli.ok("init")
    cli.refused("nothing_to_undo", "undo")
    add(cli, "job", "echo old", "--schedule", "0 8 * * *")
    cli.ok("task", "edit", "job", "--command", "echo new", "--schedule", "0 9 * * *")
    cli.ok("setting", "set", "time-limit", "1h")
    limited, edited, added = (each["event_id"] for each in cli.records("undo", "--list"))
    assert f"{edited[:8]}  " in cli.ok("undo", "--list")

    assert "undid setting.set of time-limit" in cli.ok("undo")
    cli.refused("change_is_undone_once", "undo", limited)
    assert cli.result("undo")["undone"]["target"] == limited
    assert [each["value"] for each in cli.records("setting", "history")] == ["1h", None, "1h"]

    assert "job (job): task.edit by" in cli.run("undo", added).stderr
    cli.ok("undo", edited[:8].upper())
    task = cli.result("task", "show", "job")
    assert (task["command"], task["triggers"][0]["expression"]) == ("task echo old", "0 8 * * *")
    cli.ok("undo", added)
    assert tasks(cli) == []
    for odd in (added[:7], f"{added}0", "%" * 8):
        cli.refused("undo_names_a_change", "undo", odd)
    # It does not reach past a change that it cannot take back.
    cli.ok("env", "set", "COOKIE", input="a=1")
    cli.refused("undo_leaves_envs_alone", "undo")
    cli.ok("verify")


def test_after_a_save_or_a_pull_it_names_the_way_back(cli, owner, pulled, repository):
    cli.ok("task", "disable", "a")
    (disabled,) = cli.records("undo", "--list")
    owner.save(f"{P}/scripts/edit?path=acme_daily/b.py", text="mine")
    assert "`script restore`" in cli.refused("undo_is_for_tasks_and_settings", "undo")
    repository.commit({"a.py": None, "x.py": script(name="a")})
    cli.ok("subscription", "pull", 1)
    assert "subscription rollback`" in cli.run("undo").stderr
    assert "After a pull" in cli.run("undo", disabled["event_id"]).stderr
    assert ("a", False) in tasks(cli)


def test_an_operator_brings_back_no_code(cli, owner, visitor):
    add(cli, "job", "echo old")
    page = owner.save(f"{P}/task/1/edit", command="echo new")
    operator = visitor("operator")
    assert "/tasks/undo" not in operator.get(f"{P}/task/1").html
    assert "edit_keeps_the_code" in operator.post(page.undo[0]).text
    last = cli.records("audit")[-1]
    assert (last["operation"], last["outcome"]) == ("code.write", "denied")
    assert cli.result("task", "show", 1)["command"] == "task echo new"


def test_the_console_spares_later_work_and_undoes_later_too(cli, owner):
    add(cli, "mine", "true")
    add(cli, "theirs", "true")
    page = owner.press(f"{P}/tasks/disable", task=["1", "2"])
    cli.ok("task", "edit", 2, "--name", "broken")
    refused = owner.post(*page.undo)
    assert (refused.status, "broken (theirs)" in refused.text) == (409, True)
    assert tasks(cli) == [("mine", False), ("broken", False)]

    owner.press(owner.get(f"{P}/task/2").button("/tasks/undo"))
    page = owner.press(owner.get(f"{P}/audit").button(page.undo[0].partition("?")[2]))
    assert "Undone in 2 tasks." in page.text
    assert tasks(cli) == [("mine", True), ("theirs", True)]
    owner.undo(page)
    assert tasks(cli) == [("mine", False), ("theirs", False)]

    owner.undo(owner.save(f"{P}/tasks/new", name="slip", command="true"))
    assert len(tasks(cli)) == 2
    page = owner.save(f"{P}/settings", **{"time-limit": "1h"})
    assert owner.save(f"{P}/settings", **{"time-limit": "60m"}).undo is None
    owner.undo(page)
    assert [each["value"] for each in cli.records("setting", "history")] == ["1h", None]


def test_more_tasks_than_a_cookie_could_list(cli, owner, tmp_path):
    cli.ok("adopt", make_panel(tmp_path / "many", [{"name": "job"}] * 1500), "--yes")
    page = owner.press(f"{P}/tasks/disable", everything="1500")
    assert "Undone in 1" in owner.undo(page).text
    assert tasks(cli) == [("job", True)] * 1500
