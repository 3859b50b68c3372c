"""The small process through which a node starts what is sandboxed."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from cronledger.runtime.sandbox.areas import Access, Area, Reach
from cronledger.runtime.sandbox.fence import Fence
from cronledger.runtime.sandbox.layers import available_layers
from cronledger.runtime.sandbox.spawner import spawn
from cronledger.runtime.sandbox.system_areas import system_reach
from tests.support.serving import add, stop, until, wait_for


@pytest.fixture
def start(tmp_path):
    """Starts a program in a fence, and returns it with the file that has its output."""
    own = Area(str(tmp_path), Access.WRITE)
    layers = available_layers()._replace(own_user=False)
    fence = Fence(layers, system_reach(frozenset()) | Reach((own,)), own, own.path, None)

    def start(*words, folder=tmp_path, **options):
        with (tmp_path / "output").open("wb") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            options = {"env": {b"PATH": os.defpath.encode()}, "cwd": folder, **streams, **options}
            return spawn(fence, [word.encode() for word in words], **options), tmp_path / "output"

    return start


def status_of(process):
    return wait_for(lambda: process.poll() is not None and [process.poll()])[0]


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize(
    ("line", "status"), [("exit 0", 0), ("exit 3", 3), ("kill $$; sleep 9", -15), ("yes | true", 0)]
)
def test_it_reports_an_ending_as_popen_does(start, line, status):
    process, output = start("sh", "-c", line)
    assert (status_of(process), output.read_text()) == (status, "")
    wait_for(lambda: not os.path.exists(f"/proc/{process.pid}"))


def test_a_program_gets_its_own_descriptors_and_no_other_runs(start):
    other, _ = start("sleep", "30")
    with open(os.devnull) as given:
        process, output = start("sh", "-c", "ls /proc/$$/fd; true", pass_fds=[given.fileno()])
        assert status_of(process) == 0
        assert set(map(int, output.read_text().split())) == {0, 1, 2, given.fileno()}
    assert os.getsid(other.pid) == other.pid
    os.kill(other.pid, signal.SIGKILL)
    assert status_of(other) == -signal.SIGKILL


def test_what_cannot_start_says_why_and_leaves_nothing_open(start, tmp_path):
    process, output = start("true", folder=tmp_path / "gone")
    assert (status_of(process), "could not be set up" in output.read_text()) == (126, True)
    before = set(os.listdir("/proc/self/fd"))
    with pytest.raises(FileNotFoundError):
        start("no-such-program")
    with pytest.raises(OSError, match="Argument list too long"):
        start("/bin/true", env={b"LONG": b"x" * 200_000})
    assert set(os.listdir("/proc/self/fd")) <= before


@pytest.mark.only("sqlite")
def test_a_node_outlives_its_spawner_and_takes_the_next_one_with_it(cli, scripts, serve):
    (scripts / "a.sh").write_text("echo $$; sleep 60")
    add(cli, "a", "task a.sh", "--sandbox")

    def started(states):
        cli.ok("task", "start", "a")
        run = until(cli, lambda found: found == states)[-1]
        return int(wait_for(lambda: cli.run("runs", "log", run["id"]).stdout.strip()))

    node = serve()
    first = started(["running"])
    os.kill(parent_of(first), signal.SIGKILL)
    until(cli, lambda states: states == ["failed"])
    assert not is_alive(first)

    second = started(["failed", "running"])
    os.kill(spawner := parent_of(second), signal.SIGTERM)  # as when a whole service is stopped
    stop(node)
    assert until(cli, lambda states: states == ["failed", "cancelled"])[1]["exit_code"] == 143
    wait_for(lambda: not is_alive(spawner))
