"""Whom the Project's time limit spares."""

import pytest

from cronledger.runtime.launch.line_limits import limit_of_line
from tests.support.data_folder import adopt_all, run
from tests.support.serving import add, stop
from tests.support.sql.batches import execution
from tests.support.sql.changes import FIRST, SECOND, Change, add_task
from tests.support.sql.pulls import pull

FILES = {"config/config.sh": 'CommandTimeoutTime="0.2s"', "scripts/a.sh": "sleep 0.6"}


def test_a_task_that_was_added_or_pulled_is_not_as_adopted(db, sealed):
    with Change(db, "task.edit") as change:
        hooked = execution(kind="shell", command="task job.js", after_hook="true")
        change.put_task(spec_json=hooked["spec_json"])
    add_task(db, "added")
    pull(db, "a", subscription_id=1)
    found = db.run(
        "select task_id, is_as_adopted from tasks join task_origins using (task_key, revision)"
    )
    assert (len(found), {task for task, is_spared in found if is_spared}) == (4, {FIRST, SECOND})


@pytest.mark.only("sqlite")
@pytest.mark.long
def test_only_a_sh_that_is_as_it_was_adopted_is_spared(cli):
    adopt_all(cli, FILES | {"scripts/long.sh": "sleep 30"}, ["a.sh", "a.sh"])
    add(cli, "typed", "long.sh")
    cli.ok("task", "edit", 1, "--name", "renamed", "--after", "true")
    cli.ok("task", "edit", 2, "--command", "long.sh")
    assert [run(cli, task)[0] for task in (1, 2, "typed")] == [0, 124, 124]


@pytest.mark.only("sqlite")
@pytest.mark.long
def test_extra_sh_and_the_rest_of_a_typed_line_have_a_limit(cli, data, serve):
    cli.ok("setting", "set", "time-limit", "0.2s")
    cli.ok("hook", "set", "extra.sh", input="sleep 600")
    add(cli, "line", "task true; ql extra")
    by_hand, node = cli.spawn("task", "run", "line"), serve()
    assert "timed_out" in next(line for line in node.stderr if "extra.sh" in line)
    stop(node)
    assert by_hand.wait() == 124


def test_a_line_has_the_limits_of_its_tasks_and_one_more():
    hours = {
        "task a.js | cat": 2,
        "for n in 1 2; do echo $n; done; task a.js": 2,
        "ls | xargs echo; task a.js": 2,
        "cd x && task a.js; task b.js": 3,
        "task -m 5h a.js;task -l -m '2h' b.js": 8,
        "task -m $LIMIT a.js; task -m 0 b.js; mytask -m 9h": 3,
    }
    assert {line: limit_of_line(line, 3_600_000) / 3_600_000 for line in hours} == hours


@pytest.mark.parametrize(
    "line",
    [
        "for n in 1 2 3; do task a.js desi WHO $n; done",
        "until false\ndo\n  sleep 1\n  task a.js\ndone",
        "one() { task a.js $1; }; one 1; one 2",
        "ls *.js | xargs -n 1 task -m 1h",
        "find . -name '*.js' -exec task {} ';'",
    ],
)
def test_a_line_that_repeats_a_task_is_not_cut_short(line):
    assert limit_of_line(line, 3_600_000) is None
