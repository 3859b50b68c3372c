"""Finding the schedule that a script's author wrote, and telling it from prose and from code."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum, auto
from itertools import chain

from cronledger.subscriptions.fetch.comments import around, comment_lines, without_marks

_NUMERIC = r"(?:[0-9]{1,2}(?![0-9])|\?|\*(?![0-9*]))[0-9*,/-]{0,200}+"
_BEFORE_FILE_NAME = re.compile(
    rf"""(?a)(?<![\w.:-])({_NUMERIC}(?:\s++{_NUMERIC}){{4,6}})(?:[\s"']|(?<=,))"""
)
_WORD = r"(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_FIELD = (
    rf"(?![0-9]{{3}})(?:[0-9*?]|{_WORD}|L)(?>[0-9*/L-]|{_WORD}|[,#](?=(?a:\w)))*+"
    r"(?:(?<=[*?])|(?!\w|[.:]\w))"
)
_FIELDS = re.compile(rf"{_FIELD}(?:\s+{_FIELD}){{4,}}|@(?:hour|dai|week|month|year)ly", re.I)
_LIST_GOES_ON = re.compile(r"[,、]\s*[0-9]")
_MISTYPED_FIELDS = re.compile(r"[0-9*][^a-z]*\*\s*\*")
_LABEL_WORD = (
    "cron(?:tab)?|corn|schedule|expression|exp|rule|time|job|task|default|suggested|recommended"
    "|qinglong|ql|定[时時]|青龙|面板|脚本|任务|计划|建[议議]|推荐|默认|参考|示例|执行|运行"
    "|规则|表达式|时间|设置|配置|为"
)
# Such as `cron`, `@Cron :`, `【定时规则】` and `2. 建议 cron (每天一次) =`.
_LABEL = re.compile(
    rf"(?:[0-9][.、)])?[^\w]*+(?:(?:const|let|var)\s+)?"
    rf"(?:(?:{_LABEL_WORD})(?:\([^()*]*\))?[\s_:=>\]】-]*+)++[\s'\"`(\[【]*+",
    re.IGNORECASE,
)
_LABEL_WITHIN = re.compile(r"""(?<![a-zA-Z_])cron(?::|expr?\s*=|(?=\s"))[\s'"`]*""")
_ASSIGNMENT = re.compile(r"""\n(?:(?:const|let|var) )?(?i:cron)[ \t]*+=[ \t]*+['"`](.{0,200})""")
_FILE = re.compile(r"\S\.(?:[cm]?js|ts|py|sh)\b|^\W*https?://|\btag=")
_EXPLANATION = re.compile(r"""['"`]?\s+(?:is|was|means|would)\b""")
_REMARK = re.compile(r"\s*(?:[#(每]|//|一天)")
# Too few fields, or a word such as `never`: a default could run what its author wants left alone.
_IS_NO_PROSE = re.compile(
    r"[0-9*?@]|(?:never|no|none|null|off|false|disabled?|manual(?:ly)?|do not|don't)\b"
    r"|无|不|禁|勿|请勿|手动|关闭",
    re.IGNORECASE,
)
_PRODUCT = re.compile(r"[0-9]+(?:\s+\*\s+[0-9]+)+")
_AS_ON_A_KEYBOARD = str.maketrans("，“”‘’「」", '、""\'\'""', "\u200b\ufeff")


class _Rank(IntEnum):
    """Where a file has several lines, the lowest counts."""

    PANELS_LABEL = auto()
    OTHER_LABEL = auto()
    FIELDS_ALONE = auto()
    FOR_ANOTHER_FILE = auto()  # as this one was called once, unless it has a line of its own
    WITHIN_A_LINE = auto()
    FIELDS_AND_REMARK = auto()
    WORDS_FOR_FIELDS = auto()


def written_schedule(text: str, file_name: str) -> str | None:
    """Finds the schedule as its author wrote it, which may not be valid."""
    if beside := min(_beside_file_name(text, file_name), default=None):
        return beside
    ranked = defaultdict(list)
    for rank, written in chain(_in_comments(text, file_name), _in_code(text)):
        if rank is _Rank.PANELS_LABEL:
            return written
        ranked[rank].append(written)
    if len(set(ranked.get(_Rank.FIELDS_AND_REMARK, ()))) > 1:  # a table of examples
        del ranked[_Rank.FIELDS_AND_REMARK]
    return ranked[min(ranked)][0] if ranked else None


def _plain(line: str) -> str:
    """Undoes what a Chinese keyboard types, and the `*\\/5` that keeps a comment open."""
    line = unicodedata.normalize("NFKC", line.translate(_AS_ON_A_KEYBOARD)).replace("\\/", "/")
    return re.sub(r"(?<=[0-9])、(?=[0-9][0-9、/-]*+\s+[0-9*?])", ",", line)


def _beside_file_name(text: str, file_name: str) -> Iterator[str]:
    """Finds schedules such as `10 8 * * * x.js`, also in lines for Loon, Surge and Quantumult X."""
    for before, rest in around(text, rf"{re.escape(file_name)}(?![a-z])"):
        is_another_name = re.search(r"(?a)\w\Z", before)
        if not is_another_name and (found := _BEFORE_FILE_NAME.search(_plain(before))):
            fields = found[1].rstrip(",").split()
            is_a_comments_star = fields[0] == "*" and len(fields) > 5
            if set(fields) != {"*"} or (before + rest).count("*") < 7:  # or it is a banner
                yield " ".join(fields[1:] if is_a_comments_star else fields)


def _leading_fields(line: str) -> tuple[str | None, str]:
    """The fields that the line begins with, and the rest of it."""
    found = _FIELDS.match(line)
    if not found or _LIST_GOES_ON.match(line, found.end()):  # half a list would be a guess
        return line if _MISTYPED_FIELDS.match(line) else None, ""
    fields = found[0].split()
    is_every_year = fields[6:] == ["*"] and "?" in fields  # Quartz's seventh field
    return " ".join(fields[:6] if is_every_year else fields), line[found.end() :]


def _in_comments(text: str, file_name: str) -> Iterator[tuple[_Rank, str]]:
    for comment in comment_lines(text):
        line = _plain(comment.text)
        label = found[0] if (found := _LABEL.match(line)) else ""
        fields, rest = _leading_fields(line[len(label) :])
        if fields and (":" in label or not _EXPLANATION.match(rest)):
            if rank := _rank_of(label, fields, rest, file_name, is_at_top=comment.is_at_top):
                yield rank, fields
        elif (within := _LABEL_WITHIN.search(line)) and not fields:
            yield from _within(line[within.end() :])
            if line.startswith("cron:") and _IS_NO_PROSE.match(line, within.end()):
                yield _Rank.WORDS_FOR_FIELDS, line[within.end() :]


def _rank_of(
    label: str, fields: str, rest: str, file_name: str, *, is_at_top: bool
) -> _Rank | None:
    names_a_file = bool(_FILE.search(rest))
    if not re.search("(?i)cron|corn|定[时時]" if "*" in fields else "(?i)cron|corn", label):
        # Only its shape tells it from a row of numbers, a row of stars, a product or a tag.
        has_a_wildcard = "*" in fields or "?" in fields or names_a_file
        is_shaped = _FIELDS.fullmatch(fields) and len(fields.split()) in (5, 6)
        if not (is_shaped and has_a_wildcard and re.search("[0-9]", fields)):
            return None
        if _PRODUCT.fullmatch(fields):
            return None
    if names_a_file and not re.search(rf"(?a)(?<!\w){re.escape(file_name)}", rest):
        return _Rank.FOR_ANOTHER_FILE
    if label or names_a_file:
        return _Rank.PANELS_LABEL if "cron:" in label else _Rank.OTHER_LABEL
    if is_at_top and not rest:
        return _Rank.FIELDS_ALONE
    return _Rank.FIELDS_AND_REMARK if is_at_top and _REMARK.match(rest) else None


def _in_code(text: str) -> Iterator[tuple[_Rank, str]]:
    """A variable `cron` of the whole file, and the panel's labels outside any call or string."""
    if assigned := _ASSIGNMENT.search(f"\n{text}"):
        yield from _within(assigned[1])
    for before, line in around(text, 'cron(?::| ")'):
        is_code = re.search(r"""[({='"`]|(?a:\w)$""", re.split(r"//|#|/\*", before)[-1])
        if not is_code and (label := _LABEL_WITHIN.match(line := _plain(without_marks(line)))):
            yield from _within(line[label.end() :])


def _within(line: str) -> Iterator[tuple[_Rank, str]]:
    fields, rest = _leading_fields(line)
    if fields and not _EXPLANATION.match(rest):
        yield _Rank.WITHIN_A_LINE, fields
