"""What is masked in output, and what is not, however the output is cut up."""

import base64
import json
import random
from urllib.parse import quote, quote_plus

import pytest

from cronledger.model.shell.config_file import written_values
from cronledger.runtime.masking.masker import Masker
from cronledger.runtime.masking.matcher import Matcher
from cronledger.runtime.masking.secret_texts import Value

ANN, BOB = "app_openAAJk7Qz9xW2mL5vR8tY1", "app_openAAJkP4nB6cD0fG3hJ+s/K"
VALUES = [
    Value("JD", f"pt_key={ANN};pt_pin=ann;", 1),
    Value("JD", f"pt_key={BOB}==; wxa_session_name=bob; from=https%3A%2F%2Fwww.example.com", 2),
    Value("SHOP", "13912345678#sunshine&cat#hunter2", 3),
    Value("NOTE", '我的 "秘密" 口令\nsecond line here', 4),
    Value("HOOK", "https://api.example.com/v1/notifications/f00dfeed42?format=json", 5),
    Value("DB", "redis://me:swordfish@10.0.0.7:6379/0", 6),
    Value("MAIL_PASSWORD", "rainbow", 7),
    Value("SHORT", "k9x2mq"),
    Value("WORDS", "correct-horse-battery-staple", 8),
    *(
        Value("SETTING", text, 9)
        for text in "true 1 30 300000 enabled Beijing 2026-01-17 https://pub.example.org/ "
        "127.0.0.1 /ql/data/scripts".split()
    ),
]


def masker_of(values=VALUES):
    matcher = Matcher()
    matcher.add(values)
    return Masker(lambda: matcher)


def masked(masker, *writes):
    return (b"".join(map(masker.feed, writes)) + masker.flush()).decode()


@pytest.mark.parametrize(
    ("printed", "logged"),
    [
        (f"a {VALUES[0].text} b", "a [JD #1] b"),
        (f"{VALUES[1].text}&{VALUES[0].text}", "[JD #2]&[JD #1]"),
        (f"key {ANN}, {BOB}.", "key [JD #1], [JD #2]."),
        ("pt_pin=ann has expired", "[JD #1] has expired"),
        ("cat#hunter2, sunshine, 13912345678", "[SHOP #3], [SHOP #3], [SHOP #3]"),
        (VALUES[3].text, "[NOTE #4]\n[NOTE #4]"),
        (json.dumps(VALUES[3].text), '"[NOTE #4]\\n[NOTE #4]"'),
        (json.dumps(VALUES[3].text, ensure_ascii=False), '"[NOTE #4]\\n[NOTE #4]"'),
        (f"?c={quote(VALUES[1].text, safe='')}&d={quote_plus(BOB)}", "?c=[JD #2]&d=[JD #2]"),
        (f"POST {VALUES[4].text} as f00dfeed42", "POST [HOOK #5] as [HOOK #5]"),
        ("swordfish rainbow", "[DB #6] [MAIL_PASSWORD #7]"),
        ("\x1b[32mk9x2mq\x1b[0m /a/k9x2mqk9x2mq", "\x1b[32m[SHORT]\x1b[0m /a/[SHORT][SHORT]"),
    ],
)
def test_a_secret_is_masked_wherever_the_writes_end(printed, logged):
    masker, data = masker_of(), f"{printed}\n".encode()
    for cut in range(len(data)):
        assert masked(masker, data[:cut], data[cut:]) == f"{logged}\n"
    assert masked(masker, *(bytes([byte]) for byte in data)) == f"{logged}\n"


def test_each_slice_of_a_token_is_masked_and_names_its_own_row():
    masker = masker_of()
    for start in range(len(BOB)):
        for end in range(max(start + 8, 13), len(BOB) + 1):  # the first 12 are also ann's
            assert masked(masker, f"<{BOB[start:end]}>\n".encode()) == "<[JD #2]>\n"
    assert masked(masker_of([Value("A", "kemuzatopiwelaxo")]), b"muzatopi") == "[A]"
    assert masked(masker, b"horse-battery\n") == "[WORDS #8]\n"
    assert masked(masker, ANN[14:18].encode(), ANN[18:].encode()) == f"{ANN[14:18]}[JD #1]"


def test_ordinary_output_is_left_alone():
    text = (
        "true 1 30 300000 enabled Beijing 2026-01-17 08:00 https://pub.example.org/x 127.0.0.1\n"
        "/ql/data/scripts/a.py: no pt_key or wxa_session_name for ann; correct- battery\n"
        "https://api.example.com/v2 www.example.com notifications 签到成功\n"
    )
    assert masked(masker_of(), text.encode()) == text
    binary = bytes(range(255, -1, -1))
    assert masker_of().feed(binary) == binary


def test_only_what_could_begin_a_secret_waits():
    masker = masker_of()
    assert [masker.feed(each) for each in (b"Code: ", b"\r45% ", b" pt_key=app")] == [
        b"Code: ",
        b"\r45% ",
        b" ",
    ]
    assert (masker.holds_little, masker.feed(b"le!")) == (False, b"pt_key=apple!")
    assert (masker.feed(b" k9"), masker.holds_little, masker.flush()) == (b" ", True, b"k9")
    assert (masker.feed(b"x2"), masker.holds_little, masker.feed(b"mq")) == (b"", False, b"[SHORT]")


def test_many_long_values():
    draw = random.Random(1).randbytes
    values = [Value("A", base64.b64encode(draw(3000)).decode(), row) for row in range(60)]
    masker = masker_of(values)
    for value in values:
        parts = value.text, value.text[:8], value.text[-8:], value.text[101:111], value.text[5:3000]
        assert masked(masker, f"{' '.join(parts)}\n".encode()).split("] ") == [
            *[value.label[:-1]] * 4,
            f"{value.label}\n",
        ]


def test_what_a_shell_text_assigns_is_found_wherever_it_stands():
    text = """# export OLD="it's gone"
        if true; then export A='one $x' B="two"; fi; C=th\\ ree
        export D="${D:-four}&$(cat "x")five$C"; echo "E=no" --f=no"""
    found = [(name, value.split()) for name, value in written_values(text)]
    assert found == [
        ("A", ["one", "$x"]),
        ("B", ["two"]),
        ("C", ["th", "ree"]),
        ("D", ["four", "&", "five"]),
    ]
