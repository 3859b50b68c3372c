"""The main work in Chromium, against a real `serve`, on a phone and at a desk."""

import pytest
from playwright.sync_api import expect

from tests.support.console_client import PASSWORD, P
from tests.support.git_host import script
from tests.support.serving import add

LONG_NAME = "签到" + "unbroken" * 20
WAITS = """\
import os, time
print("first <b>line</b>", flush=True)
while not os.path.exists("go"):
    time.sleep(0.05)
print("last line")
"""


@pytest.mark.long
def test_from_a_script_to_its_log(cli, data, me):
    page = me.page
    me.open("Scripts")
    me.click("New file")
    me.field("Name").fill("waits.py")
    me.field("Content").fill(WAITS)
    me.click("Save")
    me.check()
    me.click("Make a task")
    me.field("Name").fill(LONG_NAME)
    me.field("Schedule").fill("7 8 1 1 *")
    expect(page.locator("#preview li").last).to_contain_text("01-01 08:07")
    me.click("More options")
    me.check()
    page.get_by_role("button", name=me.say("Save")).dblclick()
    me.click("Run now")
    me.sees("first <b>line</b>", "#log")
    me.sees(me.say("Running"), "#run")
    me.check()
    (data / "scripts" / "go").touch()
    me.sees("last line", "#log")
    me.sees(me.say("Succeeded"), "#run")
    with page.expect_download() as download:
        page.locator("a[href$=download]").click()
    assert download.value.path().read_text() == "first <b>line</b>\nlast line\n"
    page.reload()
    page.go_back()
    me.check()
    assert (len(cli.records("task", "list")), len(cli.records("runs", "list"))) == (1, 1)

    add(cli, "other", "true")
    me.open("Tasks")
    expect(page.locator("#bulk")).to_be_hidden()
    me.field("Choose all on this page").check()
    me.check()
    me.click("Disable", "#bulk")
    expect(page.locator(".is-resting")).to_have_count(2)
    me.check()
    me.click("Undo")
    expect(page.locator(".is-resting")).to_have_count(0)
    me.go(f"{P}/task/2")
    place = page.get_by_role("button", name=me.say("Disable")).bounding_box()
    with page.expect_navigation():
        page.mouse.click(place["x"] + 9, place["y"] + 9)
    page.mouse.click(place["x"] + 9, place["y"] + 9)  # the rest of a slow double click
    me.check()
    assert not cli.result("task", "show", "2")["enabled"]
    for area in ("Runs", "Overview", "Audit trail"):
        me.open(area)
        me.check()


@pytest.mark.long
def test_cookies_subscriptions_and_channels(cli, data, host, webhook, me):
    page = me.page
    me.open("Variables")
    me.click("New variable")
    me.field("Name").fill("COOKIE")
    me.field("Value").fill(f"a={'1' * 300};\nb=2;")
    me.field("Each line is an account of its own").check()
    me.click("Save")
    me.field("Move up").click()
    me.sees(me.say("Moved."))
    assert "b=2" not in page.content()
    me.field("Show the value").last.click()
    me.sees("a=111")
    me.check()
    page.locator("a.editable").first.click()
    me.click("Fill in the present value")
    expect(me.field("New value")).to_have_value("b=2;")
    me.field("New value").fill("b=3;")
    me.click("Save")
    me.click("History")
    me.check()
    assert cli.ok("env", "get", "COOKIE").startswith("b=3;&a=1")

    repository = host.repository("owner/repo.git", {"a.py": script(name="Pulled job")})
    me.open("Subscriptions")
    me.click("New subscription")
    me.field("URL, or a ql line").fill(f'ql repo {repository.url} "a"')
    me.field("Let each new commit wait for my approval").check()
    me.check()
    me.click("Add and pull")
    me.click("Read the differences")
    me.sees('+new Env("Pulled job")')
    me.check()
    me.click("Approve")
    me.sees(me.say("Current"))
    me.click("Remove")
    me.check()
    me.click("Cancel")
    expect(page.locator(".sheet")).to_be_hidden()
    assert cli.result("task", "list")["name"] == "Pulled job"

    me.open("Notifications")
    me.click("New channel")
    me.field("Name").fill("phone")
    me.field("Address").fill(webhook.address())
    cli.ok("user", "password", cli.first_user, input=PASSWORD)  # which ends the session
    me.click("Add")
    me.log_in(cli.first_user)
    expect(me.field("Name")).to_have_value("phone")
    me.click("Add")
    me.click("Send a test")
    me.sees(me.say("Sent"))
    assert len(webhook.requests) == 1
    me.click("Edit")
    me.click("More options")
    me.check()
    for path in (f"{P}/settings", "/account", "/account/second-factor"):
        me.go(path)
        me.check()
    page.locator(".language").click()
    expect(page.locator("html")).to_have_attribute(
        "lang", "en" if me.language == "zh" else "zh-Hans"
    )
