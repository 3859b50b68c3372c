"""Which lines match, and which of their differences are news."""

import re
import signal

import pytest

from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.fail_on.findings import findings_of
from cronledger.runtime.fail_on.gist import gist_of
from cronledger.runtime.fail_on.patterns import checked_pattern
from cronledger.runtime.fail_on.scanning import Scan, scan
from cronledger.runtime.launch.job import Ending

# Each has two forms of what passes.
PASSING = """
2026-01-05 08:00:01,123|2026-02-16 18:10:59,007
[2026-01-05T08:00:01.5Z]|[2026-01-06T09:00:01.25+08:00]
Mon Jan  5 08:00:01 CST 2026|Tue Feb 10 08:00:02 CST 2027
Mon, 05 Jan 2026 08:00:01 GMT|Wed, 11 Feb 2026 08:00:02 GMT
2026年 01月 05日 星期一 08:00:01|2026年 02月 06日 星期二 08:00:02
1/5/2026, 8:00:01 AM|12/6/2026, 11:00:01 PM
2026/1/5 上午8:00:01|2026/1/16 下午3:00:01
01-05 08:00|02-16 09:30
1月5日8点00分|2月6日9点30分
20260105080001|20260106090002
20260105|20260106
ts=1767571201|ts=1767657602
1767571201123|1767657602456
took 350ms|took 1m 3.5s
(0.52s)|(12 seconds)
耗时1.5秒|耗时 12 毫秒
第3次重试|第14次重试
已连续 5 天|已连续 16 天
attempt 2/3|attempt 3/3
run #7, count=12|run #8, count=13
checked 9 times|checked 10 times
积分：1,200|积分：980
pid 77 request_id=ab12-cd|pid 1078 request_id=ffe-9
"""
ACCOUNTS = """
账号3|账号4
账号 3 天翼|账号 4 天翼
【京东账号1】|【京东账号12】
第3个账号|第4个账号
account 3|account 4
accounts 3, 7 and 9|accounts 3, 7 and 8
[3/20]|[4/20]
#3|#4
3|4
13800138000|13800138001
138****1234|138****1235
uid=1767571201|uid=1767571202
账号1 jd_5s|账号1 jd_6s
12345@qq.com|12346@qq.com
[JD_COOKIE #3]|[JD_COOKIE #4]
[RUN #3][1]|[RUN #3][2]
账号 20 个，失败 1 个|账号 20 个，失败 2 个
alice|bob
accounts: 20, expired: 1|accounts: 20, expired: 2
账号 20 个中 3 7|账号 20 个中 3 8
"""
DEAD = """
账号3 已失效|【提示】cookie已失效|账号10已过期|第10个账号已失效|用户未登录|CK失效|token 无效
登录失败：密码错误|签到失败|请重新登录|[JD_COOKIE #3] 失效|已失效 0 个，已过期 2 个|已失效 10 个
已失效 08:00:01|Cookie expired|account 3: cookie has expired|Your session is invalid|Invalid token
2 cookies expired|[TOKEN #1] expired|Not logged in|Login failed|sign-in failed: 401|账号0 已失效
"""
WELL = """
成功 20 个，失败 0 个|签到失败 0 个|登录失败：0|已失效 0 个|已失效账号：0|0 个已失效|0个账号已过期
cookie未失效|cookie 即将过期|token过期时间：2026-03-01|优惠券已过期|活动已失效|签到成功|已登录
cookie expires in 3 days|cookie not expired|0 cookies expired|cookies: 20 valid, 0 expired
expired cookies: 0|no expired cookies|login failed: 0|0 failed|logged in|check 无效参数已忽略
"""


def pairs(text):
    return [line.split("|") for line in text.strip().split("\n")]


def found(pattern, text):
    return findings_of(scan(pattern, [text.encode(errors="surrogateescape")]), {})


@pytest.mark.parametrize("form", ["{} 已失效", "{} 账号3 已失效", "account 3 expired {}"])
def test_times_durations_and_counters_are_no_news(form):
    gists = [[gist_of(form.format(each)) for each in pair] for pair in pairs(PASSING)]
    assert [pair for pair in gists if pair[0] != pair[1]] == []


@pytest.mark.parametrize("form", ["{} 已失效", "2026-01-05 08:00:01 {} expired after 3s"])
def test_another_account_is_news(form):
    gists = [[gist_of(form.format(each)) for each in pair] for pair in pairs(ACCOUNTS)]
    assert [pair for pair in gists if pair[0] == pair[1]] == []


def test_beside_an_accounts_number_any_other_is_a_counter():
    assert gist_of("账号3 已失效，水滴 17") == gist_of("账号3 已失效，水滴 208")


def test_the_suggested_pattern():
    search = re.compile(checked_pattern("suggested")).search
    assert [line for lines in pairs(DEAD) for line in lines if not search(line)] == []
    assert [line for lines in pairs(WELL) for line in lines if search(line)] == []


def test_a_set_has_no_order_and_no_repeats():
    first = found("x", "08:00 x 1\nwell\n08:01 x 2\n")
    assert first.digest == found("x", "09:00 x 2\n09:01 x 1\n09:02 x 2\n").digest
    assert first.digest != found("x", "08:00 x 1\n").digest


def test_lines_of_every_shape():
    long = "长" * 400_000
    text = f"a 已\x1b[1;31m失效\x1b[0m\r\n10%\rb\udcff\0\u202e已失效\r{long}c 已失效\nd 已失效"
    assert found(".*已失效$", text).lines.split("\n") == [
        "a 已失效",
        "b\ufffd  已失效",
        f"…{long[:195]}c 已失效",
        "d 已失效",
    ]


def test_many_lines_are_bounded_and_the_last_still_counts():
    def many(last):
        return found("x", "".join(f"x {each} {'长' * 99}\n" for each in [*range(40), last]))

    findings = many(40)
    assert len(findings.lines.encode()) < 4096
    assert findings.lines.endswith("长\n… +30")
    assert findings.digest != many(41).digest


@pytest.mark.parametrize(
    ("pattern", "code", "cause"),
    [
        ("已(失效", "pattern_invalid", "第 2 个字符处的括号"),
        ("*a", "pattern_invalid", "重复符号"),
        (r"\p{Han}", "pattern_invalid", "反斜杠"),
        ("[[:digit:]]", "pattern_invalid", "nested set"),
        ("a{99999999999}", "pattern_invalid", "too large"),
        ("失效|", "pattern_matches_an_empty_line", "空行"),
        ("a\0", "pattern_is_one_short_line", "控制字符"),
    ],
)
def test_a_bad_pattern_is_refused_with_its_cause(pattern, code, cause):
    with pytest.raises(Refusal, match=code) as refused:
        checked_pattern(pattern)
    assert cause in refused.value.said("zh").sentence


def test_a_pattern_that_raw_sql_stored_is_a_fault():
    assert found("(", "x").fault == "pattern_not_applied"


def test_what_matched_before_the_pattern_was_given_up_still_counts():
    whole, cut = (findings_of(Scan(status, ["0 x"]), {}) for status in (0, -signal.SIGPROF))
    assert cut.ending_after(Ending("succeeded", None, 0)) == ("failed", "output_matched", 0)
    assert cut.lines.startswith("x\ncronledger: pattern_too_slow: ")
    assert cut.digest != whole.digest


def test_a_line_that_names_no_account_is_of_the_one_in_the_heading_above():
    def findings(*dead):
        output = "".join(
            f"开始【京东账号{number}】\n\n" + ("cookie 已失效\n" * dead.count(number) or "成功\n")
            for number in (1, 2, 3)
        )
        return findings_of(scan("已失效", [output.encode()]), {})

    assert findings(1, 3).lines == "账号1: cookie 已失效\n账号3: cookie 已失效"
    assert findings(1).digest == findings(1, 1).digest
    assert len({findings(*dead).digest for dead in ((1,), (2,), (1, 2))}) == 3
