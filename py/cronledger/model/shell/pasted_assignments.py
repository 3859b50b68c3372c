"""Assignments as phones, chats and forums pass them on: curled, widened and padded."""

import re
import shlex
import unicodedata

from cronledger.model.text import DOUBLE_QUOTES, PADDING, SINGLE_QUOTES, STRAIGHT_QUOTES

_SPACE = "[" + PADDING.replace("\n", "") + "]"
_DOUBLE, _SINGLE = DOUBLE_QUOTES + "「」", SINGLE_QUOTES
_EXPORT = f"(?:export|ｅｘｐｏｒｔ){_SPACE}+"
_NAME = "[A-Za-z0-9_Ａ-Ｚａ-ｚ０-９＿]++"
# A curled value may have several lines, but never takes in the next assignment.
_CURLED = rf"(?:(?!\n{_SPACE}*+(?:{_EXPORT}|\w+[=＝][{_DOUBLE}{_SINGLE}])).)*?"
_STRAIGHT = r"""(?: "(?:[^"\\]|\\.)*+" | '[^']*+' )"""
_ASSIGNMENT = re.compile(
    rf"""(?msx) ^{_SPACE}*+ (?P<head> (?:{_EXPORT})? {_NAME} )
    (?: {_SPACE}*+ ＝ {_SPACE}*+ | {_SPACE}*+ = {_SPACE}*+ (?=["'{_DOUBLE}{_SINGLE}]) | = )
    (?: (?P<double> [{_DOUBLE}] {_CURLED} ["{_DOUBLE}] | "[^"\n{_DOUBLE}]*+[{_DOUBLE}] )
      | (?P<single> [{_SINGLE}] {_CURLED} ['{_SINGLE}] | '[^'\n{_SINGLE}]*+[{_SINGLE}] )
      | (?P<kept> {_STRAIGHT} | [^\s"'{_DOUBLE}{_SINGLE}] [^\s"']*? )
      | (?P<other> [^\n]*+ )
    ) (?P<tail> {_SPACE}*+ (?: [;；] {_SPACE}*+ )? (?: (?<=[\s;；]) [\#＃] [^\n]* )? ) $"""
)
# Several on one line, each in curled quotes: nobody means them as one value.
_ONE_OF_SEVERAL = rf"{_NAME}[=＝][“‘][^\n\"'“”‘’]*+[”’]"
_SEVERAL = re.compile(
    rf"(?m)^{_SPACE}*+(?:{_EXPORT})?{_ONE_OF_SEVERAL}(?:{_SPACE}++{_ONE_OF_SEVERAL})++"
)
_STRAIGHTENED = STRAIGHT_QUOTES | str.maketrans("「」", '""')


def straightened(text: str) -> str:
    """Returns the text as a keyboard would have typed it. What is inside a value's quotes stays."""
    text = re.sub(r"\r\n?", "\n", text).removeprefix("\ufeff")
    text = _SEVERAL.sub(lambda several: several[0].translate(_STRAIGHTENED), text)
    return _ASSIGNMENT.sub(_as_typed, text)


def _as_typed(found: re.Match[str]) -> str:
    if curled := found["double"] or found["single"]:
        quote, inner = '"' if found["double"] else "'", curled[1:-1]
        value = shlex.quote(inner) if quote in inner else f"{quote}{inner}{quote}"
    else:  # a quote that is never closed must not become a part of the value
        other = found["other"] or ""
        value = found["kept"] or other[:1].translate(_STRAIGHTENED) + other[1:]
    return f"{_narrow(found['head'])}={value}{_narrow(found['tail'])}"


def _narrow(text: str) -> str:
    return unicodedata.normalize("NFKC", re.sub(_SPACE, " ", text)).rstrip()
