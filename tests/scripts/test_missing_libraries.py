"""Naming the library that a run lacks, and the usual ones that `serve` installs."""

import os
import subprocess
import sys
import venv
from collections import defaultdict

import pytest

from cronledger.cli.common.global_options import GlobalOptions
from cronledger.cli.runtime.first_start import setup_of
from cronledger.model.libraries import last_missing_module
from cronledger.runtime.launch.environment import search_paths
from cronledger.runtime.launch.libraries import python_of_libraries
from cronledger.upkeep.first_start import FirstStart
from tests.support.console_client import P
from tests.support.serving import add, problems, until, wait_for

sqlite = pytest.mark.only("sqlite")
# Stands for both installers. It notes what it is given, and does as its mirror's name says.
INSTALLER = """#!/bin/sh
case "$*" in *install*) ;; *) exit 0;; esac
echo "$npm_config_registry $PIP_INDEX_URL $https_proxy $*" >> "$0.calls"
case "$npm_config_registry" in
*slow*) exec sleep 600;;
*good*) for name; do case $name in tea) mkdir -p node_modules/tea;; esac; done;;
*) echo "npm error code ENOTFOUND"; exit 1;;
esac
"""


@pytest.mark.parametrize(
    ("output", "package"),
    [
        ("Error: Cannot find module 'crypto-js'\nRequire stack:", "crypto-js"),
        ("Error: Cannot find module 'lodash/fp'", "lodash"),
        ("Cannot find package '@a/b' imported from /x.mjs", "@a/b"),
        (r"{ message: 'Cannot find module \'big.js\'' }", "big.js"),
        ("ModuleNotFoundError: No module named 'Crypto'", "pycryptodome"),
        ("No module named 'google.protobuf'", "protobuf"),
        ("No module named 'ujson'\nNo module named 'Fake_UserAgent'", "fake-useragent"),
        *(
            (f"Cannot find module '{name}'", None)
            for name in ("./env", "/a/b.js", "node:a", "utils/a", "a.json", "-g", "a@1", "a; id")
        ),
        *(
            (f"No module named '{name}'", None)
            for name in ("notify", "jdCookie", "requests.absent", "_sqlite3", "tkinter", "urllib2")
        ),
        ("No module named 'a.b'; 'a' is not a package", None),
    ],
)
def test_the_package_that_an_error_means(output, package):
    missing = last_missing_module(output)
    assert (missing and missing.package) == package


def test_a_venvs_python_gets_its_own_packages(tmp_path, monkeypatch):
    venv.create(tmp_path / "venv", symlinks=True)
    (own,) = tmp_path.glob("venv/lib/*/site-packages")
    (ours := tmp_path / "python").mkdir()
    for path, word in ((own / "both.py", "own"), (ours / "both.py", "ours"), (ours / "tea.py", "")):
        path.write_text(f"print({word!r})")
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable))
    paths = search_paths(defaultdict(str), tmp_path, {})
    paths["TASK_PYTHON_OF_LIBRARIES"] = python_of_libraries()

    def output(python, **changes):
        words, env = [python, "-c", "import both, tea"], paths | changes
        done = subprocess.run(words, env=env, capture_output=True, text=True, check=False)
        return done.stdout + done.stderr

    assert output(sys.executable) == "ours\n\n"
    said = output(tmp_path / "venv/bin/python")
    assert (said.split()[0], "has its own packages" in said) == ("own", True)
    assert last_missing_module(said) is None  # installing it for the Project would not help
    assert "named 'both'" in output(sys.executable, TASK_PYTHON_OF_LIBRARIES=f"3.0 {sys.prefix}")


@pytest.fixture
def calls(cli):
    """What npm has been asked to install, one line for each time."""
    (folder := cli.folder / "bin").mkdir()
    for name in ("npm", "python3"):
        (folder / name).write_text(INSTALLER)
        (folder / name).chmod(0o755)
        (folder / f"{name}.calls").touch()
    cli.env["PATH"] = f"{folder}:{os.environ['PATH']}"
    return lambda name="npm": (folder / f"{name}.calls").read_text().splitlines()


@pytest.fixture
def node(cli):
    """The options of a `serve` that has no role but its own."""
    if cli.engine == "sqlite":
        yield ()
        return
    cli.sql(f"create role {(login := f'node_{cli.database}')} login in role ql3_runtime")
    yield cli.as_user(login)
    cli.sql(f"drop role {login}")


def test_serve_installs_the_usual_libraries_through_the_newest_mirror(cli, calls, node, serve):
    cli.env |= {"CRONLEDGER_NO_LIBRARIES": None, "CRONLEDGER_PROJECT": "lab"}
    cli.ok("project", "create", "lab")
    cli.ok("deps", "add", "node", "stranger")
    serve(*node)
    wait_for(lambda: cli.sql("select 1 from library_orders where error is not null"))
    assert "libraries_failing" in problems(cli)
    assert "a mirror or a proxy may mend" in cli.run("status").output
    cli.ok("setting", "set", "node-mirror", "slow.invalid")
    wait_for(lambda: "slow.invalid" in calls()[-1])
    cli.ok("setting", "set", "node-mirror", "me:hunter2@good.invalid")
    wait_for(lambda: not cli.sql("select 1 from library_orders"))
    assert ("got@11" in calls()[-1], "stranger" in calls()[-1]) == (True, False)
    assert "pycryptodome" in calls("python3")[-1]


@sqlite
def test_serve_says_how_an_installation_that_gave_way_has_ended(cli, calls, serve):
    cli.env |= {"CRONLEDGER_NO_LIBRARIES": None, "CRONLEDGER_PROJECT": "lab"}
    cli.ok("project", "create", "lab")
    cli.ok("setting", "set", "node-mirror", "slow.invalid")
    said = (line for line in serve().stderr if line.startswith("libraries:"))
    assert "Installing" in next(said)
    cli.ok("setting", "set", "node-mirror", "slower.invalid")
    assert "start again" in next(said)
    assert "Installing" in next(said)
    wait_for(lambda: "slower.invalid" in str(calls()))
    cli.env["PATH"] = str(cli.folder / "no-installers")  # so this one is not slow
    cli.run("deps", "install")
    assert "left to `deps install`" in next(said)


@pytest.mark.only("postgres")  # where the console and the node each have a role of their own
def test_the_console_installs_a_missing_library_with_one_tap(
    cli, data, calls, visitor, serve, webhook, monkeypatch
):
    monkeypatch.setenv("PATH", cli.env["PATH"])
    cli.ok("setting", "set", "node-mirror", "good.invalid")
    cli.ok("setting", "set", "python-mirror", "me:hunter2@pypi.invalid")
    cli.ok("setting", "set", "library-proxy", "proxy.invalid:8080")
    cli.ok("env", "set", "COOKIE", input="pin=SecretWord")
    (data / "scripts" / "mine.js").touch()
    # The first is a library. The others are a script's own file, a secret, and no plain name.
    for name in ("tea", "mine", "secretword", "tel13800138000"):
        add(cli, name, f"""echo "Cannot find module '{name}'" a.js; exit 1""", "--id", name)
        cli.ok("task", "start", name)
    cli.ok("notify", "add", "hook", input=webhook.address())
    serve()
    runs = until(cli, lambda states: states == ["failed"] * 4)
    assert [run["missing_library"] for run in runs] == ["tea", None, None, None]
    wait_for(lambda: "cronledger deps add node tea" in str(webhook.messages()))
    assert "cronledger deps add node tea " in cli.run("status").output
    assert (calls(), cli.records("deps", "list")) == ([], [])

    owner, operator, path = visitor(), visitor("operator"), f"{P}/runs/{runs[0]['id']}"
    button = owner.get(path).button("libraries/install")
    assert button in owner.get(f"{P}/").buttons
    assert "An admin can install it" in operator.get(path).text
    assert operator.post(button).status == 403
    assert button not in owner.press(button, back=path).buttons
    wait_for(lambda: "has been installed since" in owner.get(path).text)
    wait_for(lambda: "installed: 5; failed: 0." in owner.get(f"{P}/libraries").text)
    given = "https://good.invalid/ https://me:hunter2@pypi.invalid/ http://proxy.invalid:8080 "
    assert [line.startswith(given) for line in calls() + calls("python3")] == [True, True]


@sqlite
def test_task_run_asks_before_it_installs(cli, data, calls):
    (data / "scripts" / "a.js").write_text("require('tea')")
    add(cli, "job", "a.js", "--id", "job")
    cli.ok("setting", "set", "node-mirror", "good.invalid")
    for answer, is_installed in (("\n", False), ("y\n", True)):
        with cli.at_a_terminal("task", "run", "job") as talk:
            assert "It lacks the Node library tea." in talk.until("install it now?")
            talk.type(answer)
        assert bool(calls()) == bool(cli.records("deps", "list")) == is_installed
    assert "installed since" in cli.run("runs", "log", 1).stderr


@pytest.mark.parametrize("step", ["access.users.Keyring", "scripts.libraries.usual.give_notice"])
def test_a_setup_by_serve_orders_them_once_even_if_it_is_cut_off(fresh, monkeypatch, step):
    def die(*_):
        raise SystemExit

    def start():
        options = GlobalOptions(str(fresh.home), fresh.env.get("CRONLEDGER_DB"))
        FirstStart(setup_of(options)).prepare(has_addresses=True)

    monkeypatch.delenv("CRONLEDGER_NO_LIBRARIES")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(f"cronledger.{step}", die)
        start()
    start()
    assert "got@11" in fresh.ok("deps", "list")
    assert fresh.sql("select count(*) from audit_events where operation = 'library.install'") == [
        (1,)
    ]


@sqlite
def test_only_an_admin_of_the_first_project_gets_them_for_a_later_one(cli):
    cli.ok("project", "create", "lab")
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "owner", "--project", "lab")
    cli.env["CRONLEDGER_NO_LIBRARIES"] = None
    result = cli.run("init", "--project", "hers", *cli.as_user("ann"))
    assert (result.exit_code, "libraries were not listed" in result.stderr) == (0, True)
    assert cli.sql("select count(*) from library_revisions") == [(0,)]
