"""What QingLong 2.21 made of a repository, pulled again."""

import json
import re
from pathlib import Path

import pytest

from tests.support.data_folder import run

SETTING_OF = {
    "DefaultCronRule": "default-schedule",
    "RepoFileExtensions": "pull-extensions",
    "AutoAddCron": "pull-adds-tasks",
    "AutoDelCron": "pull-archives-tasks",
}
STARTERS = ("sendNotify.js", "notify.py")
# The panel's recorded defects: each script's name and schedule, as its author meant them.
AS_MEANT = {
    "shop_jsdoc.js": ("JSDoc star", "17 7 * * *"),  # a comment's star is no field
    "shop_digits.js": ("Digit before", "18 7 * * *"),  # a digit earlier on the line
    "games/shop_dice.js": ("Dice", "41 9 * * *"),  # in a sub-folder
    "colon.js": ("Bank: points", "21 7 * * *"),
    "crlf.js": ("Windows lines", "28 7 * * *"),
    "oneline.js": ("Back ticks", "23 7 * * *"),  # text after the schedule
    "ck_tail.py": ("Trailing words", "34 8 * * *"),  # the same
    "quartz.js": ("Quartz", "0 26 7 * * *"),  # a question mark
    "hostname.js": ("hostname.js", "27 7 * * *"),  # hostname: is no name:
    "nocolon.js": ("By variable", "24 7 * * *"),
    "atcron.js": ("At style", "25 7 * * *"),
    "ck_wide.py": ("Wide colon", "33 8 * * *"),
    "quoted.js": ("Cloud (beta)", "22 7 * * *"),
    "with space.py": ("with space.py", "36 8 * * *"),
}
OWNERS_STAYS = "The owner's own script and its task are not a pull's to delete."
NEIGHBOUR_STAYS = "A folder whose name begins with this one's is not touched."
HAD_A_TASK = "Here its header was read, so it had a task, and goes with that."
# By the case and its pull: each task and file that differs otherwise, with what we have, and why.
DIFFERENCES = {
    ("second pull after the owner made changes", number): {
        "task acme_daily/mine.js": ("there", OWNERS_STAYS),
        "acme_daily/mine.js": ("owner", OWNERS_STAYS),
        "task acme_daily/shop_renamed.js": (None, "A task that the owner archived stays so."),
    }
    for number in (2, 3)
} | {
    ("one folder name is a prefix of another", 2): {
        "task acme_daily_dev/shop_dev.js": ("there", NEIGHBOUR_STAYS),
        "acme_daily_dev/shop_dev.js": ("branch", NEIGHBOUR_STAYS),
    },
    ("narrowing the whitelist removes tasks and files", 2): {
        "task acme_daily/ck_tail.py": (None, HAD_A_TASK),
        "acme_daily/ck_tail.py": (None, HAD_A_TASK),
    },
    ("a failed raw download empties the script", 2): {
        "raw_tools_ping.js": ("raw", "A failed download changes nothing."),
    },
}
DIFFERENCES["second pull after the owner made changes", 2] |= {
    "task acme_daily/shop_two.js": (None, "Both tasks of a script that has gone go at once."),
}


class Replay:
    def __init__(self, cli, api, data, host, recorded):
        self.cli, self.api, self.data, self.host = cli, api, data, host
        self.recorded = recorded["repository"]
        self.repository = host.repository("acme/daily.git", self.recorded["commit_1"])
        host.repository("secret/daily.git", self.recorded["commit_1"])
        self.repository.commit(self.recorded["branches"]["dev"], "dev")
        host.login = ("reader", "made-up-pass")
        host.files = {f"/raw/{path}": text for path, text in recorded["raw_files"].items()}
        (data / "deps").mkdir()
        for name in STARTERS:
            for folder in ("scripts", "deps"):
                (data / folder / name).write_text("the panel's")
        self.contents = {
            "commit_1": {*self.recorded["commit_1"].values()},
            "commit_2": {*self.recorded["commit_2"].values()},
            "branch": {*self.recorded["branches"]["dev"].values()},
            "raw": {*recorded["raw_files"].values()},
            "raw_2": set(),
            "owner": set(),
            "hook": {"before\n", "after\n"},
            "panel": {"the panel's"},
            "empty": {""},
        }
        self.config({"set": recorded["config"]})

    def config(self, step):
        for variable, value in step["set"].items():
            words = (
                ("set", SETTING_OF[variable], value) if value else ("unset", SETTING_OF[variable])
            )
            self.cli.ok("setting", *words)

    def ql(self, step):
        line = " ".join(["ql", *map(json.dumps, step["args"])])
        number = self.api.add_task(line, name="ql")
        run(self.cli, number)
        self.api.ok("DELETE", "crons", [number])

    def create_subscription(self, step):
        self.api.ok("POST", "subscriptions", step["row"])

    def run_subscription(self, step):
        self.cli.run("subscription", "pull", step["alias"])

    def publish_commit_2(self, _):
        self.repository.commit(self.recorded["commit_2"])

    def take_repository_offline(self, _):
        self.repository.path.rename(self.repository.path.with_name("gone"))

    def create_task(self, step):
        self.api.ok("POST", "crons", step["task"])

    def edit_task(self, step):
        task = self.task_rows()[step["command"]]
        self.api.ok(
            "PUT", "crons", {key: task[key] for key in ("id", "command", "schedule")} | step["set"]
        )

    def disable_task(self, step):
        self.api.ok("PUT", "crons/disable", [self.task_rows()[step["command"]]["id"]])

    def delete_task(self, step):
        self.api.ok("DELETE", "crons", [self.task_rows()[step["command"]]["id"]])

    def write_file(self, step):
        (self.data / step["path"]).parent.mkdir(exist_ok=True)
        (self.data / step["path"]).write_text(step["content"])
        self.contents["owner"].add(step["content"])

    def serve_raw(self, step):
        self.host.files[f"/raw/{step['path']}"] = step["content"]
        self.contents["raw_2"].add(step["content"])

    def task_rows(self):
        return {task["command"]: task for task in self.api.ok("GET", "crons")["data"]}

    def tasks(self):
        aliases = {row["id"]: row["alias"] for row in self.api.ok("GET", "subscriptions")}
        # A `ql` line has a subscription here, which holds its history.
        aliases = {key: alias for key, alias in aliases.items() if not alias.startswith("ql:")}
        return {
            command: {
                "command": command,
                "name": task["name"],
                "schedule": task["schedule"],
                "disabled": bool(task["isDisabled"]),
                "subscription": aliases.get(task["sub_id"]),
            }
            for command, task in self.task_rows().items()
        }

    def files(self):
        scripts = self.data / "scripts"
        paths = (path for path in scripts.rglob("*") if path.is_file())
        found = {str(path.relative_to(scripts)): path.read_bytes().decode() for path in paths}
        last_line = re.compile(r"\n(#|//) cronledger's copy .*\n")  # of a notifier
        return {
            path: last_line.sub("", text) for path, text in found.items() if path not in STARTERS
        }


def as_meant(result):
    """The recorded tasks and files, with the defects of headers mended."""
    tasks, files = {task["command"]: task for task in result["tasks"]}, dict(result["files"])
    if "acme_daily/签到.py" in files:  # which has no filter
        files["acme_daily/with space.py"] = "commit_1"
    for path, (name, schedule) in AS_MEANT.items():
        command = f"task 'acme_daily/{path}'" if " " in path else f"task acme_daily/{path}"
        if result["tasks"] and f"acme_daily/{path}" in files:
            like = tasks.get(command, result["tasks"][-1] | {"command": command, "disabled": False})
            tasks[command] = like | {"name": name, "schedule": schedule}
    if bare := tasks.get("task raw_tools_bare.py"):  # its line names it as it is called upstream
        tasks[bare["command"]] = bare | {"schedule": "54 11 * * *"}
    return tasks, files


CASES = 20
WITH_LATER_PULLS = (6, 10, 18)  # three of the five, on both engines


@pytest.mark.parametrize("number", WITH_LATER_PULLS)
@pytest.mark.long
def test_a_case_that_reconciles(cli, api, data, host, corpus, number):
    check_case(cli, api, data, host, corpus, number)


@pytest.mark.long
@pytest.mark.only("sqlite")
@pytest.mark.parametrize("number", sorted(set(range(CASES)) - set(WITH_LATER_PULLS)))
def test_any_other_case(cli, api, data, host, corpus, number):
    check_case(cli, api, data, host, corpus, number)


def check_case(cli, api, data, host, corpus, number):
    text = Path(corpus, "panel-behaviour/subscriptions/cases.json").read_text()
    recorded = json.loads(text.replace("{{MOCK}}", host.url))
    assert len(recorded["cases"]) == CASES
    case, replay, pulls = recorded["cases"][number], Replay(cli, api, data, host, recorded), 0
    for step in case["steps"]:
        getattr(replay, step["do"])(step)
        if "result" not in step:
            continue
        pulls += 1
        tasks, files = replay.tasks(), replay.files()
        their_tasks, their_files = as_meant(step["result"])
        if step["result"].get("schedule_is_random"):
            with_none = [key for key in tasks if key.partition("/")[2] not in AS_MEANT]
            (drawn,) = {tasks[key]["schedule"] for key in with_none}
            assert re.fullmatch(r"\d+ \d+ \* \* \*", drawn)
            their_tasks |= {key: their_tasks[key] | {"schedule": drawn} for key in with_none}
        for key, (ours, _) in DIFFERENCES.get((case["name"], pulls), {}).items():
            if not ours:
                del (their_tasks if key.startswith("task ") else their_files)[key]
            elif not key.startswith("task "):
                assert their_files.get(key) != ours
                their_files[key] = ours
            else:
                assert key not in their_tasks
                their_tasks[key] = tasks[key]
        assert tasks == their_tasks
        assert files.keys() == their_files.keys()
        assert [p for p in files if files[p] not in replay.contents[their_files[p]]] == []
