"""The process that applies a pattern, and that the system kills if it takes too long.

It reads the pattern as a line of JSON, and then the output. For each matching line with a new gist
it prints, at once, the gist's digest and the part of the line around the match.
"""

import hashlib
import json
import re
import signal
import sys
import warnings
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from typing import TextIO

from cronledger.model.terminal_text import CODE
from cronledger.model.text import UNPRINTABLE
from cronledger.runtime.fail_on.gist import account_in, gist_of
from cronledger.runtime.fail_on.scanning import MOST_GISTS, NO_PATTERN_STATUS
from cronledger.runtime.masking.accounts import with_marks_shown

_MOST_SECONDS = 2  # for each piece. Of the processor's time, so that a busy machine fails no run.
_PIECE, _LONGEST_LINE, _OVERLAP = 64 * 1024, 256 * 1024, 4096
_LONGEST_EXCERPT, _BEFORE_THE_MATCH = 200, 80
_MOST_OF_A_GIST = 16 * 1024
_LINES_UNDER_A_HEADING = 20
# It changes nothing about which lines match, and would square the time for a long one.
_LEADING_ANYTHING = re.compile(r"^(\(\?i\))?\.\*\??+(?![+*?{])")


def main() -> None:
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
    with (
        open(0, encoding="utf-8", errors="replace") as given,  # a lone CR also ends a line
        open(1, "w", encoding="utf-8", buffering=1) as answer,
    ):
        text = json.loads(given.readline())
        try:
            with warnings.catch_warnings(action="error"):  # as of [[:digit:]], which is misread
                re.compile(text)
        except (re.error, OverflowError, RecursionError, ValueError, Warning) as error:
            print(json.dumps([str(error), getattr(error, "pos", None)]), file=answer)
            sys.exit(NO_PATTERN_STATUS)
        _scan(re.compile(_LEADING_ANYTHING.sub(r"\1", text)), given, answer)


def _scan(pattern: re.Pattern[str], given: TextIO, answer: TextIO) -> None:
    @lru_cache(maxsize=4)  # scripts repeat themselves
    def match_in(line: str) -> tuple[str, str] | None:
        if not (found := pattern.search(_plain(line))):
            return None
        shown = _plain(with_marks_shown(line))
        start = max(0, found.start() - _MOST_OF_A_GIST // 2)
        return gist_of(shown[start : start + _MOST_OF_A_GIST]), _excerpt(shown, found.start())

    gists, earlier = set(), deque[str](maxlen=_LINES_UNDER_A_HEADING)
    for line in _lines_of(given):
        if match := match_in(line):
            gist, excerpt = match
            # Many scripts name the account in a heading, and say that it is dead further down.
            if not _account_in(line) and (
                heading := next(filter(None, map(_account_in, earlier)), "")
            ):
                gist, excerpt = f"{heading} {gist}", f"{heading}: {excerpt}"
            if (digest := hashlib.sha256(gist.encode()).hexdigest()[:16]) not in gists:
                gists.add(digest)
                print(digest, excerpt, file=answer)
                if len(gists) > MOST_GISTS:
                    return
        earlier.appendleft(line[:_MOST_OF_A_GIST])


@lru_cache(maxsize=_LINES_UNDER_A_HEADING + 1)
def _account_in(line: str) -> str:
    return account_in(_plain(with_marks_shown(line[:_MOST_OF_A_GIST])))[:_BEFORE_THE_MATCH]


def _lines_of(given: TextIO) -> Iterator[str]:
    """Yields the lines. A very long one comes in parts that overlap."""
    rest = ""
    while piece := given.read(_PIECE):
        signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
        *lines, rest = (rest + piece).split("\n")
        yield from lines
        if len(rest) > _LONGEST_LINE:
            yield rest
            rest = rest[-_OVERLAP:]
    if rest:
        yield rest


def _plain(line: str) -> str:
    return CODE.sub("", line) if "\x1b" in line else line


def _excerpt(line: str, place: int) -> str:
    start = max(0, min(place - _BEFORE_THE_MATCH, len(line) - _LONGEST_EXCERPT))
    end = start + _LONGEST_EXCERPT
    excerpt = "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
    return UNPRINTABLE.sub(" ", excerpt).strip() or "…"


if __name__ == "__main__":
    main()
