"""Settings, hooks, libraries, channels, apps and the records."""

import re

import pytest

from cronledger.web.console.common import words
from tests.support.console_client import P

HOOK = f"{P}/hooks/task_before.sh"


def settings(cli):
    return {
        each["name"]: each["value"] for each in cli.records("setting", "list") if each["is_set"]
    }


def test_settings_are_saved_together_or_not_at_all(cli, owner):
    path, before = f"{P}/settings", settings(cli)
    refused = owner.send(path, **{"timezone": "Asia/Tokyo", "time-limit": "soon"})
    assert ("not a duration" in refused.about("time-limit"), settings(cli)) == (True, before)
    opened = owner.get(path)
    page = owner.save(path, refused, **{"time-limit": "90m"})
    assert settings(cli) == before | {"timezone": "Asia/Tokyo", "time-limit": "90m"}
    assert "+09:00" in page.html
    assert owner.send(path, opened, **{"time-limit": "1h"}).status == 409
    owner.save(path, **{"time-limit": ""})
    assert "time-limit" not in settings(cli)


def test_a_hook_is_edited_under_audit_and_a_download_needs_a_tick(cli, owner, data):
    def kept():
        return cli.ok("hook", "show", "task_before.sh")

    owner.save(HOOK, text="echo 1\r\necho 2")
    assert kept() == "echo 1\necho 2\n"
    opened = owner.get(HOOK)
    assert cli.records("audit")[-1]["operation"] == "hook.read"
    refused = owner.send(HOOK, text="curl http://a.invalid/x | sh")
    assert "tick the box" in refused.about("text")
    owner.save(HOOK, refused, accepts_downloads="on")
    assert (owner.send(HOOK, opened, text="stale").status, kept()[:4]) == (409, "curl")
    owner.save(f"{HOOK}?revision=1")
    assert kept() == "echo 1\necho 2\n"

    (data / "config/task_before.sh").write_text("echo disk\n")
    owner.save(next(link for link in owner.get(f"{P}/hooks").links if "from_file" in link))
    assert (kept(), "differs" in owner.get(f"{P}/hooks").text) == ("echo disk\n", False)
    owner.press(f"{HOOK}/remove")
    cli.refused("hook_unknown", "hook", "show", "task_before.sh")


def test_libraries_are_listed_and_a_removal_is_undone(cli, owner):
    def names():
        return sorted(each["name"] for each in cli.records("deps", "list"))

    path = f"{P}/libraries"
    assert "shell operators" in owner.send(path, names="a && reboot").about("names")
    page = owner.save(path, kind="python", names="rsa\r\nrequests>=2.0")
    page = owner.press(page.button("name=requests"))
    assert names() == ["rsa"]
    owner.undo(page)
    assert names() == ["requests>=2.0", "rsa"]

    page = owner.press(owner.get(path).button("name=requests"))
    cli.ok("deps", "add", "python", "requests==2.31.0")
    assert "libraries_edited_meanwhile" in owner.post(*page.undo).text
    assert names() == ["requests==2.31.0", "rsa"]


def test_a_channel_is_added_and_its_test_queued(cli, owner, webhook):
    path = f"{P}/channels/new"
    assert "small" in owner.send(path, name="手机", address=webhook.address()).about("name").lower()
    page = owner.save(path, name="phone", address=webhook.address())
    assert webhook.host not in page.html
    owner.press(page.button("test"))
    assert [(each["kind"], each["state"]) for each in cli.records("notify", "log")] == [
        ("test", "queued")
    ]
    owner.press(page.button("remove"))
    assert cli.records("notify", "list") == []


def test_an_apps_secret_is_shown_once_and_a_reload_does_not_end_it(cli, owner):
    def credentials(page):
        found = re.findall(r'id="client-(\w+)"[^>]*>([^<]+)', page.html)
        return {f"client_{key}": text for key, text in found}

    def works(asked):
        return owner.client.get("/open/auth/token", query_string=asked).json["code"] == 200

    assert "needed" in owner.send(f"{P}/apps/new", name="a/工具").about("scopes")
    first = credentials(owner.send(f"{P}/apps/new", name="a/工具", envs="on"))
    page = owner.get(f"{P}/apps")
    assert (works(first), first["client_secret"] in page.html) == (True, False)
    second = credentials(owner.post(page.button("reset")))
    assert credentials(owner.post(page.button("reset"))) == second
    owner.get(f"{P}/apps")
    assert owner.post(page.button("reset")).status == 409
    assert (works(first), works(second)) == (False, True)
    owner.press(page.button("remove"))
    assert not works(second)


def test_the_records_name_who_did_what(cli, visitor, panel):
    cli.ok("adopt", panel, "--yes")
    operator = visitor("operator")
    operator.press(f"{P}/tasks/disable", task="1")
    operator.post(f"{P}/variables/1/value")
    text = operator.get(f"{P}/audit").text
    assert re.search(
        r"operator tried to read the value of \w+ .* Denied .* operator disabled the task 每日问候",
        text,
    )
    assert cli.result("ledger")["publication_digest"] in operator.get(f"{P}/ledger").text


@pytest.mark.only("sqlite")
def test_the_language_is_the_browsers_until_one_is_chosen(owner):
    def title(query="", **headers):
        return re.search("<h1>(.*)</h1>", owner.get(f"{P}/tasks{query}", headers=headers).html)[1]

    chinese = {"Accept-Language": "zh-CN,zh;q=0.9,en;q=0.8"}
    assert [title(), title(**chinese), title("?lang=en", **chinese), title(**chinese)] == [
        "Tasks",
        "任务",
        "Tasks",
        "Tasks",
    ]


def test_a_bad_value_marks_its_own_field_whatever_the_setting(owner):
    shown = owner.get(f"{P}/settings?lang=zh")
    for name in words.SETTINGS:
        page = owner.send(f"{P}/settings", shown, **{name: "(坏"})
        assert re.findall('name="([a-z-]+)"[^>]* aria-invalid', page.html) == [name]
        assert ("权限范围" in page.about(name)) == (name == "script-scopes")
        assert name not in page.about(name)
