import json
import subprocess

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from cronledger.model.canonical import canonical_json
from cronledger.model.shell.task_line import TaskLineError, format_task_line, parse_task_line
from cronledger.model.specs import Invocation, TaskSpec


def direct(*fields, **named):
    return Invocation("direct", *fields, **named)


@pytest.mark.parametrize(
    ("line", "parsed"),
    [
        ("task a.js", direct("a.js")),
        ("task a.js now dropped", direct("a.js", mode="now")),
        ("task a.py desi CK 1-3  max", direct("a.py", (), "desi", "CK", "1-3 max")),
        ("task a.js conc CK -- -v", direct("a.js", ("-v",), "conc", "CK")),
        ("task -l -m 1.5m a.sh", direct("a.sh", timeout_ms=90_000)),
        ("task a.js one -- dropped", direct("a.js", ("one",))),
        ("task '我的 脚本.js' \"a|b\" c\\ d", direct("我的 脚本.js", ("a|b", "c d"))),
        ("task node a.js now", direct("node", ("a.js", "now"))),
    ],
)
def test_typed_lines(line, parsed):
    assert parse_task_line(line) == parsed
    assert parse_task_line(format_task_line(parsed)) == parsed


@pytest.mark.parametrize(
    "rest",
    ["| cat", "> x", "&& b", "; b", "$X", '"$X"', "`b`", "*.js", "~/x", "# c", "{a,b}", "\nb"],
)
def test_shell_lines_stay_whole(rest):
    assert parse_task_line(f"task a.js {rest}") == Invocation("shell", f"task a.js {rest}")


@pytest.mark.parametrize(
    "line", ["task", "task 'a.js", "task -x a.js", "task -m soon a.js", "task a.js desi"]
)
def test_lines_that_cannot_run(line):
    with pytest.raises(TaskLineError):
        parse_task_line(line)


@given(st.text("ab字 \t'\"\\#~=:!}]%,", max_size=8))
def test_typed_words_are_those_that_bash_would_pass(words):
    try:
        parsed = parse_task_line(f"task echo {words}")
    except TaskLineError:
        parsed = None
    assume(parsed and parsed.kind == "direct")
    shell = subprocess.run(["bash", "-c", rf"printf '%s\0' x {words}"], capture_output=True)
    assert list(parsed.args) == shell.stdout.decode().split("\0")[1:-1]


@given(st.text(), st.lists(st.text()), st.none() | st.text())
def test_a_specs_json_is_canonical(command, args, log_name):
    spec = TaskSpec(direct(command, tuple(args)), "skip", log_name=log_name)
    assert spec.to_json() == canonical_json(json.loads(spec.to_json()))
    assert TaskSpec.from_json(spec.to_json()) == spec
