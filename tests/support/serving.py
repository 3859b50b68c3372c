"""Watching a `serve`."""

import json
import time

EVERY_SECOND = ("--schedule", "* * * * * *")


def stop(process):
    process.terminate()
    process.communicate()
    assert process.returncode == 0


def runs(cli, task=None):
    return cli.records("runs", "list", *(("--task", task) if task else ()))[::-1]


def until(cli, condition, task=None):
    """Waits until the states of the runs, oldest first, meet the condition."""
    started = time.monotonic()
    while True:
        found = runs(cli, task)
        if condition([run["state"] for run in found]):
            return found
        waited = time.monotonic() - started
        assert waited < 40, found
        time.sleep(0.1 if waited < 5 else 0.5)  # each look is a whole command


def add(cli, name, command, *options):
    cli.ok("task", "add", name, "--command", command, *options)


def wait_for(find, seconds=40):
    """What it first returns that is true."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def status(cli):
    result = cli.run("status", "--json")
    found = json.loads(result.stdout)
    assert result.exit_code == (1 if found["problems"] else 0)
    return found


def problems(cli):
    return [each["problem"] for each in status(cli)["problems"]]
