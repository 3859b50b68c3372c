"""Linux's calls, also on a Python that was built without them, as conda-forge's is."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from cronledger.runtime.linux import create_memory_file, send_signal
from tests.support.data_folder import printed
from tests.support.serving import add


@pytest.fixture(autouse=True)
def python_without_the_calls(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.delattr(signal, "pidfd_send_signal", raising=False)


def test_a_memory_file_is_on_no_disk_and_reaches_no_child_unasked():
    with open(create_memory_file("key"), "wb", buffering=0) as file:
        file.write(b"text")
        path = Path(f"/proc/self/fd/{file.fileno()}")
        assert (os.readlink(path), path.read_text()) == ("/memfd:key (deleted)", "text")
        assert not os.get_inheritable(file.fileno())


def test_a_signal_reaches_its_process_and_none_after_it():
    with subprocess.Popen(["sleep", "30"]) as process:
        folder = os.open(f"/proc/{process.pid}", os.O_DIRECTORY)
        send_signal(folder, signal.SIGKILL)
    assert process.returncode == -signal.SIGKILL
    with pytest.raises(ProcessLookupError):
        send_signal(folder, 0)
    os.close(folder)


@pytest.mark.only("sqlite")
def test_a_task_runs(cli):
    cli.change_python("import os; vars(os).pop('memfd_create', None)")
    add(cli, "one", "echo $((1 + 1))")
    assert printed(cli) == ["2"]
