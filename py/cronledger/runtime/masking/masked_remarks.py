"""An Env row's remark as a history or a message may show it: one short line, with no secret."""

import re

from cronledger.model.accounts import IDENTITY
from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.text import printable
from cronledger.runtime.masking.masker import Masker
from cronledger.runtime.masking.matcher import Matcher
from cronledger.runtime.masking.secret_texts import SHORTEST_VALUE, Value

_LONGEST = 60
# People also keep a password or an old cookie there, which no value has.
_LOOKS_SECRET = re.compile(
    r"(?:(?:pass(?:word|wd)?|pwd|token|key|secret|cookie|ck)\s*[=:：]|密码\s*[=:：]?)\s*[^\s;]+"
    r"|[A-Za-z0-9_+/%=-]{24,}",
    re.IGNORECASE,
)


class Remarks:
    """Masks remarks. It learns each value once, however many versions have it."""

    def __init__(self) -> None:
        self._masker = Masker(Matcher)
        self._learnt: tuple[Bundle, ...] = ()

    def of(self, row: EnvRow, *versions: Bundle) -> str:
        """Returns the row's remark, masked as a log is, by all the values of those versions."""
        if row.remark in IDENTITY.findall(row.value or ""):  # the account's name, as tools write it
            return printable(row.remark or "")[:_LONGEST]
        text = (row.remark or "").encode(errors="replace")
        if len(text) >= SHORTEST_VALUE:
            for version in versions:
                if not any(version is each for each in self._learnt):
                    self._masker.learn(
                        Value(each.name or "", each.value or "", each.id) for each in version.rows
                    )
            self._learnt = versions
            text = self._masker.flush(text + b"\n")
        line = " ".join(_LOOKS_SECRET.sub("***", text.decode(errors="replace")).split())
        return printable(line)[:_LONGEST]


def masked_remarks(version: Bundle) -> dict[int, str]:
    """Returns the masked remark of each row that has one, by the row's id."""
    remarks = Remarks()
    return {row.id: remarks.of(row, version) for row in version.rows if row.remark}
