"""An operation in words, from acts.toml."""

import re
import tomllib
from functools import cache
from importlib.resources import files

from markupsafe import Markup, escape

from cronledger.web.console.common.language import language

_TENSES = re.compile(r"\[(.*?)\|(.*?)\]")


@cache
def table() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads((files(__package__) / "acts.toml").read_text("utf-8"))


def about(operation: str) -> str:
    """Returns the kind of thing that the operation's words name, if any."""
    return table()["acts"].get(operation, [""])[0]


def act_in_words(operation: str, names: str = "", count: int = 0, *, is_done: bool) -> Markup:
    """Words an act, as in "edited the task Daily". An unknown operation is shown as its code."""
    if operation not in table()["acts"]:
        return Markup("<code>{}</code>").format(operation)
    noun, english, chinese = table()["acts"][operation]
    forms = table()["nouns"].get(noun, [""] * 5)
    phrase, form = (
        (chinese, forms[3 + min(count, 1)])
        if language() == "zh"
        else (english, forms[min(count, 2)])
    )
    words = _TENSES.sub(r"\1" if is_done else r"\2", phrase).replace("{}", form)
    return escape(words.strip()).format(names)


def operation_label(operation: str) -> Markup:
    """Words an operation without its target, for a line in that target's history."""
    words = act_in_words(operation, count=0, is_done=True)
    return words[:1].upper() + words[1:]
