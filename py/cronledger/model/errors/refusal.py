"""The one exception that reaches a user."""

import errno

from cronledger.model.errors.categories import Category, category_of
from cronledger.model.errors.messages import MESSAGES, UNLISTED_RULE


class Refusal(Exception):
    """A code, a sentence that names the cause, and what to do next.

    Details fill the sentence, so none may be a command or a secret.
    """

    def __init__(self, code: str, **details: object) -> None:
        self.code = code
        self.details = details

    @property
    def category(self) -> Category:
        return category_of(self.code)

    @property
    def sentence(self) -> str:
        sentence = MESSAGES.get(self.code, UNLISTED_RULE)[0].format_map(self.details)
        return f"Row {self.details['at_row']}: {sentence}" if "at_row" in self.details else sentence

    @property
    def advice(self) -> str:
        return MESSAGES.get(self.code, UNLISTED_RULE)[1].format_map(self.details)

    def __str__(self) -> str:
        return f"{self.code}: {self.sentence} {self.advice}"


def refusal_for_os_error(error: OSError) -> Refusal:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Refusal("disk_full")
    cause = error.strerror or type(error).__name__
    if error.filename:
        cause += f": {error.filename}"
    return Refusal("io_failed", cause=cause)
