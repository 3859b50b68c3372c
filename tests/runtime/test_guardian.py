"""The guardian kills what it was told to, and nothing else."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from cronledger.runtime.launch.guardian import Guardian
from tests.support.serving import add, wait_for


@pytest.fixture
def sleepers():
    processes = [subprocess.Popen(["sleep", "60"], start_new_session=True) for _ in range(2)]
    yield processes
    for process in processes:
        process.kill()
        process.wait()


def test_a_line_that_its_deadline_cuts_in_two_is_not_taken_for_the_nodes_death(sleepers):
    exclusive, shared = sleepers
    guardian = Guardian()
    guardian.tell([exclusive.pid, shared.pid], [exclusive.pid], 1)
    assert exclusive.wait(10) == -signal.SIGKILL

    os.write(guardian._line, f"|-{shared.pid}\n".encode())  # the end of such a line
    with pytest.raises(subprocess.TimeoutExpired):
        shared.wait(1)

    guardian.close()
    assert shared.wait(10) == -signal.SIGKILL


def test_it_finds_a_run_whose_group_it_was_never_told():
    guardian, marks = Guardian(), [f"node:{os.getpid()}/{run_id}" for run_id in (1, 12)]
    for mark in marks:
        guardian.expect(f"TASK_RUN={mark}")
    live, left_behind = (
        subprocess.Popen(["sleep", "60"], env={"TASK_RUN": mark}, start_new_session=True)
        for mark in marks
    )
    guardian.forget(f"TASK_RUN={marks[1]}")
    guardian.close()
    assert live.wait(10) == -signal.SIGKILL
    wait_for(lambda: not guardian.is_alive)
    assert left_behind.poll() is None
    left_behind.kill()
    left_behind.wait()


@pytest.mark.only("sqlite")
def test_a_node_that_dies_as_it_starts_a_run_leaves_nothing(cli, serve):
    pid_file = cli.folder / "pid"
    cli.change_python(
        "import os, pathlib, cronledger.runtime.node.supervisor as it\n"
        "def die(_, watched):\n"
        f"    pathlib.Path({str(pid_file)!r}).write_text(str(watched.job.group))\n"
        "    os.kill(os.getpid(), 9)\n"
        "it.Supervisor.add = die"
    )
    add(cli, "long", "sleep 100")
    node = serve()
    cli.ok("task", "start", "long")
    assert node.wait(40) == -signal.SIGKILL

    def has_ended():
        try:
            return not Path("/proc", pid_file.read_text(), "cmdline").read_bytes()
        except OSError:
            return True

    wait_for(has_ended)
