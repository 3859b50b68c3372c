"""Nothing that the console says lacks its Chinese, and no code of the store's lacks its word."""

import tomllib
from collections import Counter
from string import Formatter

import pytest

from cronledger.ledger.records import KINDS
from cronledger.model.errors.catalog import Phrase
from cronledger.model.hooks import HOOK_NAMES
from cronledger.runs.queue import STATES
from cronledger.web.console.common import words
from cronledger.web.console.common.language import chinese_pages
from cronledger.web.console.ledger import acts
from tests.web.texts import CONSOLE, english_texts


def placeholders(*texts):
    return {name for text in texts for _, name, _, _ in Formatter().parse(text) if name}


def test_every_text_of_a_page_is_translated():
    assert set(chinese_pages()) == set(english_texts())
    assert [
        text
        for text, chinese in chinese_pages().items()
        if placeholders(text) != placeholders(chinese)
    ] == []


def test_no_text_is_translated_twice():
    files = (CONSOLE / "zh").iterdir()
    counts = Counter(text for file in files for text in tomllib.loads(file.read_text("utf-8")))
    assert [text for text, count in counts.items() if count > 1] == []


@pytest.mark.only("sqlite")
def test_every_code_has_a_word(cli):
    operations = {operation for (operation,) in cli.sql("select operation from operations")}
    assert operations == set(acts.table()["acts"])
    kinds = {kind for (kind,) in cli.sql("select kind from operation_kinds")}
    assert kinds | {"refused"} == set(KINDS) == set(words.CHOICES["audit_kind"]) - {""}
    assert {role for (role,) in cli.sql("select role from role_permissions")} == set(words.ROLES)
    settings = dict(cli.sql("select name, meaning from known_settings"))
    assert set(settings) == set(words.SETTINGS)
    assert settings == {name: str(Phrase(f"meaning_of_{name}")) for name in settings}
    assert set(STATES) <= set(words.STATES)
    assert set(HOOK_NAMES) == set(words.HOOKS)
