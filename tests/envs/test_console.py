"""Variables: their values stay hidden, and each change can be undone."""

import io
import json

import pytest

from tests.support.console_client import P

V = f"{P}/variables"


def value(cli, name="COOKIE"):
    return cli.ok("env", "get", name).removesuffix("\n")


def readings(cli):
    return [event["target"] for event in cli.records("audit") if event["operation"] == "env.read"]


@pytest.fixture
def accounts(owner):
    return owner.save(
        f"{V}/new", name="COOKIE", value=" a=1; \r\n\r\nb=2;\r\nc=3;\r\n", splits="on"
    )


def test_a_value_is_shown_only_when_asked_for_and_that_is_audited(cli, owner, accounts):
    assert [
        page
        for page in (accounts, owner.get(f"{V}/2"), owner.get(f"{V}/history"))
        if "b=2" in page.html
    ] == []
    assert "No variable matches." in owner.get(f"{V}?search=b%3D2").text
    assert readings(cli) == []
    page = owner.post(f"{V}/2/value")
    assert ("b=2;" in page.text, "a=1" in page.text, readings(cli)) == (True, False, ["row 2"])


def test_accounts_are_pasted_moved_disabled_and_removed_and_each_is_undone(cli, owner, accounts):
    assert value(cli) == "a=1;&b=2;&c=3;"
    for url, then in {
        accounts.button("3/move?before=2"): "a=1;&c=3;&b=2;",
        f"{V}/1/disable": "b=2;&c=3;",
        f"{V}/2/remove": "a=1;&c=3;",
    }.items():
        page = owner.press(url)
        assert value(cli) == then
        owner.undo(page)
        assert value(cli) == "a=1;&b=2;&c=3;"
    owner.save(f"{V}/1", remark="主号")
    owner.save(f"{V}/2", value="b=new;\r\n")
    assert (value(cli), "主号" in owner.get(V).text) == ("a=1;&b=new;&c=3;", True)
    assert "Another row" in owner.send(f"{V}/2", value="a=1;").about("value")
    assert "ASCII letters" in owner.send(f"{V}/2", name="1 bad").about("name")


def test_bringing_a_version_back_lists_what_it_loses_and_spares_what_came_since(
    cli, owner, accounts
):
    owner.save(f"{V}/2", value="b=new;", remark="妈妈")
    link = next(url for url in owner.get(f"{V}/history").links if "/1/restore" in url)
    asked = owner.get(link)
    assert "妈妈 COOKIE loses its present value" in asked.text
    assert ("b=new" in asked.html, value(cli)) == (False, "a=1;&b=new;&c=3;")
    cli.ok("env", "set", "COOKIE", "--row", 1, input="a=bot;")
    assert owner.post(asked.button("/restore")).status == 409
    page = owner.press(owner.get(link).button("/restore"))
    assert ("Brought back version 1" in page.text, value(cli)) == (True, "a=1;&b=2;&c=3;")


def test_neither_an_edit_nor_an_undo_loses_what_a_bot_has_written_since(cli, owner, accounts):
    opened, changed = owner.get(f"{V}/1"), owner.press(f"{V}/3/disable")
    cli.ok("env", "set", "COOKIE", "--row", 1, input="a=bot;")
    owner.undo(changed)
    conflict = owner.send(f"{V}/1", opened, value="a=mine;")
    assert (conflict.status, "a=bot" in conflict.html, value(cli)) == (
        409,
        False,
        "a=bot;&b=2;&c=3;",
    )
    owner.save(f"{V}/1", conflict)
    assert value(cli) == "a=mine;&b=2;&c=3;"
    refused = owner.get(f"{V}/history/3/undo?lang=zh")
    assert (refused.status, "COOKIE #1 的值之后又被修改过" in refused.text) == (409, True)


@pytest.mark.parametrize(
    "text",
    [
        '\ufeffexport COOKIE="x"\r\nexport NEW="新"\r\n',
        json.dumps([{"name": "COOKIE", "value": "x"}, {"name": "NEW", "value": "新"}]),
    ],
)
@pytest.mark.parametrize("how", ["text", "file"])
@pytest.mark.only("sqlite")
def test_an_import_says_what_it_left_out(cli, owner, accounts, text, how):
    sent = {"text": text} if how == "text" else {"file": (io.BytesIO(text.encode()), "envs")}
    page = owner.post(f"{V}/import", sent)
    assert ("1 row was imported." in page.text, "an Env of that name wins" in page.text) == (
        True,
        True,
    )
    assert (value(cli, "NEW"), value(cli)) == ("新", "a=1;&b=2;&c=3;")
    owner.undo(page)
    cli.refused("env_unknown", "env", "get", "NEW")
