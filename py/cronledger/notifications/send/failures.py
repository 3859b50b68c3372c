"""Why a delivery failed. Only codes are passed on: a library's words may quote the address."""

from cronledger.model.errors.catalog import Phrase, declared


class Undelivered(Exception):
    def __init__(self, code: str) -> None:
        self.code = code


def cause_of(code: str) -> Phrase:
    if code.startswith("http_"):
        return Phrase("answered_with_status", status=code.removeprefix("http_"))
    if f"delivery_{code}" in declared("phrases"):
        return Phrase(f"delivery_{code}")
    return Phrase("address_unreadable", code=code)  # a refusal's code
