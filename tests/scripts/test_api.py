"""scripts and configs stay in their folders, and serve no credential."""

import os
from urllib.parse import quote

import pytest

from tests.support.api_clients import InProcess

CANARY = "CANARY"


def every_way_at(api, group, path):
    """Each reply to an attempt to read, list, change, move or remove it."""
    folder, _, name = path.rpartition("/")
    yield api.call("GET", f"{group}/{quote(path, safe='')}")
    if group == "configs":
        yield api.call("GET", "configs/detail", path=path)
        yield api.call("POST", "configs/save", {"name": path, "content": "changed"})
        return
    yield api.call("GET", "scripts/detail", path=folder, file=name)
    for named in ({"filename": path}, {"filename": name, "path": folder}):
        yield api.call("POST", "scripts/download", named)
        yield api.call("POST", "scripts", named | {"content": "changed"})
        yield api.call("PUT", "scripts", named | {"content": "changed"})
        yield api.call("PUT", "scripts/rename", named | {"newFilename": "moved"})
        yield api.call("DELETE", "scripts", named)


@pytest.mark.parametrize("group", ["scripts", "configs"])
def test_nothing_outside_is_reached(cli, api, data, group):
    folder, outside = data / group.replace("configs", "config"), cli.folder / "outside"
    outside.mkdir()
    (secret := outside / "secret").write_text(CANARY)
    secret.chmod(0o600)
    (folder / "link").symlink_to(secret)
    (folder / "way").symlink_to(outside)
    (folder / "twin").hardlink_to(secret)
    os.mkfifo(folder / "pipe")
    for path in (
        "../../outside/secret",
        "link",
        "way/secret",
        "way/new",
        "twin",
        "pipe",
        "a/../..",
    ):
        for reply in every_way_at(api, group, path):
            assert (reply.json["code"], CANARY in reply.text) == (403, False), (path, reply)
    assert (os.listdir(outside), secret.read_text()) == (["secret"], CANARY)
    assert api.ok("GET", "scripts") == api.ok("GET", "configs/files") == []
    assert api.ok("GET", "scripts/detail", file=str(secret)) == ""


def test_no_credential_is_served_or_replaced(api, data):
    for path in ("config/auth.json", "config/token.json", "config/env.sh", "scripts/.git/config"):
        (data / path).parent.mkdir(exist_ok=True)
        (data / path).write_text(CANARY)
    (data / "scripts/twin").hardlink_to(data / "config/token.json")
    for group, path in [
        *(("configs", name) for name in ("auth.json", "./TOKEN.json", "token.json/", "env.sh")),
        ("scripts", ".git/config"),
        ("scripts", "twin"),
    ]:
        assert {reply.json["code"] for reply in every_way_at(api, group, path)} == {403}, path
    assert (data / "config/auth.json").read_text() == CANARY


def test_configs_alone_reaches_only_plain_data(cli, api, data):
    tool = api.with_app("narrow", ["configs", "envs"])
    there = "config.sh config.sh.txt task_before.js token.json.bak auth-old.json bak/a.json .env"
    for name in there.split():
        (data / "config" / name).parent.mkdir(exist_ok=True)
        (data / "config" / name).write_text(CANARY)
    before = sorted(data.rglob("*"))
    new = "requests.py requests/__init__.py a.PY a.pth a.so sourced package.json"
    for name in (*there.split(), *new.split(), "a.dist-info/entry_points.txt", "a.json/../b.py"):
        for reply in every_way_at(tool, "configs", name):
            assert (reply.json["code"], CANARY in reply.text) == (403, False), name
    assert (sorted(data.rglob("*")), (data / "config/config.sh").read_text()) == (before, CANARY)
    last = cli.records("audit")[-1]
    assert (last["operation"], last["outcome"]) == ("code.write", "denied")

    tool.ok("POST", "configs/save", {"name": "bot/check.toml", "content": "a = 1"})
    assert tool.ok("GET", "configs/bot/check.toml") == "a = 1"
    assert api.ok("GET", "configs/config.sh") == CANARY


def test_a_home_among_the_scripts_is_out_of_reach(cli):
    cli.env["CRONLEDGER_SCRIPTS"] = str(cli.folder.parent)
    with InProcess(cli) as anyone:
        api, inner = anyone.with_app("tool"), f"{cli.folder.name}/home/keyrings/decision.json"
        assert {reply.refusal for reply in every_way_at(api, "scripts", inner)} == {"file_withheld"}
        assert api.call("DELETE", "scripts", {"filename": cli.folder.name}).json["code"] == 403


def test_a_script_keeps_its_mode_and_each_change_is_audited(cli, api, data):
    (script := data / "scripts/签到.sh").write_text("old")
    script.chmod(0o750)
    api.ok("PUT", "scripts", {"filename": "签到.sh", "content": "新\r\n"})
    assert (script.read_bytes(), script.stat().st_mode & 0o777) == ("新\n".encode(), 0o750)
    api.ok("POST", "scripts", {"directory": "lib"})
    api.ok("PUT", "scripts/rename", {"filename": "签到.sh", "newFilename": "lib/a.sh"})
    (folder,) = api.ok("GET", "scripts")
    assert [file["key"] for file in folder["children"]] == ["lib/a.sh"]
    assert api.call("PUT", "scripts", {"filename": "lib", "content": ""}).status == 400
    assert api.call("DELETE", "scripts", {"path": "lib", "filename": "."}).json["code"] == 403
    api.ok("DELETE", "scripts", {"filename": "lib", "type": "directory"})
    events = [event for event in cli.records("audit") if event["operation"] == "script.write"]
    assert [event["target"] for event in events] == ["签到.sh", "lib", "签到.sh", "lib"]
    assert os.listdir(data / "scripts") == []


def test_a_saved_hook_waits_for_approval(cli, api):
    api.add_task("printenv FROM_CONFIG", name="a")
    saved = api.call(
        "POST", "configs/save", {"name": "config.sh", "content": "export FROM_CONFIG=1"}
    )
    assert "hook import config.sh" in saved.json["message"]
    assert cli.spawn("task", "run", "a").wait() == 1
