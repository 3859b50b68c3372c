"""The guardian kills what it was told to, and nothing else."""

import os
import signal
import subprocess

import pytest

from cronledger.runtime.launch.guardian import Guardian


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
