"""Which row a fresh cookie replaces, and what a paste means however a phone has spelt it."""

import pytest

from cronledger.envs.importing import env_file_of, import_file, pasted_value
from cronledger.envs.matching import suggested_key
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.errors.refusal import Refusal
from tests.support.envs import ck

A, B, NEW_A, NEW_B = ck("a"), ck("b"), ck("a", "new"), ck("b", "new")
OFF = "off "  # before the value of a disabled row


def bundle_of(values):
    bundle = Bundle()
    for value in values:
        bundle.add(EnvRow(0, "JD", value.removeprefix(OFF), "mine", not value.startswith(OFF)))
    return bundle


@pytest.mark.parametrize(
    ("before", "text", "after", "said"),
    [
        ([A, B], f"{NEW_B}\r\n\r\n{ck('c')}\r\n", [A, NEW_B, ck("c")], "replaced added"),
        ([A], f"\ufeff{A}\xa0\u200b", [A], "unchanged"),
        ([ck("%e5%A6%88")], ck("妈", "new"), [ck("妈", "new")], "replaced"),
        ([ck("妈 1")], ck("%E5%A6%88%201"), [ck("%E5%A6%88%201")], "replaced"),
        ([ck("a b"), ck("ab")], ck("a c"), [ck("a b"), ck("ab"), ck("a c")], "added"),
        ([A], "pt_pin=a; pt_key=new", ["pt_pin=a; pt_key=new"], "replaced"),
        ([A], f"{ck('a', 'x')}\n{NEW_A}", [NEW_A], "left_account_again replaced"),
        ([A, ck("a", "x")], NEW_A, [NEW_A, OFF + ck("a", "x")], "replaced double_disabled"),
        ([OFF + A, ck("a", "x")], NEW_A, [OFF + A, NEW_A], "replaced"),
        ([A, OFF + NEW_A], NEW_A, [OFF + A, NEW_A], "unchanged double_disabled"),
        ([A, f"{A}&{B}"], NEW_A, [NEW_A, f"{A}&{B}"], "replaced double_kept"),
        ([OFF + A], NEW_A, [OFF + NEW_A], "replaced"),
        (["old_pt_pin=a;", B], NEW_A, ["old_pt_pin=a;", B, NEW_A], "added"),
        ([A], f"账号一\n# {B}\n{NEW_A}", [NEW_A], "left_without_key replaced"),
        ([A], f"{ck('')}\n{NEW_A}", [NEW_A], "left_without_key replaced"),
        ([f"{A}&{B}"], NEW_B, [f"{A}&{NEW_B}"], "replaced"),
        ([f"{A}\n{B}"], f"{NEW_A}&{NEW_B}&", [f"{NEW_A}\n{NEW_B}"], "replaced replaced"),
        (["pt_pin=a&pw=1"], "pt_pin=a&pw=2", ["pt_pin=a&pw=2"], "replaced"),
        ([A, B], f"'{NEW_A}',\n“{NEW_B}”", [NEW_A, NEW_B], "replaced replaced"),
        ([A, B], f"Cookie: {NEW_A}\n{NEW_B} # 爸爸", [NEW_A, NEW_B], "replaced replaced"),
        ([A], NEW_A.replace(";", "；"), [NEW_A], "replaced"),
        ([A], "pt_key=new;\xa0pt_pin=a", ["pt_key=new; pt_pin=a"], "replaced"),
        ([A], "pt_key=new;\npt_pin=a;", [A], "left_without_key left_incomplete"),
        ([A, B], f"{ck('a', '')}\n爸爸：{NEW_B}", [A, B], "left_incomplete left_incomplete"),
        ([A + B], NEW_A, [A + B], "left_row_runs_together"),
        ([A], NEW_A + NEW_B, [A], "left_accounts_run_together"),
        ([A, B], f'export JD="{NEW_A}"\nexport JD=“{NEW_B}”', [NEW_A, NEW_B], "replaced replaced"),
        ([A], f'[{{"name": "JD", "value": "{NEW_A}", "status": 1}}]', [A], "left_disabled_there"),
    ],
)
def test_what_a_fresh_cookie_does(before, text, after, said):
    bundle = bundle_of(before)
    outcomes = import_file(bundle, env_file_of(text, "file"), "pt_pin")
    assert [("" if row.enabled else OFF) + row.value for row in bundle.rows] == after
    assert " ".join(o.left_because.key if o.left_because else o.what for o in outcomes) == said
    kept = [(row.id, row.remark) for row in bundle.rows[: len(before)]]
    assert kept == [(n + 1, "mine") for n in range(len(before))]


@pytest.mark.parametrize(
    ("text", "key", "name", "code"),
    [
        (NEW_A, "pin", None, "env_match_key_absent"),
        ("uid=1;", "uid", None, "env_import_needs_name"),
        ("uid=1;", "uid", "1 bad", "env_name_invalid"),
        (f"export JD='{NEW_A}'", "pt_pin", "OTHER", "env_import_has_names"),
        (f"OTHER={NEW_A}", "pt_pin", None, "env_file_unknown"),
        (f"OTHER=“{NEW_A}”", "pt_pin", None, "env_file_unknown"),
    ],
)
def test_what_cannot_be_matched_is_refused(text, key, name, code):
    with pytest.raises(Refusal) as raised:
        import_file(bundle_of([A]), env_file_of(text, "file"), key, name)
    assert raised.value.code == code


@pytest.mark.parametrize(
    ("before", "text", "key"),
    [
        ([f"uid=0;{A}"], f"uid=0;{B}", "pt_pin"),
        (["pin=a;wskey=1;"], "pin=a;wskey=2;", "pin"),
        (["user=guest; uid=1"], "user=guest; uid=2", "uid"),
        ([], f"{A}\n{NEW_A}", "pt_pin"),
        ([], f"{A}\n{B}", None),
        (["token=1"], "token=1", None),
    ],
)
def test_the_key_that_is_suggested(before, text, key):
    assert suggested_key(bundle_of(before), env_file_of(text, "file").entries) == key


@pytest.mark.parametrize("path", ["config.sh", ".env"])
@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("export Q=“x”", "x"),
        ("export Q=‘a b’", "a b"),
        ("export Q=”x”  # it's “new”", "x"),
        ('export Q="x”', "x"),
        ('export Q=“x"', "x"),
        ("\u3000export\xa0Q\xa0＝\u3000＂x＂\u200b", "x"),
        ("ｅｘｐｏｒｔ Ｑ＝x\xa0＃ 备注", "x"),
        ("export Q=“pt_key=1; pt_pin=a;”", "pt_key=1; pt_pin=a;"),
        ('export Q=“{"a":1}”', '{"a":1}'),
        ("export Q=“a\r\nb”", "a\nb"),
        ('export Q="他说“好”；\xa0＝"', "他说“好”；\xa0＝"),
        ('export Q="他说“好”\nB＝“c”"', "他说“好”\nB＝“c”"),
        ("export Q=a“b”", "a“b”"),
    ],
)
def test_a_line_means_what_it_would_from_a_keyboard(path, text, value):
    entries = env_file_of(f"{text}\nexport Z=“z”\n", path).entries
    assert [(each.name, each.row.value) for each in entries] == [("Q", value), ("Z", "z")]


def test_other_spellings_of_a_paste():
    for text in ("export Q=“x”；", "[{“name”：“Q”，\xa0“value”: “x”}]"):
        assert env_file_of(text, "file").entries[0].row.value == "x"
    assert [each.row for each in env_file_of("export Q=“x", "file").entries] == [None]
    assert [pasted_value(name, "\xa0export Q=“x”\n") for name in "QR"] == ["x", "export Q=“x”"]
    assert pasted_value("Q", f"Q='{A}' # 妈\n\nexport Q={B}") == f"{A}\n{B}"
    assert pasted_value("token", "token=1") == "token=1"
    assert [each.row for each in env_file_of("export Q=“x” R=“y”", "file").entries] == [None]
