"""Fresh cookies for sixty accounts, in Chromium."""

from playwright.sync_api import expect

from tests.support.console_client import P
from tests.support.envs import ck, import_cookies, jd


def test_replacing_choosing_finding_and_undoing(cli, me):
    page = me.page

    import_cookies(cli, *(ck(f"jd_{n}") for n in range(1, 61)), disabled=[56])
    me.go(f"{P}/variables?page=2")
    me.click("Add an account")
    me.field("Value").fill("\n".join(ck(f"jd_{n}", "fresh") for n in (55, 56, 61)))
    me.click("Save")
    page.locator("[name=enable]").press("Enter")
    me.sees("号55", "#account-preview")
    me.check()
    me.click("Save these changes")
    expect(page.locator("#row-55")).to_be_in_viewport()
    assert (len(jd(cli)), jd(cli)[55]) == (61, ck("jd_56", "fresh"))

    for remark in ("号57", "号58"):
        page.get_by_label(remark, exact=True).check()
    page.get_by_label("号58", exact=True).press("Enter")
    me.sees("2", "#chosen-rows > p output")
    me.click("Disable", "#chosen-rows")
    expect(page.locator(".is-resting")).to_have_count(2)
    expect(page.locator("#row-58")).to_be_in_viewport()

    me.click("Search the values")
    me.field("A part of a value").fill("fresh")
    me.field("A part of a value").press("Enter")
    expect(page.locator(".accounts ol > li")).to_have_count(3)
    assert "fresh" not in page.url
    me.check()

    me.click("History")
    page.locator("a[href*='/2/undo']").click()
    me.sees(me.say("will be removed"))
    me.click("Undo")
    me.sees(me.say("Took back version {version}").format(version=2))
    assert jd(cli) == [ck(f"jd_{n}") for n in range(1, 61) if n not in (56, 57, 58)]
    assert len(cli.records("env", "history")) == 4
