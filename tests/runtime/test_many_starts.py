"""A node that has many runs to start at once."""

import pytest

from tests.support.serving import add, until

SLOW_STARTS = """
import time
from cronledger.runtime.node.starts import Starts
start_run = Starts.start_run
Starts.start_run = lambda *given: time.sleep(1) or start_run(*given)
"""


@pytest.mark.only("sqlite")
def test_a_long_row_of_starts_is_not_taken_for_a_silent_store(cli, serve):
    for name in "abcdefg":
        add(cli, name, "true")
        cli.ok("task", "start", name)
    cli.change_python(SLOW_STARTS)
    node = serve("--concurrency", "7")
    said = [next(node.stderr) for _ in range(7)]
    assert all("succeeded" in line for line in said), said
    until(cli, lambda states: states == ["succeeded"] * 7)
