"""What each library's row says, and what Install does."""

import os
import signal

import pytest

from tests.scripts.installers import Installers
from tests.support.console_client import P
from tests.support.serving import wait_for

LIST = f"{P}/libraries"


@pytest.fixture
def installers(cli, data, monkeypatch):
    made = Installers(cli)
    monkeypatch.setenv("PATH", cli.env["PATH"])
    yield made
    made.hold.unlink(missing_ok=True)


def states(cli):
    return {each["name"]: each["state"] for each in cli.records("deps", "list")}


def test_each_row_has_its_state_and_a_failure_its_cause(cli, installers):
    assert "listed for python" in cli.ok("deps", "add", "node", "pip", "install", "requests,absent")
    cli.ok("deps", "add", "system", "gcc")
    assert states(cli) == {"absent": "waiting", "requests": "waiting", "gcc": "manual"}
    cli.ok("deps", "add", "node", "typescript")
    assert cli.run("deps", "install").exit_code == 1
    assert states(cli) == {
        "typescript": "installed",
        "absent": "failed",
        "requests": "installed",
        "gcc": "manual",
    }
    said = cli.ok("deps", "list")
    assert "failed: absent. The registry has no such package." in said
    assert "    ERROR: No matching distribution" in said

    installers.called()
    cli.run("deps", "install", "--lacking")
    assert installers.called() == {"python3"}
    cli.ok("deps", "add", "node", "typescript@7")
    assert states(cli)["typescript@7"] == "waiting"


@pytest.mark.only("sqlite")
def test_a_killed_installation_does_not_seem_to_go_on(cli, installers):
    installers.hold.touch()
    cli.ok("deps", "add", "node", "slow")
    with cli.spawn("deps", "install", start_new_session=True) as process:
        try:
            wait_for(installers.called)
            assert states(cli) == {"slow": "installing"}
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    found = cli.result("deps", "list")
    assert (found["state"], found["error"]) == ("failed", "installation_was_cut_off")


def test_a_second_install_follows_the_first_and_leaves_the_other_language(cli, installers, visitor):
    owner = visitor()

    def install(query=""):
        owner.get(LIST)  # a new form, or it would be taken for a double click
        return owner.press(f"{LIST}/install{query}", back=LIST).text

    installers.hold.touch()
    owner.save(LIST, names="slow")
    assert "listed as such" in owner.save(LIST, names="pip install absent").text
    assert "has begun" in install()
    wait_for(installers.called)
    page = install("?kind=node&name=later")
    assert "This one follows it" in page
    assert ("slow Installing" in page, "later Queued" in page) == (True, True)
    installers.hold.unlink()
    wait_for(lambda: "data-live" not in owner.get(LIST).html)
    assert states(cli) == {"later": "installed", "slow": "installed", "absent": "failed"}
    assert "Nothing has changed for python" in owner.get(LIST).text

    assert "No matching distribution" in owner.get(LIST).text
    assert "软件源中没有这个包" in owner.get(f"{LIST}?lang=zh").text
    owner.get(f"{LIST}?lang=en")
    installers.called()
    assert "installed already" in install("?kind=node&name=later")
    assert installers.called() == set()
