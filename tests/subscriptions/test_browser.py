"""Pasting lines, reviewing a commit and installing its libraries, in Chromium."""

import pytest

from tests.scripts.installers import Installers
from tests.support.console_client import P
from tests.support.git_host import script


@pytest.fixture
def installers(cli):
    return Installers(cli)


def test_from_two_pasted_lines_to_their_libraries(cli, installers, me, host):
    files = {"jd_sign.py": script(), "jd_big.js": "a;" * 30_000, "logo.png": b"\x89PNG\0" * 9000}
    good = host.repository("acme/daily.git", files | {"README.md": "hello\n"})
    other = host.repository("acme/other.git", {"shop.py": script()})
    me.go(f"{P}/subscriptions/new")
    lines = f"# 京东\nql repo {good.url}\xa0“jd_” # 每天\nql repo {other.url} jx_"
    me.field("URL, or a ql line").fill(lines)
    me.field("Let each new commit wait for my approval").check()
    me.click("Add and pull")
    me.page.get_by_role("link", name="acme_daily").click()
    me.click("Read the differences")
    me.sees('+print("ok")')
    me.page.locator("#checkout summary").click()
    me.check()
    me.page.get_by_role("link", name="README.md").click()
    me.sees("+hello")
    me.go(f"{P}/subscriptions/2")
    me.click("Read the differences")
    me.click("Approve")
    me.sees("shop.py", ".callout.is-bad")
    me.click("Change the filters")
    assert me.field("Whitelist").input_value() == "jx_"

    me.go(f"{P}/libraries")
    me.field("Names").fill("axios，crypto-js\npip install absent")
    me.click("Add")
    me.click("Install")
    me.sees("failed: 1.", "#installation")
    me.click("Its log")
    me.sees("No matching distribution", ".failure")
    me.check()
    states = [each["state"] for each in cli.records("deps", "list")]
    assert states == ["installed", "installed", "failed"]
