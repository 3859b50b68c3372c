"""Debugging a script in Chromium."""

import os

from playwright.sync_api import expect

from tests.support.console_client import P
from tests.support.serving import add

WAITS = 'echo "正在签到 $COOKIE"\nsleep 60\n'


def test_a_script_is_run_stopped_mended_and_moved(cli, scripts, me):
    page = me.page
    for remark in ("妈妈", "爸爸"):
        cli.ok(
            "env",
            "set",
            "COOKIE",
            "--add",
            "--remark",
            remark,
            input=f"{remark.encode().hex()}abcdefgh",
        )
    (scripts / "sign.sh").write_text(WAITS, newline="\r\n")
    add(cli, "每日签到", "task sign.sh")
    me.go(f"{P}/scripts/file?path=sign.sh")
    me.field("Run for").select_option("2-0")
    me.click("Run now")
    me.sees("[COOKIE #2]", "#log")
    expect(page.locator("#log")).not_to_contain_text("妈妈")

    me.click("Edit")
    me.field("Content").fill("echo mended\nexit 3\n")
    me.click("Stop", "#script-run")
    me.sees(me.say("Cancelled"), "#script-run")
    me.click("Save and run")
    me.sees(me.say("Exit code {code}").format(code=3), "#script-run")
    me.sees("mended", "#log")
    expect(me.field("Run for")).to_have_value("2-0")
    assert (scripts / "sign.sh").read_bytes() == b"echo mended\nexit 3\n"
    editor, output = (page.locator(each).bounding_box() for each in ("textarea", "#output"))
    is_beside = output["x"] >= editor["x"] + editor["width"]
    is_below = output["y"] >= editor["y"] + editor["height"]
    assert (is_below, is_beside) == (me.language == "zh", me.language == "en")
    expect(page.locator("#log")).to_be_in_viewport()
    me.check()

    me.click("Cancel")
    me.click("Rename or move")
    me.sees("每日签到")
    me.field("New path").fill("old/")
    me.click("Save")
    page.locator(".crumbs").get_by_text("old").click()
    me.click("Delete the folder")
    me.click("Delete")
    me.sees("old/sign.sh")
    assert "old" not in os.listdir(scripts)
