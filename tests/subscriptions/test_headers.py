"""Headers as real repositories write them, beyond the recorded ones."""

import pytest

from cronledger.subscriptions.fetch.headers import read_header


@pytest.mark.parametrize(
    "text",
    [
        "/*5 6 * * * a.js*/",
        "/** 5 6 * * * a.js */",
        "定时5 6 * * *\ta.js",
        "cron: 5 6 * * *每天",
        "cron: 5 6 * * *#每天",
        "cron: 5 6 * * * 1-2次",
        "/* cron: 5 6 * * * */ const a = 1",
        "/*cron: 5 6 * * **/",
        "/** cron: 5 6 * * * **/",
    ],
)
def test_a_schedule(text):
    assert read_header(text.encode(), "a.js").schedule == "5 6 * * *"


@pytest.mark.parametrize("days", ["1，3", "1, 3"])
def test_half_a_list_is_no_schedule(days):
    assert read_header(f"cron: 5 6 * * {days}".encode(), "a.js").fault


@pytest.mark.parametrize(
    ("data", "name"),
    [
        ('new Env("签到")'.encode("gbk"), "签到"),
        (rb"new Env('\u7b7e\u5230\ud83d')", r"签到\ud83d"),
        (b"nickname = 'no'; const name: string = 'yes'; new Env(name)", "yes"),
        (b"new Environment();\nnew Env('yes')", "yes"),
        (b"def f(name: str): return {name: t.name}", "a.js"),
    ],
)
def test_a_name(data, name):
    assert read_header(data, "a.js").name == name
