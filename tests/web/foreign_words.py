"""What a reader of Chinese should not meet on a page: a code of the store's, or English."""

import re
from functools import cache
from html.parser import HTMLParser

from cronledger.model.errors.catalog import declared
from cronledger.web.console.common import words
from cronledger.web.console.ledger import acts
from tests.web.texts import english_texts

# Names of products and formats, and what an owner types.
KNOWN = """
    cronledger node python shell js py sh npm pip git cookie cron ql s m h d apprise webhook english
    bark telegram ntfy client secret root
""".split()
_VERBATIM = {"code", "pre", "textarea", "script", "svg", "kbd"}
_SPOKEN = ("aria-label", "title", "alt")
_WORD = re.compile(r"[A-Za-z][A-Za-z0-9]*(?:[-_./][A-Za-z0-9]+)*")
_ADDRESS = re.compile(r"\w+://[!-~]*|[A-Z][a-z]+/[A-Z]\w+")  # or a time zone


@cache
def codes():
    found = {*words.SETTINGS, *words.REASONS, *words.REFUSALS, *acts.table()["acts"]}
    return found | set(declared("errors")) | set(declared("problems"))


class _Reader(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.prose, self.quoted, self._within = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        is_apart = found.get("translate") == "no" or (
            "hint" in (found.get("class") or "") and tag == "details"
        )
        if self._within or tag in _VERBATIM or is_apart:
            if tag not in ("input", "br", "img"):
                self._within.append(tag)
        else:
            self.prose += filter(None, map(found.get, _SPOKEN))

    def handle_endtag(self, tag):
        if self._within[-1:] == [tag]:
            self._within.pop()

    def handle_data(self, data):
        if not self._within:
            self.prose.append(data)
        elif self._within == ["code"]:
            self.quoted.append(data.strip())


def foreign_words(html, own=()):
    """The texts that have one. `own` are the Latin words that the owner has typed as names."""
    page, allowed = _Reader(html), {*KNOWN, *map(str.lower, own)}
    found = {
        " ".join(text.split())[:100]
        for text in page.prose
        for word in _WORD.findall(_ADDRESS.sub("", text))
        if word.lower() not in allowed and _is_foreign(word)
    }
    return found | (set(page.quoted) & codes())


def _is_foreign(word):
    """Names of files, variables and services are not."""
    return word in codes() or bool(re.fullmatch("[a-z_]+", word)) or word in _english_words()


@cache
def _english_words():
    return {word for text in english_texts() for word in re.findall(r"[A-Z][a-z]+", text)}
