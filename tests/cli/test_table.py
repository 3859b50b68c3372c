import pytest

from cronledger.cli.common.table import width_of


@pytest.mark.parametrize(
    ("text", "cells"),
    [("job", 3), ("签到 1", 6), ("（Ａ）", 6), ("🎁", 2), ("e\u0301…", 2), ("a\u200bb", 2)],
)
def test_widths_are_a_terminals(text, cells):
    assert width_of(text) == cells
