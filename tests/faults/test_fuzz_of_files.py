"""Sheets, scripts' headers and the panel's export of Envs, under generated input."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronledger.adoption.review.sheet import Sheet, read_sheet
from cronledger.envs.matching import Entry
from cronledger.envs.panel_export import export_entries
from cronledger.model.cron import parse_cron
from cronledger.model.environment import EnvRow
from cronledger.model.errors.refusal import Refusal
from cronledger.subscriptions.fetch.headers import Header, read_header
from tests.faults.generated import SECRET, SPLICES, assert_refused_as, fuzz, one_of, spliced, words

DISPOSITIONS = ("adopt", "adopt_shell_compatibility", "skip")
SHEET = """\
# sheet: cronledger/review-sheet@v1
# project: default
# timezone: Asia/Shanghai
# inventory: 0123abcd
# subscriptions: mapped
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "sheet"


@fuzz
@given(
    rows=st.dictionaries(st.integers(-9, 2**63 - 1), one_of(*DISPOSITIONS), min_size=1, max_size=5),
    remark=words(*" #[]签:", "skip 1"),
    case=one_of(str.lower, str.upper),
    encoding=one_of("utf-8", "utf-8-sig", "gb18030"),
    newline=one_of("\n", "\r\n"),
)
def test_a_sheet_has_its_decisions_from_any_editor(path, rows, remark, case, encoding, newline):
    fingerprints = {row: f"{row % 2**32:08x}" for row in rows}
    lines = [f"{case(rows[row])}\t{row} # {remark} [{fingerprints[row]}]\n" for row in rows]
    path.write_text(SHEET + "\n".join(lines), encoding, newline=newline)
    assert read_sheet(path) == Sheet(
        "default", "Asia/Shanghai", "0123abcd", True, rows, fingerprints
    )


@fuzz
@given(splices=SPLICES)
def test_a_spoilt_sheet_is_refused_or_decides_nothing_else(path, splices):
    rows = f"adopt 1 # {SECRET} [0123abcd]\nskip  2 # {SECRET} [4567abcd]\n"
    path.write_bytes(changed := spliced((SHEET + rows).encode(), splices))
    try:
        decided = read_sheet(path).dispositions
    except Refusal as refusal:
        codes = ("sheet_header_invalid", "sheet_line_invalid", "sheet_decision_repeated")
        assert_refused_as(refusal, *codes, "timezone_unknown")
    else:
        assert set(decided.values()) <= {"adopt", "skip"}
        assert list(decided.values()).count("adopt") <= changed.count(b"adopt")


SCHEDULE = st.builds(
    "{}{} {} * * {}".format,
    one_of("", "30 "),
    st.integers(0, 59),
    one_of("*", "8", "0,12", "6-22/2"),
    one_of("*", "1-5"),
)
SCHEDULE_LINES = ("cron: {}", "cron: '{}'", "cron: {}, daily", 'cron "{}" a.js, tag=x', "{} a.js")
SCHEDULE_LINES += ("cron {}", "Cron : {}", 'cron = "{}"', "@cron\t{} b.js", "定时：{}", "{}")
NAME_LINES = ('new Env("{}")', "const $ = new Env('{}');", "name: {}")
NAME_LINES += ("Env('{}')", "script_name: {}")


@fuzz
@given(
    st.builds("签{}到".format, words(*"a 1-京")),
    SCHEDULE,
    st.tuples(one_of(*NAME_LINES), one_of(*SCHEDULE_LINES)),
    one_of("/*\n{}\n{}\n*/", '"""\r\n{1}\r\n{0}\r\n"""', "# {}\n# {}\n"),
    one_of("utf-8", "utf-8-sig", "gb18030"),
    one_of(" ", "  ", "\t", "\u3000"),
)
def test_a_header_has_its_name_and_its_schedule(name, schedule, lines, comment, encoding, gap):
    text = comment.format(lines[0].format(name), lines[1].format(schedule.replace(" ", gap)))
    assert read_header(text.encode(encoding), "a.js") == Header(name, schedule)


@fuzz
@given(SPLICES)
def test_a_spoilt_header_has_a_name_and_no_schedule_that_cannot_be_followed(splices):
    clean = '/*\ncron "1 2 * * *" a.js, tag:签到\ncron: 0 0 8 * * *\nnew Env("名字")\n*/'
    clean += "\n# 定时：3 4 * * * b.js\n# script_name: 名\n$ = Env(a)"
    name, schedule, fault = read_header(spliced(clean.encode(), splices), "a.js")
    assert 1 <= len(name) <= 255
    assert "\n" not in name
    assert schedule is None or (parse_cron(schedule).expression, fault) == (schedule, None)


TEXT = words(*'a1 \n"\\&=签😀')
ENVS = st.tuples(words(*"AB_", at_least=1), TEXT, st.none() | TEXT, st.booleans())


@fuzz
@given(st.lists(ENVS, min_size=1, max_size=4), st.booleans(), st.booleans())
def test_an_export_has_its_envs(envs, is_an_answer, is_ascii):
    listed = [
        {"name": name, "value": value, "remarks": remark, "status": 0 if is_enabled else 1}
        for name, value, remark, is_enabled in envs
    ]
    text = json.dumps({"data": listed} if is_an_answer else listed, ensure_ascii=is_ascii)
    assert export_entries(text, "file") == [
        Entry(number, name, EnvRow(0, name, value, remark or None, is_enabled))
        for number, (name, value, remark, is_enabled) in enumerate(envs, 1)
    ]


@fuzz
@given(SPLICES)
def test_a_spoilt_export_is_refused_or_has_a_row_or_a_reason(splices):
    clean = json.dumps({"name": "A", "value": SECRET, "remarks": None, "status": 0, "labels": []})
    text = "[{" + spliced(clean[1:].encode(), splices).decode("latin-1") + "]"
    try:
        (entry,) = export_entries(text, "file")
    except Refusal as refusal:
        assert_refused_as(refusal, "env_file_unknown")
    else:
        assert bool(entry.row) != bool(entry.left_because)
        assert SECRET not in str(entry.left_because)
