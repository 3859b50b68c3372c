"""The console names the right code, and says all of a cause in the visitor's language."""

import re

import pytest

from cronledger.model.errors.catalog import KINDS, declared
from cronledger.web.console.app import console_app
from cronledger.web.console.common import words
from cronledger.web.console.common.advice import area_of
from tests.support.console_client import P

pytestmark = pytest.mark.only("sqlite")


def test_a_request_that_no_page_sends(owner):
    for code, query in (("request_parameter_invalid", "page=x"), ("request_has_nul", "q=%00")):
        assert code in owner.get(f"{P}/tasks?{query}").text


def test_a_problem_a_failed_pull_and_a_meaning_in_chinese(cli, scripts, owner, webhook):
    cli.ok("notify", "add", "hook", input=webhook.address())
    webhook.status = 503
    cli.refused("channel_failed", "notify", "test")
    cli.ok("subscription", "add", "--file", f"file://{cli.folder}/gone.py")
    cli.refused("source_not_found", "subscription", "pull", 1)
    for page, said in (
        ("/", "服务器返回状态码 503"),
        ("/channels", "服务器返回状态码 503"),
        ("/subscriptions/1", "链接处没有内容"),
        ("/settings", "要拉取的文件后缀"),
    ):
        assert said in owner.get(f"{P}{page}?lang=zh").text, page
    assert "its server answered with status 503" in cli.run("status", "--json").stdout


def test_each_advice_links_to_a_page_and_then_names_no_command():
    pages = console_app(type("Gateway", (), {"say": print})).url_map.bind("")
    entries = [each for kind in KINDS for each in declared(kind).values() if "console_link" in each]
    assert len(entries) > 30
    for entry in entries:
        link = entry["console_link"]
        assert area_of(link) in words.AREAS
        assert pages.test(P + re.sub("[?#].*", "", re.sub("{.*?}", "1", link))), link
        said = "".join(entry["en"].get(part, "") for part in ("sentence", "advice"))
        assert [name for name in re.findall("{.*?}", link) if name not in said] == []
        assert "`" not in entry["en"]["console_advice"] + entry["zh"]["console_advice"]


def test_a_refusal_offers_the_page_that_mends_it(owner):
    page = owner.post(f"{P}/channels/gone/test")
    assert f'<a class="remedy" href="{P}/channels">Open: Notifications</a>' in page.html
    assert "cronledger notify" not in page.text
