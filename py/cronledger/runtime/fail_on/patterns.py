"""The pattern that we suggest, and checking one before it is stored."""

import json

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.text import printable
from cronledger.runtime.fail_on.findings import fault_of
from cronledger.runtime.fail_on.scanning import NO_PATTERN_STATUS, scan

OFF, SUGGESTED = "off", "suggested"  # the words that are taken in place of a pattern

_SUGGESTED_PATTERN = (
    r"(?i)("
    # 已失效, but not of a coupon or an offer, nor after a count of none.
    r"(?<![券包动豆分品务])(?<!(?<!\d)0个)(?<!(?<!\d)0 个)(?<!(?<!\d)0个账号)(?<!(?<!\d)0 个账号)"
    r"(已经?(失效|过期)|未登[录陆]|(登[录陆]|签到)失败"
    r"|(cookie|(?<![a-z])ck|token|登[录陆](状?态)?|账[号户])[\s\d#\]】]{0,12}(失效|过期|无效)(?![时日]))"
    r"|请重新登[录陆]"
    r"|(?<!\b0 )(cookies|tokens|sessions|accounts) (are |have )?(expired|invalid)"
    r"|(cookie|token|session|login|account)\b[^,;]{0,40}?(?<!not )(?<!\b0 )\b(expired|invalid)\b"
    r"|(?<!\b0 )(?<!no )(expired|invalid) (cookie|token|session|credential)s?+"
    r"|not (logged|signed) in|(log|sign|check)[ -]?in failed"
    # Nor before a count of none.
    r")(?!的?(账[号户])?数?量?[\s:：=]*0(?![\d.:/-]))"
)


def checked_pattern(text: str) -> str:
    """Checks a pattern, and returns it as the store keeps it.

    The scanner process tries it, since even compiling one can take long.
    """
    if text in (OFF, SUGGESTED):
        return OFF if text == OFF else _SUGGESTED_PATTERN
    tried = scan(text, [b"\n"])
    if tried.status == NO_PATTERN_STATUS:
        raise Refusal("pattern_invalid", cause=_cause_of(*json.loads(tried.printed[0])))
    if fault := fault_of(tried):
        raise Refusal(fault)
    if tried.printed:
        raise Refusal("pattern_matches_an_empty_line")
    if printable(text) != text:  # some of these cannot even be sent to the store
        raise Refusal("pattern_is_one_short_line")
    return text


def _cause_of(fault: str, position: int | None) -> Phrase:
    """Words a usual mistake in the reader's language, and any other in Python's words."""
    place = (position or 0) + 1
    if fault.startswith(("missing ),", "unbalanced parenthesis", "unterminated character set")):
        return Phrase("pattern_has_an_open_bracket", place=place)
    if fault.startswith(("nothing to repeat", "multiple repeat")):
        return Phrase("pattern_repeats_nothing", place=place)
    if fault.startswith("bad escape"):
        return Phrase("pattern_has_a_bad_escape", place=place)
    return Phrase("pattern_has_another_fault", fault=printable(fault[:200]))
