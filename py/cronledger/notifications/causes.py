"""Why something failed, as a sentence. The store keeps only a code or an exit code."""

import re
import signal
from collections.abc import Mapping
from typing import Any

from cronledger.model.errors.catalog import Phrase, declared
from cronledger.notifications.parts import parts_in

_CLOSING_DETAIL = re.compile(r"(: |\uff1a)\{cause\}(?=.$)")


class Cause(Phrase):
    """The sentence for a code, in the reader's language."""

    def text(self, language: str) -> str:
        return cause_in_words(self.key, None, language)


def cause_in_words(code: str | None, exit_code: int | None, language: str) -> str:
    if exit_code is not None and not code:
        exits, number = parts_in(language, "exits"), exit_code - 128
        usual = exits["signal" if 0 < number < signal.NSIG else "code"]
        return exits.get(str(exit_code), usual).format(code=exit_code, signal=number)
    causes = parts_in(language, "causes")
    return causes.get(code or "") or _sentence_of_refusal(code or "", language) or causes["unknown"]


def library_in_words(missing: Mapping[str, Any], language: str, *, has_a_link: bool = False) -> str:
    """Words a row of missing_libraries. With a link, the advice names a button and no command."""
    texts, standing = parts_in(language, "libraries"), missing["standing"]
    advice = texts.get(f"{standing}_by_link" if has_a_link else standing, texts[standing])
    kind = missing["kind"]
    return (texts["lacks"] + advice).format(**missing, language=kind.capitalize())


def _sentence_of_refusal(code: str, language: str) -> str | None:
    """Returns a refusal's sentence, if that can stand without its details."""
    if entry := declared("errors").get(code):
        sentence = _CLOSING_DETAIL.sub("", entry[language]["sentence"])
        return None if "{" in sentence else sentence
    return None
