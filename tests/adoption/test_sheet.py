"""Reviewing by hand."""

import re

import pytest

from tests.support.panels import edit, make_panel

pytestmark = pytest.mark.only("sqlite")


def signed_rows(cli, sheet, panel, name):
    cli.ok("sign", sheet, panel, "-o", cli.folder / name)
    return (cli.folder / name).read_text().splitlines()[1:-1]


def test_the_first_word_decides(cli, panel):
    sheet = cli.sheet(panel)
    text = re.sub(r"(?m)^adopt +1 ", "skip 1 ", sheet.read_text())
    sheet.write_text(re.sub(r"(?m)^skip +3 ", "adopt_shell_compatibility 3 ", text))
    cli.ok("sign", sheet, panel, "-o", cli.folder / "decision")
    cli.ok("publish", cli.folder / "decision", panel)
    assert [task["id"][-1] for task in cli.records("task", "list")] == ["2", "3", "5"]


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "tabs": lambda text: re.sub(" +", "\t", text).encode(),
    "upper case": lambda text: text.upper().encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "no comments": lambda text: re.sub(r"(?m)(?<=\d) +#.*", "", text).encode(),
    "reordered": lambda text: "\n".join(sorted(text.splitlines())).encode(),
    "gbk": lambda text: text.encode("gbk"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_sheet_as_people_save_it(cli, panel, form):
    sheet = cli.sheet(panel)
    clean = signed_rows(cli, sheet, panel, "clean")
    sheet.write_bytes(SAVED_AS[form](sheet.read_text()))
    assert signed_rows(cli, sheet, panel, "saved") == clean


@pytest.mark.parametrize(
    ("pattern", "replacement", "code", "named"),
    [
        (r"^adopt +2 .*", "", "sheet_decision_missing", "row 2"),
        (r"\Z", "skip 2\n", "sheet_decision_repeated", "row 2"),
        (r"\Z", "skip 77\n", "sheet_row_unknown", "row 77"),
        (r"^skip +4 ", "adopt 4 ", "sheet_decision_forbidden", "panel_command_unsupported"),
        (r"^skip +3 ", "adopt 3 ", "sheet_decision_forbidden", "adopt_shell_compatibility"),
        (r"^adopt +2 ", "adpot 2 ", "sheet_line_invalid", "Line 16"),
        (r"\A", "my notes\n", "sheet_line_invalid", "Line 1 "),
        (r"^# inventory.*", "", "sheet_header_invalid", "inventory"),
        (r"(?s).*", "", "sheet_header_invalid", "sheet"),
    ],
)
def test_a_faulty_sheet(cli, panel, pattern, replacement, code, named):
    sheet, decision = cli.sheet(panel), cli.folder / "decision"
    sheet.write_text(re.sub(pattern, replacement, sheet.read_text(), flags=re.MULTILINE))
    assert named in cli.refused(code, "sign", sheet, panel, "-o", decision)
    assert not decision.exists()
    assert not list(cli.folder.glob(".draft*"))


def test_a_row_edited_before_signing_is_named(cli, panel):
    sheet = cli.sheet(panel)
    edit(panel, "update Crontabs set command = 'task other.js' where id = 2")
    assert "Row 2" in cli.refused("source_changed", "sign", sheet, panel, "-o", cli.folder / "d")


def test_a_sheet_is_for_one_panel_and_one_project(cli, panel):
    sheet, output = cli.sheet(panel), ("-o", cli.folder / "decision")
    other = make_panel(cli.folder / "other", [{}] * 6)
    cli.refused("sheet_of_other_source", "sign", sheet, other, *output)
    cli.refused("project_mismatch", "sign", sheet, panel, *output, "--project", "other")


def test_an_edited_sheet_is_never_overwritten(cli, panel):
    sheet = cli.sheet(panel)
    sheet.write_text("my work")
    cli.refused("file_exists", "review", panel, "-o", sheet)
    assert sheet.read_text() == "my work"


def test_an_adopted_row_can_only_be_skipped(cli, panel):
    earlier = cli.sheet(panel, name="earlier")
    cli.ok("adopt", panel, "--yes")
    assert re.search(r"skip +1 .*already_adopted", cli.sheet(panel).read_text())
    cli.refused("sheet_decision_forbidden", "sign", earlier, panel, "-o", cli.folder / "decision")
