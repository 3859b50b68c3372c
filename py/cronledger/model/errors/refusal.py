"""The one exception that reaches a user."""

import errno
from enum import StrEnum

from cronledger.model.errors.catalog import Phrase, Said, declared, say


class Category(StrEnum):
    """What kind of refusal a code is, for a caller that answers with a status."""

    NOT_FOUND = "not_found"
    CONFLICT = "conflict"
    FORBIDDEN = "forbidden"
    INVALID = "invalid"
    UNAVAILABLE = "unavailable"


class Refusal(Exception):
    """A code, a sentence that names the cause, and what to do next.

    Details fill the sentence, so none may be a command or a secret.
    """

    def __init__(self, code: str, **details: object) -> None:
        self.code = code
        self.details = details

    @property
    def category(self) -> Category:
        if entry := declared("errors").get(self.code):
            return Category(entry["category"])
        # A rule of the store that is not declared: two writers have met, or the input is wrong.
        is_race = self.code.endswith(("_is_unique", "_are_consecutive"))
        return Category.CONFLICT if is_race else Category.INVALID

    def said(self, language: str = "en", *, in_console: bool = False) -> Said:
        said = say("errors", self.code, self.details, language, in_console=in_console)
        for key in self.details.keys() & {"at_row", "at_line"}:
            placed = Phrase(key, row=self.details[key], sentence=said.sentence)
            return Said(placed.text(language), said.advice)
        return said

    @property
    def sentence(self) -> str:
        return self.said().sentence

    @property
    def advice(self) -> str:
        return self.said().advice

    def __str__(self) -> str:
        return f"{self.code}: {self.sentence} {self.advice}"


def as_refusal(error: Refusal | OSError) -> Refusal:
    return error if isinstance(error, Refusal) else refusal_for_os_error(error)


def refusal_for_os_error(error: OSError) -> Refusal:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Refusal("disk_full")
    cause = error.strerror or type(error).__name__
    if error.filename:
        cause += f": {error.filename}"
    return Refusal("io_failed", cause=cause)
