"""What 0.1.0 is made to do before its store is recorded."""

from tests.panels import add_rows, extras, make_panel

COMMIT = "ff95cc4"
ROWS = [
    {"name": "每日签到", "extra_schedules": extras("0 20 * * *"), "labels": '["daily"]'},
    {"id": 4, "sub_id": 1, "isPinned": 1},
    {"id": 7, "sub_id": 1, "command": "task a.js | cat", "isDisabled": 1},
    {"id": 9, "schedule": "0 25 * * *"},
]
ENVS = [("COOKIE", "first", {"remarks": "主号"}), ("COOKIE", "second"), ("OLD", "x", {"status": 1})]
SUBSCRIPTION = {"name": "scripts", "url": "https://git.example/a.git", "schedule": "0 4 * * *"}
_OF_A_PROJECT = (
    *("task list", "runs list", "subscription list", "env list", "role list"),
    *(f"task {verb} legacy-cron:{row}" for verb in ("show", "history") for row in (1, 4)),
)
OUTPUTS = (
    *("project list", "user list", "keys list", "ledger", "audit", "verify"),
    *(f"{line} --project {project}" for project in ("default", "second") for line in _OF_A_PROJECT),
)
HAS_BACKUPS = False


def use(release):
    """Two Projects in daily use, and a third whose decisions are signed but not published."""
    run, cli = release.run, release.cli
    add_rows(make_panel(cli.folder / "panel", ROWS, ENVS), "Subscriptions", SUBSCRIPTION)
    run("db migrate" if cli.engine == "sqlite" else "db status")
    run("init")
    release.review_and_sign("default", "10m")
    run("publish default-tasks.decision panel")
    run("env plan default-envs.decision panel")
    run("env apply")
    run("task edit legacy-cron:1 --name renamed --label kind=edited")
    run("task disable legacy-cron:4")
    run("user add ann")
    run("role grant ann operator")

    run("adopt panel --yes --accept-shell --map-subscriptions --project second")
    run("env complete --project second")
    run("env set TOKEN --project second", input="added later")
    run("keys rotate")
    run("task archive legacy-cron:7 --project second")

    run("task add boot --command true --schedule @boot")
    server = release.spawn("serve")
    next(line for line in server.stderr if "succeeded" in line)
    server.terminate()
    server.communicate()
    run("task add fails --command false")
    run("task run fails", status=1)
    run("task add works --command true --project second")
    run("task run works --project second")
    run("task run works --project second")
    run("runs prune --older-than 0s --project second")  # the highest ids

    run("project create third")
    release.review_and_sign("third", "1s")
