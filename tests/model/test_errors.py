"""Each code and phrase is declared once, in both languages, and is in use."""

import ast
import re
from collections import Counter
from functools import cache
from pathlib import Path
from string import Formatter

import pytest

from cronledger.model.errors.catalog import KINDS, Phrase, declared, features
from cronledger.model.errors.refusal import Category, Refusal

ROOT = Path(__file__).parents[2]
CHINESE = re.compile("[\u3000-\u9fff\uff00-\uffef]")
PHRASED = ("Phrase", "PhrasedError", "CronError", "TaskLineError", "Unfit")
# The rest of such a key is a delivery's code, or the name of a setting or a filter.
KEY_PREFIX = re.compile("^(delivery|meaning_of|gap|the_filter|unmatched)_")


def placeholders(text):
    return {(name, spec, how) for _, name, spec, how in Formatter().parse(text) if name}


def texts_of(entry, language):
    texts = entry[language]
    return texts if isinstance(texts, dict) else {"phrase": texts}


@cache
def python_nodes():
    paths = (ROOT / "py").rglob("*.py")
    return [node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def calls_of(*classes):
    calls = (node for node in python_nodes() if isinstance(node, ast.Call))
    return [call for call in calls if getattr(call.func, "id", None) in classes]


def keys_of(*classes):
    """Each key that is written out in a call of one of these, with the names of its details."""
    for call in calls_of(*classes):
        first = call.args[0]
        for key in (first.body, first.orelse) if isinstance(first, ast.IfExp) else (first,):
            if isinstance(key, ast.Constant):
                yield key.value, {keyword.arg for keyword in call.keywords}


def test_a_file_has_a_title_and_only_the_known_kinds():
    assert {key for file in features().values() for key in file} == {"title", *KINDS}


@pytest.mark.parametrize("kind", KINDS)
def test_each_is_declared_once(kind):
    counts = Counter(key for file in features().values() for key in file.get(kind, {}))
    assert [key for key, count in counts.items() if count > 1] == []


def test_each_code_has_a_category():
    assert {entry.get("category") for entry in declared("errors").values()} == set(Category)


@pytest.mark.parametrize("kind", KINDS)
def test_each_has_both_languages_with_the_same_placeholders(kind):
    for key, entry in declared(kind).items():
        english, chinese = texts_of(entry, "en"), texts_of(entry, "zh")
        parts = {part.removeprefix("console_") for part in english}
        assert parts == ({"phrase"} if kind == "phrases" else {"sentence", "advice"}), key
        assert set(english) == set(chinese), key
        for part in english:
            assert placeholders(english[part]) == placeholders(chinese[part]), key
            assert CHINESE.search(chinese[part]), key


@pytest.mark.parametrize(("kind", "classes"), [("errors", ["Refusal"]), ("phrases", PHRASED)])
def test_what_python_raises_is_declared_and_gets_its_details(kind, classes):
    for key, given in keys_of(*classes):
        texts = texts_of(declared(kind)[key], "en").values()
        needed = {name for text in texts for name, _, _ in placeholders(text)}
        assert needed <= given or None in given, key  # None is **details


@pytest.mark.parametrize("kind", ["errors", "problems", "node_problems", "phrases"])
def test_what_is_declared_is_in_use(kind):
    constants = [node.value for node in python_nodes() if isinstance(node, ast.Constant)]
    used = {text.partition(":")[0] for text in constants if isinstance(text, str)}
    for path in (ROOT / "sql").glob("*/schema.sql"):
        used |= set(re.findall(r"[\w-]+", path.read_text("utf-8")))
    used.add("database_is_utf8")  # which no migrated store holds
    assert [key for key in declared(kind) if KEY_PREFIX.sub("", key) not in used] == []


def test_no_english_is_given_as_a_detail():
    """It would be shown as it is in a Chinese sentence."""
    written = [
        part.value
        for call in calls_of("Refusal", *PHRASED)
        for keyword in call.keywords
        for part in getattr(keyword.value, "values", [keyword.value])
        if isinstance(part, ast.Constant) and isinstance(part.value, str)
    ]
    assert [text for text in written if re.search("[a-z] [a-z]", text)] == []


def test_the_consoles_advice_needs_no_details():
    """It is also shown for a failure of which only the code is kept."""
    for code, entry in declared("errors").items():
        assert not placeholders(entry["en"].get("console_advice", "")), code


def test_a_phrase_is_said_in_the_language_of_its_sentence():
    refusal = Refusal("io_failed", cause=Phrase("at_row", row=7, sentence="{outside}"))
    assert refusal.sentence == "Row 7: {outside}."
    assert refusal.said("zh").sentence == "条目 7：{outside}。"


def test_a_rule_that_is_not_declared_has_a_text_and_a_category():
    assert "breaks the rule" in Refusal("some_rule").sentence
    assert Refusal("some_rule").category == "invalid"
    assert Refusal("some_name_is_unique").category == "conflict"
