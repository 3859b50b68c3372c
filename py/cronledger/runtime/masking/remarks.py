"""A label names an Env row by its id. The row's remark tells the reader whose account that is."""

import re
from collections.abc import Iterable, Mapping

from cronledger.model.environment import EnvRow

LABEL = re.compile(r"\[[^\[\]\n]{0,200} #([0-9]{1,18})\]")
_LONGEST_REMARK = 60


def remarks_of(rows: Iterable[EnvRow]) -> dict[int, str]:
    return {row.id: " ".join(row.remark.split())[:_LONGEST_REMARK] for row in rows if row.remark}


def annotated(text: str, remarks: Mapping[int, str]) -> str:
    """Adds after each `[NAME #12]` that row's remark, if it has one."""

    def with_remark(label: re.Match[str]) -> str:
        remark = remarks.get(int(label[1]))
        return f"{label[0]}({remark})" if remark else label[0]

    return LABEL.sub(with_remark, text)
