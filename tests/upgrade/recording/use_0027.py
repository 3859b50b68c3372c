"""What 0.2.0 is made to do before its store is recorded."""

import json
import shutil
import signal

from tests.cli.serving import wait_for
from tests.git_host import hosting
from tests.panels import add_rows, edit, make_panel
from tests.webhook import listening

from tests.upgrade import known
from tests.upgrade.recording.use_0019 import ENVS, ROWS
from tests.upgrade.web import Client, one_time_code, serving

COMMIT = "3839e21"
OUTPUTS = (
    *("project list", "user list", "role list", "keys list", "ledger", "audit", "verify"),
    *("task list --all", "task show 1", "task history 1", "task history 4", "runs list"),
    *("env list", "env history", "setting list", "setting history", "hook list", "hook history"),
    *("deps list", "app list", "notify list", "notify log", "subscription list"),
    *("subscription show 1", "subscription show 1001", "subscription history 1"),
    *(f"{line} --project second" for line in ("task list", "env list", "role list")),
)
HAS_BACKUPS = True

LEAP_DAY = "0 4 29 2 *"  # so that next to nothing falls due while it is recorded or tested
SUBSCRIPTION = {
    "name": "daily",
    "alias": "acme_daily",
    "type": "public-repo",
    "url": f"{known.GIT_HOST}/acme/daily.git",
    "extensions": "sh",
    "schedule_type": "crontab",
    "schedule": LEAP_DAY,
}
FILES = {
    "scripts/greet.sh": 'echo "$COOKIE, $FROM_CONFIG, $FROM_HOOK, $FROM_TASK"\n',
    "config/config.sh": 'CommandTimeoutTime="1h"\nexport FROM_CONFIG=config\n',
    "config/task_before.sh": "export FROM_HOOK=panel\n",
    "deps/shared.sh": "true\n",
}


def use(release):
    """Two Projects in use, and a third whose decisions are signed but not published."""
    make_panels(release.cli.folder)
    start_on_sqlite(release)
    adopt_and_edit(release)
    change_envs(release)
    configure(release)
    with hosting(release.cli.folder / "host") as host:
        release.env["http_proxy"] = host.url
        pull(release, host)
    shutil.rmtree(host.folder)
    release.run("keys rotate")
    with listening() as webhook:
        release.env["http_proxy"] = f"http://{webhook.host}"
        run_and_serve(release, webhook)
    del release.env["http_proxy"]
    release.run("task run breaks", status=1)  # its notification stays in the outbox
    release.run("project create third")
    release.review_and_sign("third", "1s")


def make_panels(folder):
    """`panel` is a bare database, and `data` a whole data folder."""
    bare = make_panel(folder / "panel", ROWS, ENVS)
    add_rows(bare, "Subscriptions", SUBSCRIPTION)
    for name, text in FILES.items():
        (folder / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "data" / name).write_text(text)
    (folder / "data" / "db").mkdir()
    rows = [
        {"name": "每日签到", "command": "task greet.sh", "task_before": "export FROM_TASK=task"},
        {"id": 4, "sub_id": 1, "command": "task acme_daily/shop.sh", "isPinned": 1},
        {"id": 7, "command": "task a.js | cat"},
        {"id": 8},
    ]
    rows = [row | {"schedule": LEAP_DAY} for row in rows]
    panel = make_panel(folder / "data" / "db" / "database.sqlite", rows, ENVS)
    add_rows(panel, "Subscriptions", SUBSCRIPTION)
    add_rows(panel, "Dependences", {"name": "axios", "type": 0, "status": 1})
    columns = "id integer primary key, name, scopes, client_id, client_secret, tokens"
    edit(panel, f"create table Apps ({columns})")
    tokens = json.dumps([{"value": "a-token-of-the-panel", "expiration": 4102444800}])  # in 2100
    add_rows(
        panel, "Apps", {"name": "bot", "scopes": '["envs"]', "tokens": tokens} | known.PANEL_APP
    )


def start_on_sqlite(release):
    """On PostgreSQL too, since only `db copy` brings a plan of SQLite's there."""
    run, cli = release.run, release.cli
    store = cli.home / "store.sqlite"
    run(f"init --db {store}")
    run(f"adopt panel --yes --accept-shell --project second --db {store}")
    run(f"task disable 1 --project second --db {store}")
    if cli.engine == "postgres":
        run(f"db copy {cli.server.url(cli.database)} --login owner=first --db {store}")
        store.unlink()
        shutil.rmtree(cli.home / "credentials")


def adopt_and_edit(release):
    run, panel = release.run, release.cli.folder / "data" / "db" / "database.sqlite"
    run("adopt data --yes --all")
    run("env complete")
    run("task edit 1 --name renamed --label kind=edited")
    edit(panel, "update Crontabs set schedule = '30 5 29 2 *' where id = 4")
    edit(panel, "delete from Crontabs where id = 8")
    run("adopt data --yes --take-edits")
    run("task disable 7")
    run("task add fails --command", "echo about to fail; exit 3")
    run("task add breaks --command false --overlap replace --pin")
    run("task add retired --command true --misfire fire_once --schedule", LEAP_DAY)
    run("task archive retired")


def change_envs(release):
    run = release.run
    run("env set TOKEN", input="pruned")
    run("env set TOKEN --yes", input="replaced")
    run("env prune --older-than 0 --yes")
    run("env set TOKEN --yes --remark 备用", input="added later")


def configure(release):
    run, cli = release.run, release.cli
    run("setting set log-limit 1MiB")
    run("setting set random-delay 5")
    run("setting unset random-delay")
    run("hook set task_before.sh", input="export FROM_HOOK=hook\n")
    run("hook set task_after.sh", input="echo removed\n")
    run("hook remove task_after.sh")
    run("deps add python rsa requests>=2.0")
    run("deps remove python rsa")
    run("user add ann")
    run("role grant ann operator")
    for user in (cli.first_user, "ann"):
        run(f"user password {user}", input=known.PASSWORD)
    address = {"webhookUrl": known.WEBHOOK, "webhookBody": "title: $title\ncontent: $content"}
    run("notify add phone", input=json.dumps(address))
    (app,) = release.records("app add tool --scope envs --token-files")
    (cli.folder / "app.json").write_text(json.dumps(app) + "\n")


def script(says):
    return f"# cron: {LEAP_DAY}\necho {says}\n"


def pull(release, host):
    """Subscription 1 is reviewed, and a commit waits. 1001 has a login, and 1002 is removed."""
    run = release.run
    daily = host.repository("acme/daily.git", {"shop.sh": script("one"), "old.sh": script("old")})
    run("subscription pull 1")
    run("subscription edit 1 --review")
    commit = daily.commit({"shop.sh": script("two"), "old.sh": None, "new.sh": script("new")})
    (release.cli.folder / "data/scripts/acme_daily/shop.sh").write_text("echo the owner's\n")
    run("subscription pull 1")
    run(f"subscription approve 1 {commit}")
    daily.commit({"shop.sh": script("three")})
    run("subscription pull 1")

    host.login = user, password = known.GIT_LOGIN
    host.repository("secret/private.git", {"mine.sh": script("private")})
    adding = f"subscription add {known.GIT_HOST}/secret/private.git --username {user}"
    run(adding, "--extensions", "sh", "--schedule", LEAP_DAY, input=password)
    run("subscription pull 1001")

    host.files["/tools/ping.sh"] = script("ping")
    run(f"subscription add --file {known.GIT_HOST}/tools/ping.sh --schedule", LEAP_DAY)
    run("subscription pull 1002")
    del host.files["/tools/ping.sh"]
    run("subscription pull 1002", status=1)
    run("subscription remove 1002 --with-tasks --yes")


def run_and_serve(release, webhook):
    """The node is killed, so that on PostgreSQL its row stays in `schedulers`."""
    run, cli = release.run, release.cli
    run("task run 1")
    run("task run fails", status=3)
    run("task start 4")
    with serving(release.spawn, ended_by=signal.SIGKILL) as url:
        use_the_api(Client(url), json.loads((cli.folder / "app.json").read_text()))
        Client(url).submit("/login", user="ann", password=known.PASSWORD)
        add_second_factor(url, cli.first_user)
        wait_for(lambda: {each["state"] for each in release.records("notify log")} == {"sent"})
        wait_for(lambda: release.records("runs list --task 4 --state succeeded"))
    assert webhook.requests


def use_the_api(client, app):
    assert client.envs(client.ask_for_token(app)["data"]["token"])
    assert client.ask_for_token(app | {"client_secret": "wrong"})["code"] == 400


def add_second_factor(url, user):
    browser, key, password = Client(url), known.SECOND_FACTOR, known.PASSWORD
    browser.submit("/login", user=user, password=password)
    browser.submit("/account/second-factor", key=key, password=password, code=one_time_code(key))
    Client(url).submit("/login", user=user, password=password, code=one_time_code(key))
