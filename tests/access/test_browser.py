"""Copying an app's secret, and a double tap on a new password, in Chromium."""

from playwright.sync_api import expect

from tests.support.console_client import PASSWORD, P


def test_a_secret_is_copied_and_a_double_tap_shows_its_success(me):
    page = me.page
    page.add_init_script("delete Navigator.prototype.clipboard")  # as over plain HTTP
    me.go(f"{P}/apps/new")
    me.field("Name").fill("tool")
    page.locator("[name=envs]").check()
    page.keyboard.press("Enter")
    secret = page.locator("#client-secret").text_content()
    page.locator("[data-copies=client-secret]").click()
    me.sees(me.say("Copied"))
    me.go("/account/password")
    me.field("New password").press("Control+V")
    expect(me.field("New password")).to_have_value(secret)
    me.field("New password again").fill(secret)
    me.field("Present password").fill(PASSWORD)
    page.get_by_role("button", name=me.say("Save")).dblclick()
    me.sees(me.say("Saved. All your sessions have ended, so log in again."))
