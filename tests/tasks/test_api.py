"""What the recorded exchanges leave open about tasks."""

import json

from tests.support.data_folder import adopt_all
from tests.support.serving import until

EDITABLE = """id name command schedule labels sub_id extra_schedules task_before task_after log_name
    allow_multiple_instances work_dir""".split()


def numbers(api, **query):
    return [task["id"] for task in api.ok("GET", "crons", **query)["data"]]


def test_a_row_that_is_sent_back_as_it_came_changes_nothing(cli, api):
    rows = [
        "task a.js desi CK 1-2",
        "cd x && ls",
        {
            "command": "task -m 5m b.py -- 'a b'",
            "schedule": "0 0 1 * * ?",
            "labels": '["b", "a=1"]',
        },
        {"command": "echo 1", "task_before": "X=1", "name": None, "isPinned": 1},
    ]
    adopt_all(cli, {}, rows, name="panel")
    cli.ok("task", "add", "mine", "--command", "X=1 true", "--label", "k=v", "--no-notify")
    before = cli.records("audit")
    tasks = api.ok("GET", "crons")["data"]
    for task in tasks:
        api.ok("PUT", "crons", {key: task[key] for key in EDITABLE})
    assert (len(tasks), cli.records("audit")) == (5, before)


def test_an_edit_keeps_what_it_leaves_out_and_names_the_app(cli, api):
    extras = [{"schedule": "1 1 * * *"}]
    number = api.add_task("a.js", schedule="0 0 * * *", extra_schedules=extras, labels=["z", "a"])
    cli.ok("task", "edit", number, "--no-notify", "--timezone", "Europe/Paris")
    task = api.ok("PUT", "crons", {"id": number, "command": "a.js", "schedule": "5 0 * * *"})
    assert (task["command"], task["extra_schedules"], task["labels"]) == (
        "a.js",
        extras,
        ["z", "a"],
    )
    shown = cli.result("task", "show", number)
    assert (shown["created_by"], shown["timezone"]) == ("app/default/tool", "Europe/Paris")
    assert shown["labels"] == {"a": "", "z": "", "cronledger/no-notify": "true"}


def test_a_batch_is_one_event_and_a_delete_can_be_undone(cli, api):
    both = [api.add_task("true", name=name) for name in "ab"]
    events = len(cli.records("audit"))
    reserved = {"ids": both, "labels": ["cronledger/archived"]}
    assert api.call("POST", "crons/labels", reserved).refusal == "label_is_reserved"
    api.ok("PUT", "crons/pin", both)
    api.ok("DELETE", "crons", both)
    assert (len(cli.records("audit")), numbers(api)) == (events + 2, [])
    assert api.call("GET", f"crons/{both[0]}").json["code"] == 500
    cli.ok("task", "restore", "a")
    assert numbers(api) == both[:1]


def test_a_duplicate_is_refused_and_leaves_nothing(cli, api):
    api.add_task("true", name="a")
    other = api.add_task("false", name="a")
    events = cli.records("audit")
    same = {"command": "true", "schedule": "@once", "name": "a"}
    for method, body in (("POST", same), ("PUT", same | {"id": other})):
        assert api.call(method, "crons", body).json["message"] == "Validation error"
    assert cli.records("audit") == events


def test_searching_and_sorting(api):
    api.add_task("task jd/b.js now", name="乙 100%", schedule="5 4 * * *")
    api.add_task("task a.py desi CK 2", name="Alpha\\")
    for search, found in {
        "task jd/B.js now": [1],
        "desi CK 2": [2],
        "command:alpha": [],
        "schedule:5 4": [1],
        "乙": [1],
        "a\\": [2],
        "a_pha": [2],
    }.items():
        assert numbers(api, searchValue=search) == found, search
    for field, order in (("name", "ASC"), ("command", "ASC"), ("id", "DESC"), ("schedule", "DESC")):
        assert numbers(api, sorter=json.dumps({"field": field, "type": order})) == [2, 1], field
    assert numbers(api, sorter='{"field": "name", "type": "DESC"}') == [1, 2]


def test_a_task_that_is_disabled_after_it_was_asked_for_does_not_run(cli, api):
    first, second = (api.add_task("true", name=name) for name in "ab")
    api.ok("PUT", "crons/disable", [first])
    api.ok("PUT", "crons/run", [first, second])
    assert api.call("GET", f"crons/{first}/log").json["logStatus"] == "running"
    api.ok("PUT", "crons/disable", [second])
    with cli.spawn("serve") as process:
        try:
            until(cli, lambda states: states == ["succeeded", "cancelled"])
        finally:
            process.terminate()


def test_logs_need_only_their_own_scope_and_show_no_command(cli, api):
    api.add_task("HIDDEN=secret printenv HOME", name="a")
    api.add_task("echo one", name="b", log_name="deep/er")
    assert [cli.spawn("task", "run", name).wait() for name in "ab"] == [0, 0]
    logs = api.with_app("reader", ["logs"])
    tree = logs.ok("GET", "logs")
    assert "secret" not in json.dumps(tree)
    (file,) = next(folder for folder in tree if folder["key"] == "deep/er")["children"]
    assert "\none\n" in logs.ok("GET", f"logs/{file['key']}")
    assert logs.ok("GET", "logs/detail", path="..", file="store.sqlite") == ""
    for other in (file["title"].replace(".log", "0.log"), "1" + file["title"][1:], "-000.log"):
        assert logs.ok("GET", "logs/detail", path="deep/er", file=other) == ""
    logs.ok("DELETE", "logs", {"path": "deep/er", "filename": file["title"]})
    assert logs.ok("GET", f"logs/{file['key']}") == ""
    assert cli.records("audit")[-1]["target"] == file["key"]
