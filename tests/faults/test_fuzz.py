"""The parsers that we wrote refuse in their own words, whatever they are given."""

import subprocess
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from cronledger.adoption.review.decision import Decision
from cronledger.adoption.review.sheet import read_sheet
from cronledger.keys.home import Home
from cronledger.keys.keyring import Keyring
from cronledger.keys.secret_ref import SecretRef
from cronledger.model.cron import CronError, parse_cron
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.config_file import config_lines
from cronledger.model.shell.task_line import TaskLineError, format_task_line, parse_command
from tests.faults.stages import IS_FULL_LENGTH
from tests.support.driver import Driver
from tests.support.panels import example_panel

fuzz = settings(
    max_examples=5000 if IS_FULL_LENGTH else 150, suppress_health_check=list(HealthCheck)
)
PIECES = [
    b"",
    b"\n",
    b"\0",
    b"\xff",
    b" ",
    b"0",
    b"9" * 5000,
    b'"',
    b"#",
    b"{}",
    b"[" * 5000,
    b"skip",
]
# Where, how many bytes go, and what comes instead.
SPLICES = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 9), st.sampled_from(PIECES) | st.binary(max_size=4)),
    min_size=1,
    max_size=3,
)


def spliced(data, splices):
    for where, removed, inserted in splices:
        at = int(where * len(data))
        data = data[:at] + inserted + data[at + removed :]
    return data


def words(*choices):
    return st.lists(st.sampled_from(choices), max_size=12).map("".join)


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    cli = Driver(tmp_path_factory.mktemp("fuzz"))
    cli.ok("init")
    panel = example_panel(cli.folder / "panel")
    return cli, cli.sheet(panel).read_bytes(), cli.decision(panel).read_bytes()


@fuzz
@given(splices=SPLICES)
def test_a_sheet(signed, splices):
    cli, sheet, _ = signed
    (path := cli.folder / "sheet").write_bytes(spliced(sheet, splices))
    with suppress(Refusal):
        assert set(read_sheet(path).dispositions.values()) <= {"adopt", "skip"}


@fuzz
@given(splices=SPLICES)
def test_no_changed_decision_is_accepted(signed, splices):
    cli, _, decision = signed
    (path := cli.folder / "decision").write_bytes(changed := spliced(decision, splices))
    try:
        with Decision(path, Keyring(Home(cli.home), "decision")):
            is_accepted = True
    except Refusal:
        is_accepted = False
    assert is_accepted == (changed == decision)


SHELL_PIECES = [
    *" \t'\"\\$#~=|*签",
    "  ",
    "a.js",
    "x",
    "-m",
    "5s",
    "--",
    " now ",
    " desi ",
    " conc ",
    "1-2",
]


@fuzz
@given(words(*SHELL_PIECES))
def test_a_task_line_reads_back_as_it_is_shown(line):
    with suppress(TaskLineError):
        invocation = parse_command(line)
        if invocation.kind == "direct":
            shown = format_task_line(invocation)
            try:
                assert parse_command(shown) == invocation
            except TaskLineError as error:
                raise AssertionError(shown) from error


@settings(fuzz, max_examples=fuzz.max_examples // 5)
@given(words(*" \t'\"\\#~=:签x}]!%", "\\\\"))
def test_a_typed_line_has_the_words_that_bash_gives_it(rest):
    line = f"task program x{rest}x"
    with suppress(TaskLineError):
        invocation = parse_command(line)
        if invocation.kind == "direct":
            script = f'task() {{ shift; printf "%s\\0" "$@"; }}; {line}'
            given_by_bash = subprocess.check_output(["bash", "-c", script], text=True)
            assert list(invocation.args) == given_by_bash.split("\0")[:-1]


FIELD = words(*"*/-,?L#0125", "7", "31", "59", "mon", "feb", "9" * 30).map(
    lambda text: text[:40] or "*"
)


@fuzz
@given(
    st.lists(st.just("*") | FIELD, min_size=5, max_size=6),
    st.sampled_from(["UTC", "America/Havana"]),
)
def test_a_schedule_is_refused_or_moves_forward(fields, zone):
    with suppress(CronError):
        start = datetime(2026, 3, 7, tzinfo=UTC)
        first, second = islice(parse_cron(" ".join(fields)).after(start, ZoneInfo(zone)), 2)
        assert start < first < second


@fuzz
@given(SPLICES)
def test_a_secret_ref_has_one_spelling(splices):
    text = spliced(str(SecretRef("p", "environment", 12)).encode(), splices).decode("latin-1")
    with suppress(ValueError):
        assert str(SecretRef.parse(text)) == text


@fuzz
@given(text=words(*"\n '\"\\$#;{}", "export A=", "if ", "fi", "<<E", "E", "x"))
def test_a_config_file(text):
    assert all(
        bool(line.value) != bool(line.left_because) for line in config_lines(text, "config.sh")
    )
