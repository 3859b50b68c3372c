"""Choosing tasks, stopping a run and finding why one failed, in Chromium."""

import re

from playwright.sync_api import expect

from tests.support.console_client import P
from tests.support.serving import add

SCRIPT = r"""
for n in $(seq 79); do echo "line $n"; done
printf '1%%\r'; until [[ -e go ]]; do sleep 0.05; done
printf '100%%\n\033[31m账号已失效\033(B\033[m\n'; exit 1
"""
END_IS_IN_SIGHT = """() => {
  const log = document.getElementById("log");
  const bar = document.querySelector(".bar").getBoundingClientRect();
  const floor = bar.width === innerWidth ? bar.top : innerHeight;
  return log.scrollHeight - log.scrollTop - log.clientHeight < 2
    && log.getBoundingClientRect().bottom <= floor;
}"""


def test_from_a_failure_to_its_line(cli, data, me):
    page = me.page
    (data / "scripts" / "a.sh").write_text(SCRIPT)
    add(cli, "签到", "a.sh")
    cli.ok("task", "start", "1")
    me.go(f"{P}/tasks")
    box = page.locator("[name=task][form=bulk]")
    box.press("Space")
    box.press("Enter")
    run = page.context.browser.new_page(
        storage_state=page.context.storage_state(), viewport=page.viewport_size
    )
    run.goto(f"{me.address}{P}/runs/1")
    expect(run.locator("#log")).to_contain_text("1%")
    run.locator(".confirm > summary").press("Enter")
    run.keyboard.press("Escape")
    (data / "scripts" / "go").touch()

    # Neither the focus nor a tick holds a live part still, and both outlast its renewal.
    expect(run.locator("#run .state")).to_have_class("state is-bad")
    expect(run.locator("#log")).to_contain_text("line 79\n100%\n账号已失效\n")
    assert run.evaluate(END_IS_IN_SIGHT)
    run.close()
    expect(page.locator(".strip .bad")).to_have_count(1)
    expect(box).to_be_checked()
    expect(box).to_be_focused()
    assert cli.sql("select count(*) from audit_events where operation = 'task.start'") == [(1,)]

    me.open("Runs")
    me.click("Search the logs")
    me.field("Text in a log").fill("LINE 4")
    page.keyboard.press("Enter")
    expect(page.locator("#matches li")).to_have_count(11)
    me.check()
    page.locator("#matches a").nth(1).click()
    expect(page.locator("#found")).to_have_text("line 40")
    expect(page.locator("#found")).to_be_in_viewport()

    # The script asks for the rest of a search by itself. Here the first share ends at once.
    def cut_short(route):
        answer = route.fetch()
        further = f'<a data-goes-on href="{route.request.url}&amp;run=1"></a>'
        html = re.sub('(?s)<li class="row">.*</li>', "", answer.text())
        route.fulfill(response=answer, body=re.sub('(id="search-end".*>)', rf"\1{further}", html))

    page.route("**/search?text=line", cut_short)
    me.go(f"{P}/runs/search?text=line")
    expect(page.locator("#matches li")).to_have_count(50)
    me.click("Search further")
    expect(page.locator("#matches li")).to_have_count(29)
