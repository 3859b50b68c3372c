"""A time of day as people type it, in English or Chinese."""

import re
import unicodedata

from cronledger.model.errors.catalog import PhrasedError

_TIME = re.compile(
    "(?P<before>凌晨|早上|上午|下午|晚上)?(?P<hour>[0-9]{1,2}?)"
    "(?:[:.h点时]?(?P<minute>[0-5][0-9])(?::00|分)?|(?P<half>点半)|[h点时])?"
    r"(?:(?P<after>[ap])\.?m\.?)?"
)


def parse_time_of_day(text: str) -> str:
    """Turns a time such as 21:00, 9:30, 0930, 9pm or 晚上9点半 into HH:MM."""
    plain = unicodedata.normalize("NFKC", text).lower().strip()
    found = _TIME.fullmatch(re.sub(r"(?<![0-9]) +| +(?![0-9])", "", plain))
    if not found or int(found["hour"]) > 24:
        raise PhrasedError("not_a_time_of_day")
    hour, half_of_day = int(found["hour"]), found["before"] or found["after"]
    if half_of_day == "晚上" and hour == 12:  # midnight, unlike 12 pm
        hour = 0
    elif half_of_day and 0 < hour <= 12:
        hour = hour % 12 + (12 if half_of_day in ("p", "下午", "晚上") else 0)
    return f"{hour % 24:02}:{found['minute'] or ('30' if found['half'] else '00')}"
