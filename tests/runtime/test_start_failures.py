"""An error that nobody foresaw ends the one start that met it, and is named without its text."""

import pytest

from tests.support.data_folder import adopt_all, run
from tests.support.serving import add, runs, stop, until

pytestmark = pytest.mark.only("sqlite")

SAID = "an unexpected error stopped the start: AttributeError at sitecustomize.py:"
FAULT = """
import cronledger.{module} as module
sound = module.{name}
def broken(*arguments, **options):
    if "CANARY" in repr(arguments) or {always}:
        raise AttributeError("CANARY")
    return sound(*arguments, **options)
module.{name} = broken
"""


def break_function(cli, module, name, *, always=False):
    cli.change_python(FAULT.format(module=module, name=name, always=always))


@pytest.mark.parametrize(
    ("module", "name"),
    [("model.specs", "TaskSpec.from_json"), ("runtime.linux", "create_memory_file")],
)
def test_task_run_records_the_failure(cli, module, name):
    add(cli, "bad", "true")
    break_function(cli, module, name, always=True)
    status, (line,) = run(cli)
    assert (status, SAID in line, "CANARY" in line) == (1, True, False)
    assert [(each["state"], each["reason"]) for each in runs(cli)] == [("failed", "start_failed")]


def test_serve_goes_on_after_a_run_an_extra_sh_and_a_pull(cli, serve, repository):
    files = {"config/config.sh": "EnableExtraShell=true", "config/extra.sh": "echo CANARY"}
    adopt_all(cli, files)
    add(cli, "bad", "echo CANARY", "--schedule", "@boot")
    add(cli, "good", "true", "--schedule", "@boot")
    cli.ok("subscription", "add", repository.url, "--schedule", "every 1 seconds")
    break_function(cli, "runtime.launch.process", "launch_of")
    break_function(cli, "cli.runtime.child_job", "create_memory_file", always=True)
    node = serve()
    failures = (line for line in node.stderr if f"did not start: {SAID}" in line)
    assert [next(failures).split()[0], next(failures).split()[0]] == ["extra.sh", "pull"]
    (failed,) = until(cli, lambda states: states == ["failed"], "bad")
    assert SAID in cli.ok("runs", "log", failed["id"])
    until(cli, lambda states: states == ["succeeded"], "good")
    stop(node)
