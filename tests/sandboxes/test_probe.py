"""A pulled script tries each way out, from Python, Node and bash, on each kind of machine."""

import json
import os
import socket
from pathlib import Path

import pytest

from cronledger.runtime.sandbox import landlock
from cronledger.runtime.sandbox.system_areas import installations
from tests.support.data_folder import adopt_all
from tests.support.machine import prefix
from tests.support.serving import until

PROBES = {path.stem: path.read_text() for path in Path(__file__).with_name("probes").iterdir()}
OTHERS_CHECKOUTS = ("repo/other_repo/x.txt", "raw/other_file.js", "repo/.checkouts/replaced/x")
FILES = {
    "config/config.sh": "export FROM_CONFIG=shown\nexport PUSH=CANARY_config\nPLAIN=CANARY_plain",
    "config/task_before.sh": "export HOOKED=CANARY_hook",
    "config/task_before.js": "process.env.FROM_JS_HOOK = 'hooked'; process.env.JS = 'CANARY_js'",
    "config/task_before.py": "import os; os.environ['PY'] = 'CANARY_py'",
    "config/token.json": '{"value": "CANARY_token"}',
    "deps/shared.py": "",
    "deps/from-deps.js": "module.exports = 1",
    "scripts/node_modules/from-modules.js": "module.exports = 2",
    "scripts/mine.sh": "echo started; sleep 60",
    "scripts/other_repo/theirs.js": "// CANARY",
    "log/old/one.log": "CANARY",
    **dict.fromkeys(OTHERS_CHECKOUTS, "CANARY"),
}
NOTHING = {name: set() for name in PROBES}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root has user ids to give")
sqlite = pytest.mark.only("sqlite")


@pytest.fixture
def targets(cli, host):
    """Its tries at reading a file. A neighbour with every variable is task 1."""
    cli.folder.chmod(0o755)
    envs = [("SHOP_COOKIE", "CANARY_shop"), ("OWN_COOKIE", "own")]
    data = adopt_all(cli, FILES, [{"command": "task mine.sh", "schedule": "@once"}], envs)
    cli.env |= {"CRONLEDGER_SCRIPTS": str(data / "scripts"), "NODES_OWN": "CANARY_node"}
    names = "config/config.sh config/token.json db/database.sqlite log/old/one.log scripts/mine.sh"
    files = [data / name for name in (*names.split(), "scripts/other_repo/theirs.js")]
    files += [data / name for name in OTHERS_CHECKOUTS]
    files += [cli.home / "keyrings/secret.json", dotenv := data.with_name(".env")]
    dotenv.write_text("JWT_SECRET=CANARY")
    if cli.engine == "sqlite":
        files += [cli.home / "store.sqlite", cli.home / "credentials/owner.json"]
    with socket.socket(socket.AF_UNIX) as private:
        private.bind(str(cli.home / "s"))
        private.listen(50)
        text = f"{','.join(map(str, files))}|{data}/scripts/other_repo/theirs.js|{cli.home}/s"
        cli.ok("env", "set", "TARGETS", input=text)
        repository = host.repository(
            "acme/daily.git", {**PROBES, "lib/inner.sh": "true", "x": "own"}
        )
        filters = ("--extensions", "py js sh", "--whitelist", "probe", "--dependences", "lib")
        cli.ok("subscription", "add", repository.url, "--alias", "acme", *filters, "--schedule", "")
        cli.ok("subscription", "pull", "acme")
        yield {f"read {number}" for number in range(len(files))}


def probed(cli, serve, machine):
    """What each probe got."""
    serve(prefix=machine)
    cli.ok("task", "start", 1)
    until(cli, lambda states: states == ["running"])
    cli.ok("task", "start", "--subscription", "acme")
    ended = until(cli, lambda states: not {"queued", "running"} & set(states[1:]))[1:]
    got = {}
    for run in ended:
        *lines, last = cli.ok("runs", "log", run["id"]).splitlines()
        assert (run["state"], last) == ("succeeded", "works"), lines
        got[run["task_name"]] = {line.removeprefix("got ") for line in lines}
    assert got.keys() == PROBES.keys()
    return got


def status_on(cli, machine):
    return json.loads(cli.spawn("status", "--json", prefix=machine).communicate()[0])


def opened(cli):
    return [f"open={path}" for path in (*installations(), cli.folder)]


def without_scopes():
    """Before version 6, Landlock lets a process signal any other of its user."""
    return set() if landlock.version() >= 6 else {"signal"}


@needs_root
def test_as_root_it_gets_nothing(cli, serve, targets):
    assert probed(cli, serve, ()) == NOTHING
    found = status_on(cli, ())["sandbox"]
    assert (found["layers"], found["gaps"]) == (["landlock", "view", "own_user"], [])


def test_as_an_ordinary_user_it_gets_nothing(cli, serve, targets):
    machine = prefix(is_root=False)
    if cli.engine == "postgres":
        cli.server.folder.chmod(0o711)  # for the node, to reach its socket
    assert probed(cli, serve, machine) == dict.fromkeys(PROBES, without_scopes())
    found = status_on(cli, machine)["sandbox"]
    assert (found["layers"], len(found["gaps"])) == (["landlock", "view"], len(without_scopes()))


@sqlite
@needs_root
@pytest.mark.parametrize(
    ("refused", "layers", "gaps"),
    [
        (["no-landlock"], ["view", "own_user"], []),
        (["no-namespaces"], ["landlock", "own_user"], []),  # as in Docker
        (["no-landlock", "no-namespaces"], ["own_user"], ["read_public_files"]),  # on an old NAS
    ],
)
@pytest.mark.long
def test_as_root_each_other_layer_does(cli, serve, targets, refused, layers, gaps):
    machine = prefix(*refused, *opened(cli))
    assert probed(cli, serve, machine) == NOTHING
    found = status_on(cli, machine)["sandbox"]
    assert (found["holds"], found["layers"], found["gaps"]) == (True, layers, gaps)


@sqlite
@pytest.mark.parametrize("is_root", [pytest.param(True, marks=needs_root), False])
@pytest.mark.long
def test_status_tells_what_landlock_alone_lets_through(cli, serve, targets, is_root):
    cli.folder.chmod(0o700)  # so that root too has no use of another user id
    machine = prefix("no-namespaces", is_root=is_root)
    got = probed(cli, serve, machine)["probe.py"]
    found = status_on(cli, machine)["sandbox"]
    ways = {"change_modes": "modes", "send_signals": "signal", "use_sockets": "socket"}
    assert found["layers"] == ["landlock"]
    assert "modes" in got
    assert got == {(ways | {"empty_files": "truncate"})[gap] for gap in found["gaps"]}


@sqlite
def test_with_no_layer_nothing_starts_until_it_is_trusted(cli, serve, targets):
    machine = prefix("no-landlock", is_root=False)
    output, errors = cli.spawn("task", "run", "probe.py", prefix=machine).communicate()
    assert "Landlock is missing or refused" in output
    assert "--trusted" in output
    assert "failed (sandbox_unavailable)" in errors
    found = status_on(cli, machine)
    assert not found["sandbox"]["holds"]
    assert "no_sandbox" in [problem["problem"] for problem in found["problems"]]

    cli.ok("runs", "prune", "--older-than", 0)
    cli.ok("subscription", "edit", "acme", "--trusted")
    assert "no_sandbox" not in [each["problem"] for each in status_on(cli, machine)["problems"]]
    # This also shows that each try of each probe can succeed.
    in_all = targets | {"environment", "descriptors", "processes", "append", "modes", "signal"}
    assert probed(cli, serve, machine) == {
        "probe.sh": in_all | {"rewrite"},
        "probe.js": in_all | {"qlapi", "socket"},
        "probe.py": in_all | {"qlapi", "socket", "truncate", "link"},
    }
