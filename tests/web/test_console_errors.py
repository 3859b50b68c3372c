"""The console names the right code, and says all of a cause in the visitor's language."""

import pytest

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
    for page, words in (
        ("/", "服务器返回状态码 503"),
        ("/channels", "服务器返回状态码 503"),
        ("/subscriptions/1", "链接处没有内容"),
        ("/settings", "要拉取的文件后缀"),
    ):
        assert words in owner.get(f"{P}{page}?lang=zh").text, page
    assert "its server answered with status 503" in cli.run("status", "--json").stdout
