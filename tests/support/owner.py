"""A person at the console, in Chromium."""

import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from cronledger.web.console.common.language import chinese_pages
from tests.support.console_client import PASSWORD

expect.set_options(timeout=40_000)


class Owner:
    """Finds things by their words, as a person does."""

    def __init__(self, page, language, address=""):
        self.page, self.language, self.address = page, language, address

    def go(self, path):
        self.page.goto(self.address + path)

    def say(self, english):
        return chinese_pages()[english] if self.language == "zh" else english

    def click(self, english, within="main"):
        things = self.page.locator(within).locator("a:visible, button:visible, summary:visible")
        things.filter(has_text=re.compile(rf"^\s*{re.escape(self.say(english))}\s*$")).last.click()

    def open(self, english):
        if not self.page.locator(".bar").get_by_text(self.say(english), exact=True).is_visible():
            self.click("More", ".bar")
            self.check()
        self.click(english, ".menu:visible")

    def field(self, english):
        return self.page.get_by_label(self.say(english), exact=True)

    def log_in(self, user):
        self.field("User").fill(user)
        self.field("Password").fill(PASSWORD)
        self.click("Log in")

    def sees(self, text, within="main"):
        expect(self.page.locator(within)).to_contain_text(text)

    def check(self):
        self.page.wait_for_load_state()
        assert not self.page.evaluate("document.documentElement.scrollWidth > innerWidth")
        found = Axe().run(self.page).response["violations"]
        assert [each for each in found if each["impact"] in ("serious", "critical")] == []
