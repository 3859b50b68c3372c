"""What a script printed for a terminal, as plain text."""

import re

# A control sequence, such as a colour; a string, such as a title or a link's address; any other
# escape; the bell and the shifts. A code that the end of the text cuts short counts too.
_CODE = (
    r"\x1b(?:\[[0-?]*+[ -/]*+(?:[@-~]|\Z)|[\]PX^_][^\a\x1b\n]*+(?:\a|\x1b\\)|[ -/]*+(?:[0-~]|\Z))"
    r"|\a|\x0e|\x0f"
)
CODE, CODE_IN_BYTES = re.compile(_CODE), re.compile(_CODE.encode())
UNFINISHED_CODE = re.compile(r"\x1b(?:\[[0-?]{0,99}|\][^\a\x1b\n]{0,2048}\x1b?|[ -/]?)\Z")
_TO_THE_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_CHINESE = re.compile("[\u4e00-\u9fff]")
BROKEN = "\ufffd"


def as_last_shown(text: str) -> str:
    """Removes the terminal's codes, and keeps the last state of each line that was written over."""
    text = CODE.sub("", _TO_THE_FIRST_COLUMN.sub("\r", text))
    return "\n".join(map(_last_state, text.split("\n")))


def _last_state(line: str) -> str:
    states = line.split("\r")
    state = next((each for each in reversed(states) if each.strip()), states[-1])
    if "\b" not in state:
        return state
    shown: list[str] = []
    column = 0
    for character in state:
        if character == "\b":
            column = max(0, column - 1)
        else:
            shown[column : column + 1] = character
            column += 1
    return "".join(shown)


def encodings_of(line: bytes) -> tuple[str, ...]:
    """Lists the encodings that a line may be in, the likelier first. Chinese Windows prints GBK."""
    as_utf8 = line.decode(errors="replace")
    broken = as_utf8.count(BROKEN)
    if line.isascii() or len(_CHINESE.findall(as_utf8)) > broken:
        return ("utf-8",)
    fits_gbk = line.decode("gbk", "replace").count(BROKEN) + 1 < broken
    return ("gbk", "utf-8") if fits_gbk else ("utf-8", "gbk")


def decoded(output: bytes) -> str:
    """Decodes line by line, since one run's programs may differ in their encodings."""
    return "\n".join(line.decode(encodings_of(line)[0], "replace") for line in output.split(b"\n"))
