"""The built-in notify.py and sendNotify.js, as real scripts call them."""

import os
import subprocess
import sys

import pytest

from cronledger.model.folder import Folder
from cronledger.runtime.launch import stand_ins
from cronledger.runtime.launch.stand_ins import has_stand_in, place_stand_ins
from cronledger.runtime.sandbox.contents import Contents
from cronledger.sandboxes.mentions import installed_texts, mentioned
from cronledger.upkeep.unpacking import is_vacant
from tests.subscriptions.pull_results import pull
from tests.support.data_folder import printed
from tests.support.serving import add, until, wait_for

sqlite = pytest.mark.only("sqlite")
QUEUED = "cronledger: The message is queued for the Project's channels (1)."
HEADER = "# cron: 1 2 3 4 *\n"
OWN_PY = "def send(title, content): print('{0}', title)"
OWN_JS = "exports.sendNotify = async (title) => console.log('{0}', title)"
# Each sends one message, whose title is its own path.
CALLERS = {
    "a.py": """import os
assert os.path.exists("notify.py") and os.path.exists(os.path.dirname(__file__) + "/notify.py")
from notify import send
send(title="a.py", content="c")""",
    "sub/b.py": "import notify; notify.send('sub/b.py', 'c')",
    "c.js": """require("assert")(require("fs").existsSync("./sendNotify.js"));
        require("./sendNotify.js"), require("../sendNotify"), require("sendNotify");
        require("./sendNotify").sendNotify("c.js", "c", {url: "x"}, "author")""",
    "sub/d.js": "require('./sendNotify'); require('../sendNotify').sendNotify('sub/d.js')",
    "e.mjs": """import all, {sendNotify} from "./sendNotify.js";
        if (all.sendNotify === sendNotify) await sendNotify("e.mjs", "c")""",
    "sub/f.mjs": "import {sendNotify} from './sendNotify'; await sendNotify('sub/f.mjs', 'c')",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def subscribe(cli, host, files):
    repository = host.repository("acme/daily.git", files)
    cli.ok("subscription", "add", repository.url, "--extensions", "js mjs py sh", "--schedule", "")
    pull(cli)
    return repository


def queued(cli):
    return [title for (title,) in cli.sql("select title from notifications where kind = 'message'")]


@pytest.fixture
def stuck(cli):
    """A channel that takes nothing, so that the messages stay to be read."""
    cli.ok("notify", "add", "hook", input='{"webhookUrl": "http://127.0.0.1:1/$title"}')


@sqlite
def test_pulled_scripts_send_from_their_sandbox_however_they_ask(cli, data, host, stuck):
    starts = (f"{'python3' if name.endswith('py') else 'node'} {name}" for name in CALLERS)
    subscribe(cli, host, CALLERS | {"all.sh": HEADER + " && ".join(starts)})
    host.files["/x/one.py"] = HEADER + CALLERS["a.py"].replace("a.py", "one.py")
    cli.ok("subscription", "add", "--file", f"{host.url}/x/one.py")
    pull(cli, 2)
    add(cli, "all", "task acme_daily/all.sh; task raw_x_one.py")
    assert printed(cli, "all") == [QUEUED] * 7
    assert queued(cli) == [*CALLERS, "one.py"]
    senders = cli.sql("select distinct detail from notifications where kind = 'message'")
    assert sorted(senders) == [("run/1/all/subscription/1",), ("run/1/all/subscription/2",)]


def test_task_run_sends_them_itself_and_says_what_it_could_not(cli, data, webhook, stuck):
    cli.ok("notify", "add", "phone", input=webhook.address())
    script = "for text in ('long' * 30000, 'c'): QLAPI.notify('一', text)"
    write(data / "scripts", {"a.py": script})
    add(cli, "a", "a.py")
    log, said = (process := cli.spawn("task", "run", "a")).communicate()
    assert (process.returncode, webhook.titles()) == (0, ["一"])
    assert "message_length_in_range" in log
    assert (said.count("channel_failed"), "notifications wait" in said) == (1, True)


@sqlite
def test_serve_sends_what_a_task_in_its_own_sandbox_says(cli, data, webhook, serve):
    cli.ok("notify", "add", "phone", input=webhook.address())
    write(data / "scripts", {"a.py": CALLERS["a.py"]})
    add(cli, "a", "a.py", "--sandbox")
    serve()
    cli.ok("task", "start", "a")
    until(cli, lambda states: states == ["succeeded"])
    assert wait_for(webhook.messages) == [{"title": "a.py", "content": "c"}]


SETTINGS = """
import notify
from notify import *
assert push_config["BARK_PUSH"] == "" and one() == ""
send("skipped", "c")
send("empty", "")
send(1, ["a list"], HITOKOTO=False)
send("own key", "c", ignore_default_config=True, PUSH_PLUS_TOKEN="HIDDEN")
notify.push_config = {"CONSOLE": True}
notify.send("shown", "text")
for each in (bark, telegram_bot, serverJ):
    each("once", "c")
"""


@sqlite
def test_the_log_says_what_became_of_each_message(cli, data, stuck):
    cli.ok("env", "set", "SKIP_PUSH_TITLE", input="other\r\nskipped\r\n")
    cli.ok("env", "set", "BARK_PUSH", input="HIDDEN")
    write(data / "scripts", {"a.py": SETTINGS})
    add(cli, "a", "a.py", "--sandbox")
    skipped, empty, *rest = printed(cli)
    assert ("SKIP_PUSH_TITLE lists" in skipped, "no content" in empty) == (True, True)
    unused = " The built-in notify.py uses only the Project's channels, and not the script's "
    assert rest == [QUEUED, f"{QUEUED}{unused}PUSH_PLUS_TOKEN.", "shown", "", "text", *[QUEUED] * 2]
    assert sorted(queued(cli)) == ["1", "once", "own key", "shown"]


@sqlite
def test_no_channel_no_scope_and_no_node_are_said_and_fail_no_script(cli, data):
    write(data / "scripts", CALLERS)
    add(cli, "both", "python3 a.py && node c.js && TASK_API_SOCKET=none python3 a.py")
    assert ["not sent. no_channel" in line for line in printed(cli)] == [True, True, False]
    cli.ok("setting", "set", "language", "zh")
    cli.ok("setting", "set", "script-scopes", "envs")
    *refused, cut_off = printed(cli)
    assert ["消息未发送。scope_missing" in line for line in refused] == [True, True]
    assert "was not sent" in cut_off
    by_hand = subprocess.check_output([sys.executable, "a.py"], cwd=data / "scripts", text=True)
    assert "no task has started" in by_hand


@sqlite
def test_the_owners_copy_wins_wherever_it_is(cli, data):
    scripts = data / "scripts"
    write(scripts, CALLERS)
    write(
        data / "deps", {"notify.py": OWN_PY.format("deps"), "sendNotify.js": OWN_JS.format("deps")}
    )
    add(cli, "all", "python3 a.py; python3 sub/b.py; node e.mjs")
    assert printed(cli) == ["deps a.py", "deps sub/b.py", "deps e.mjs"]
    (data / "deps/notify.py").unlink()
    with (scripts / "notify.py").open("a") as edited:
        edited.write(OWN_PY.format("mine"))
    write(scripts, {"sendNotify.js": OWN_JS.format("mine")})
    assert printed(cli) == ["mine a.py", "mine sub/b.py", "mine e.mjs"]


@sqlite
def test_a_pull_takes_a_stand_in_for_no_file(cli, data, host):
    scripts = data / "scripts"
    repository = subscribe(cli, host, {"sub/b.py": HEADER + CALLERS["sub/b.py"]})
    place_stand_ins(scripts, ["acme_daily"])
    texts = installed_texts(scripts, Contents(["acme_daily"]))
    assert mentioned(["send", "load_into"], texts) == {"send"}  # so its words earn no grant
    assert pull(cli)["status"] == "unchanged"

    repository.commit({"notify.py": OWN_PY.format("theirs")})
    assert (pull(cli)["kept_aside"], cli.sql("select * from script_edits")) == ([], [])
    assert printed(cli) == ["theirs sub/b.py"]
    (scripts / "acme_daily/sendNotify.js").write_text("the panel left it")
    repository.commit({"notify.py": None})
    pull(cli)
    assert (scripts / "acme_daily/sendNotify.js").read_text() == "the panel left it"

    (scripts / "acme_daily/sendNotify.js").unlink()
    place_stand_ins(scripts, ["acme_daily"])
    repository.commit({"other.txt": ""}, "dev")
    cli.ok("subscription", "edit", 1, "--branch", "dev")
    pull(cli)
    assert not list(scripts.glob("acme_daily/*"))


@sqlite
def test_the_owners_notifier_reaches_pulled_scripts_at_their_next_run(cli, data, host):
    scripts = data / "scripts"
    subscribe(cli, host, {"sub/b.py": HEADER + CALLERS["sub/b.py"]})
    pull(cli)
    write(scripts, {"notify.py": OWN_PY.format("first")})
    assert printed(cli) == ["first sub/b.py"]
    write(scripts, {"notify.py": OWN_PY.format("second")})
    assert (pull(cli)["kept_aside"], cli.sql("select * from script_edits")) == ([], [])
    assert pull(cli)["files_written"] == 0
    write(scripts, {"notify.py": OWN_PY.format("third")})
    assert printed(cli) == ["third sub/b.py"]

    (scripts / "notify.py").unlink()
    place_stand_ins(scripts, ["acme_daily"])
    assert has_stand_in(Folder(scripts), ["acme_daily", "notify.py"])
    write(data / "deps", {"sendNotify.js": OWN_JS.format("deps")})
    place_stand_ins(scripts, ["acme_daily"], data / "deps")
    copy = scripts / "acme_daily/sendNotify.js"
    copy.write_text(edited := copy.read_text().replace("'deps'", "'edited'"))
    place_stand_ins(scripts, ["acme_daily"], data / "deps")
    assert (copy.read_text(), "edited" in edited) == (edited, True)


@sqlite
def test_an_es_module_folder_gets_one_of_its_kind(cli, data):
    files = {
        "package.json": '{"type": "module"}',
        "e.js": CALLERS["e.mjs"] + "; QLAPI.notify(1, 2)",
    }
    place_stand_ins(data / "scripts", [])
    write(data / "scripts", files)
    add(cli, "e", "e.js")
    assert ["no_channel" in line for line in printed(cli)] == [True, True]


def test_only_a_stand_in_is_ever_replaced(tmp_path, monkeypatch):
    scripts, outside = tmp_path / "scripts", tmp_path / "outside"
    for folder in (scripts / "empty", scripts / "taken/notify.py", outside):
        folder.mkdir(parents=True)
    (scripts / "notify.py").write_text("")
    (scripts / "link").symlink_to(outside)
    (scripts / "taken/sendNotify.js").symlink_to(outside / "none")
    os.mkfifo(scripts / "sendNotify.js")
    folders = ["empty", "taken", "link", "missing"]
    place_stand_ins(scripts, folders)
    paths = (path for path in tmp_path.rglob("*") if path.is_file())
    first = {str(path.relative_to(tmp_path)): path.read_bytes() for path in paths}
    placed = ("empty/notify.py", "empty/sendNotify.js", "notify.py")
    assert sorted(first) == [f"scripts/{name}" for name in placed]
    assert (first["scripts/notify.py"], is_vacant(scripts / "empty")) == (b"", True)

    on_windows = b"\xef\xbb\xbf" + first["scripts/empty/notify.py"].replace(b"\n", b"\r\n")
    (scripts / "empty/notify.py").write_bytes(on_windows)
    edited = first["scripts/empty/sendNotify.js"] + b"// mine"
    (scripts / "empty/sendNotify.js").write_bytes(edited)
    write(later := tmp_path / "later", {"stand_in.py": "a later release", "stand_in.js": ""})
    monkeypatch.setattr(stand_ins, "_TEXTS", later)
    monkeypatch.setattr(stand_ins, "_text", stand_ins._text.__wrapped__)
    place_stand_ins(scripts, folders)
    assert (scripts / "empty/notify.py").read_text().endswith("a later release")
    assert has_stand_in(Folder(scripts), ["empty", "notify.py"])
    assert (scripts / "empty/sendNotify.js").read_bytes() == edited
