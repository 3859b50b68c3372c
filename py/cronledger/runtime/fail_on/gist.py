"""What stays the same in a line from day to day: all but its times, durations and counters.

A number stays unless it is known to be one of those, since a dead account must not pass unseen.
"""

import re

_NUMBER = r"\d{1,19}+(?>[.,]\d{1,9}+){0,4}+"
_ACCOUNT = r"""
    (?:[账帐][号户]|用户|手机号?|(?<![a-z])(?:account|acct|user|member|uid|pin|qq|cookie|ck)s?)
    (?:[ _]?(?:id|no\.?|number))?[ :：=\#\[【(（"']{0,4}+
    \d{1,30}+(?![:.年]\d|[-/]\d\d?[-/]\d|\ ?个)
    (?>(?:[,，、/&]\ ?|\ (?:and\ )?|和)\d{1,30}+(?![-/:.]\d|\ ?(?:[次天秒分]|m?s\b|times))){0,100}+
  | 第\ ?\d{1,9}\ ?个?[账帐][号户]
"""
# A label, a count of accounts, a telephone's number, or digits that are part of a name.
_IDENTIFYING = r"""
    \[\w{1,200}+(?:\ \#\d{1,18})?\](?:\[\d{1,9}\])? | \d{1,9}\ ?个(?![小月])
  | (?<!\d)1\d{10}(?!\d) | \d{0,9}\*{2,20}\d{1,9} | (?<![a-z_])[a-z_]{1,50}+\d[a-z\d_]*+
  | (?<![a-z\d])\d{1,30}+@
"""
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}+"
_TIME = r"""
    (?:[上下中]午|凌晨|晚上)?\ ?\d\d?(?:(?>:\d\d?){1,2}+(?:[.,]\d{1,9})?|[时点]\d\d?分(?:\d\d?秒)?)
    (?:\ ?[ap]m\b)?(?:z\b|\ ?[+-]\d\d:?\d\d)?(?-i:\ [A-Z]{1,3}T\b|\ UTC)?(?:\ 20\d\d\b)?
"""
_AMOUNT = rf"""
    第?{_NUMBER}(?:/\d{{1,9}})?\ ?(?:毫?秒|分钟?|个?小时|天|次|轮|积分|金币|京豆|元|%|(?:
        [nµum]?s|[mhd]|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|hours?|days?|times?|tries|retries
      | attempts?|points?|[km]b|bytes
    )(?![a-z]))
"""
_CHANGING = rf"""
    (?<![a-z])(?:(?:mon|tue|wed|thu|fri|sat|sun)(?:[a-z]{{0,3}}day)?\b,?
      | {_MONTH}\ {{1,2}}\d\d?(?![\d:])(?:,?\ 20\d\d)?)
  | (?:星期|周)[一二三四五六日天]
  | (?<!\d)(?:
        (?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{4}})(?:t{_TIME})?
      | (?:\d{{4}}\ ?年\ ?)?\d\d?\ ?月\ ?\d\d?\ ?[日号]? | \d\d?[-\ /]{_MONTH}[-\ /]\d{{4}}:?
      | (?:\d\d?[-/]){{1,2}}\d\d?\ (?=\d\d?:\d) | {_TIME}
      | 20\d\d[01]\d[0-3]\d(?:[-_t]?\d{{6}})?(?!\d)
      | (?:1[6-9]|2[01])\d{{8}}(?:\d{{3}}|\.\d{{1,9}})?(?!\d)  # since 1970
    )
  | (?<![a-z\d])(?>{_AMOUNT}){{1,4}}+
  | (?:(?<![a-z])(?:attempts?|try|tries|retry|retries|round|run|count(?:er)?|seq|streak|day|took
      | elapsed|duration|cost|points|balance|pid)|重试|尝试|次数|[耗用]时|积分|余额)
    [\ :：=\#(（"']{{0,4}}+(?:(?>{_AMOUNT}){{1,4}}+|{_NUMBER}(?:(?:/|\ of\ )\d{{1,9}})?)
  | (?<![a-z])(?:(?:req(?:uest)?|trace|log)[-_\ ]?id|nonce)[\ :：="']{{1,4}}+[a-z\d-]{{1,64}}+
"""
_HOW_MANY_ARE_DEAD = r"""
    (?:失效|过期|失败|expired|failed|invalid)\ ?[:：=][\d,，、\ ]{1,200}+
  | (?<!\d)\d{1,9}+\ (?:expired|failed|invalid)
"""
_FLAGS = re.IGNORECASE | re.VERBOSE | re.ASCII
_CHANGING_PART = re.compile(f"(?P<kept>{_ACCOUNT})|{_CHANGING}|(?P<name>{_IDENTIFYING})", _FLAGS)
_ANY_NUMBER = re.compile(
    f"(?P<kept>{_ACCOUNT}|{_HOW_MANY_ARE_DEAD})|(?P<name>{_IDENTIFYING})|{_NUMBER}", _FLAGS
)
_NAMES_AN_ACCOUNT = re.compile(_ACCOUNT, _FLAGS)
_ACCOUNT_OR_LABEL = re.compile(
    rf"{_ACCOUNT}|\[\w{{1,200}}+\ \#\d{{1,18}}\](?:\[\d{{1,9}}\])?", _FLAGS
)


def account_in(line: str) -> str:
    """Returns the words by which the line numbers an account, or the label of a masked one."""
    return found[0] if (found := _ACCOUNT_OR_LABEL.search(line)) else ""


def gist_of(line: str) -> str:
    gist = _CHANGING_PART.sub(_what_stays, line)
    if _NAMES_AN_ACCOUNT.search(gist):  # then its other numbers are counters, whatever their words
        gist = _ANY_NUMBER.sub(_what_stays, gist)
    return " ".join(gist.split())


def _what_stays(part: re.Match[str]) -> str:
    return part["kept"] or part["name"] or " "
