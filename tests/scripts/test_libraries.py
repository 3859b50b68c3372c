"""cronledger deps"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from cronledger.cli.common.global_options import GlobalOptions
from cronledger.model.errors.refusal import Refusal
from cronledger.scripts.libraries import folders
from cronledger.scripts.libraries.installers import Npm
from cronledger.scripts.libraries.listing import add_libraries, never_listed
from cronledger.scripts.libraries.logins import without_logins
from cronledger.scripts.libraries.names import Library
from cronledger.store.base import Role
from tests.scripts.packages import Registry, make_wheel
from tests.support.proxy import serving

needs_npm = pytest.mark.skipif(not shutil.which("npm"), reason="there is no npm")


def listed(cli):
    return [(each["kind"], each["name"]) for each in cli.records("deps", "list")]


def test_the_list(cli):
    assert "`node-mirror`" in cli.ok("deps", "add", "node", "uuid", "-g")
    assert cli.result("deps", "add", "python", "rsa pytz", "a>=2")["status"] == "created"
    assert cli.result("deps", "add", "python", "rsa")["status"] == "existing"
    cli.refused("library_invalid", "deps", "add", "python", "b", "c | reboot")
    assert "list: b." in cli.refused("library_unknown", "deps", "remove", "python", "rsa", "b")
    assert cli.result("deps", "remove", "python", "pytz")["removed"] == ["pytz"]
    assert listed(cli) == [("node", "uuid"), ("python", "a>=2"), ("python", "rsa")]
    assert cli.sql("select count(*) from audit_events where operation like 'library.%'") == [(3,)]
    cli.refused("policy_unavailable", "deps", "add", "node", "a", "--project", "absent")


def test_a_package_is_listed_once_and_a_new_version_replaces_the_old(cli):
    cli.ok("deps", "add", "python", "Six", "ruamel.yaml")
    assert cli.result("deps", "add", "python", "six", "Ruamel_YAML")["existing"] == [
        "Six",
        "ruamel.yaml",
    ]
    assert "replaced: Six\n" in cli.ok("deps", "add", "python", "six==1.15.0")
    assert cli.result("deps", "add", "python", "SIX==1.16.0")["replaced"] == ["six==1.15.0"]
    assert listed(cli) == [("python", "SIX==1.16.0"), ("python", "ruamel.yaml")]
    assert cli.result("deps", "remove", "python", "six")["removed"] == ["SIX==1.16.0"]


def test_adoption_does_not_bring_back_what_was_removed(cli):
    cli.ok("deps", "add", "node", "gone", "kept")
    cli.ok("deps", "remove", "node", "gone")
    offered = [Library("node", "gone"), Library("node", "kept"), Library("python", "gone")]
    with GlobalOptions(home=str(cli.home), db=cli.location).actor(Role.MANAGER) as actor:
        assert add_libraries(actor, never_listed(actor, offered)) == [("python", "gone")]
        assert add_libraries(actor, []) == []
    assert listed(cli) == [("node", "kept"), ("python", "gone")]


class Shop:
    """Packages to install, and a scripts folder that any user can reach."""

    def __init__(self, cli, folder, registry):
        self.cli, self.registry = cli, registry
        self.wheels, self.scripts = folder / "wheels", folder / "scripts"
        self.libraries = self.scripts / ".cronledger" / "default"
        self.wheels.mkdir()
        self.scripts.mkdir()
        make_wheel(self.wheels, "requests")
        for name, version in [("typescript", 5), ("typescript", 7), ("ts-node", 10), ("undici", 6)]:
            registry.publish(name, f"{version}.0.0")
        cli.env |= {
            "CRONLEDGER_SCRIPTS": str(self.scripts),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(self.wheels),
            "npm_config_registry": registry.url,
            "npm_config_cache": str(folder / "cache"),
            "npm_config_update_notifier": "false",
        }

    def install(self, *options):
        result = self.cli.run("deps", "install", "--json", *options)
        record = json.loads(result.stdout)
        assert result.exit_code == bool(record["failed"])
        return record

    def output(self, *command):
        """With the variables that a task has. None if it fails."""
        node, python = self.libraries / "node" / "node_modules", self.libraries / "python"
        path = f"{node}/.bin:{python}/bin:{self.cli.env['PATH']}"
        env = {"PATH": path, "NODE_PATH": str(node), "PYTHONPATH": str(python)}
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
        return None if done.returncode else done.stdout.strip()

    def required(self, name):
        return self.output("node", "-e", f"require('{name}')")


@pytest.fixture
def shop(cli):
    with tempfile.TemporaryDirectory() as folder, Registry() as registry:
        Path(folder).chmod(0o755)
        threading.Thread(target=registry.serve_forever).start()
        try:
            yield Shop(cli, Path(folder), registry)
        finally:
            registry.shutdown()


@needs_npm
@pytest.mark.only("sqlite")
@pytest.mark.long
def test_a_failure_costs_neither_the_rest_nor_what_worked_before(cli, shop):
    for name in ("base", "dropped", "later"):
        make_wheel(shop.wheels, name)
        shop.registry.publish(name)
    make_wheel(shop.wheels, "pyold", needs=["base"])
    shop.registry.publish("old", dependencies={"base": "1"})
    shop.registry.publish("fragile", files={"index.js": "console.log('whole')"})
    cli.ok("deps", "add", "python", "pyold", "dropped")
    cli.ok("deps", "add", "node", "old", "dropped", "fragile", "typescript")
    cli.ok("deps", "add", "system", "gcc")
    first = shop.install()
    assert (first["failed"], first["system"]) == ([], ["gcc"])
    assert shop.required("typescript") == "typescript 5.0.0"
    assert shop.required("dropped") == "dropped 1.0.0"
    assert shop.output("python3", "-c", "import space.dropped, space.requests") == ""

    next(shop.wheels.glob("pyold-*")).unlink()
    del shop.registry.pages["/old"]
    shop.registry.publish("fragile", "1.1.0", files={"index.js": "require('./build/a.node')"})
    for kind in ("node", "python"):
        cli.ok("deps", "remove", kind, "dropped")
        cli.ok("deps", "add", kind, "later")
    cli.ok("deps", "add", "node", "typescript@7")
    cli.ok("deps", "add", "python", "absent")
    failed = shop.install()["failed"]
    kept = {each["name"]: each["kept"] for each in failed}
    assert kept == {"fragile": True, "old": True, "absent": False, "pyold": True}
    assert all(each["name"] in " ".join(each["lines"]) for each in failed)
    assert "does not load" in failed[1]["lines"][0]
    assert shop.required("fragile") == "whole"
    for name in ("old", "base", "later"):
        assert shop.required(name) == f"{name} 1.0.0"
    assert shop.output("typescript") == "typescript 7.0.0"
    assert shop.output("pyold") == "pyold"
    assert shop.output("python3", "-c", "import space.later") == ""
    assert shop.output("python3", "-c", "import space.dropped") is None
    assert shop.required("dropped") is None


def test_a_library_from_a_url_or_a_path_is_known_by_what_npm_saved(tmp_path):
    listed_and_saved = {
        "tea": ("tea@1", "^1.0.0"),
        "leaf": ("https://github.com/a/b.git#v1", "github:a/b#v1"),
        "pot": ("/srv/p.tgz", "file:../../p.tgz"),
        "cup": ("https://a.invalid/1/main", "https://a.invalid/1/main"),
        "mug": ("https://a.invalid/2/main", "https://a.invalid/2/main"),
    }
    saved = {package: each[1] for package, each in listed_and_saved.items()}
    (tmp_path / "package.json").write_text(json.dumps({"dependencies": saved}))
    for package, (name, _) in listed_and_saved.items():
        assert Npm(None, {}, {}).package_of(tmp_path, Library("node", name)) == package


@needs_npm
def test_a_registry_out_of_reach_is_told_at_once_and_tried_once(cli, shop):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        for name in ("node-mirror", "python-mirror"):  # they outrank the environment's
            cli.ok("setting", "set", name, url.replace("//", "//me:hunter2@"))
        cli.env |= {"npm_config_fetch_retries": "0", "PIP_NO_INDEX": "0", "PIP_RETRIES": "1"}
        cli.ok("deps", "add", "python", "a", "b")
        result = cli.run("deps", "install")
    said = result.stderr.splitlines()
    assert [line.split()[0] for line in said] == ["Installing", "That"] * 2
    assert "ECONNREFUSED" in said[1]
    assert "Connection refused" in result.stdout
    assert "failed for python: requests a b" in result.stdout
    assert "hunter2" not in result.output


@needs_npm
def test_a_library_is_built_and_must_load(tmp_path):
    """npm 12 builds only what it is told to, and exits with 0 all the same."""
    built = {"main": "built.js", "scripts": {"install": "touch built.js"}}
    packages = {
        "built": built | {"files": {}},
        "unbuilt": built | {"files": {}, "scripts": {"install": "true"}},
        "binding": {"files": {"index.js": "require('./build/Release/a.node')"}},
        "esm": {"type": "module", "files": {"index.js": "await 1"}},
        "bad-esm": {"type": "module", "files": {"index.js": "import 'absent'"}},
        "types": {"files": {"index.d.ts": ""}},
        "browser": {"files": {"index.js": "window.a = 1"}},
        "program": {"bin": "index.js", "files": {"index.js": "throw 'it was run'"}},
    }
    with serving(Registry()) as registry:
        for name, manifest in packages.items():
            registry.publish(name, **manifest)
        (folder := tmp_path / "node").mkdir()
        npm = Npm(None, {"npm_config_cache": str(tmp_path)}, {"npm_config_registry": registry.url})
        npm.install(folder, list(packages))
    broken = [name for name in packages if npm.load_fault(folder, name)]
    assert broken == ["unbuilt", "binding", "bad-esm"]


def test_no_login_stays_in_what_an_installer_says():
    environment = {
        b"PIP_INDEX_URL": b"https://me:hunter%402@m.invalid/simple/",
        b"npm_config_//m.invalid/:_auth": b"aHVudGVyMw==",
    }
    said = "hunter@2 hunter%402 aHVudGVyMw== http://a:hunter4@h/@scope/b?token=hunter5 end"
    assert without_logins(said, environment) == "*** *** *** http://h/@scope/b?*** end"


def test_missing_installers_are_named(cli, shop):
    cli.env["PATH"] = str(shop.wheels)
    cli.ok("deps", "add", "system", "gcc")
    result = cli.run("deps", "install")
    assert result.exit_code == 1
    for words in ("`npm` is missing", "`python3 -m pip` is missing", "yourself: gcc"):
        assert words in result.stdout
    assert cli.sql("select count(*) from audit_events where operation = 'library.install'") == [
        (1,)
    ]


@needs_npm
@pytest.mark.only("sqlite")
@pytest.mark.long
def test_a_killed_install_leaves_the_old_set(cli, shop):
    shop.install()
    os.mkfifo(pipe := cli.folder / "pipe")
    shop.registry.publish("slow", scripts={"install": f"env > {pipe}; sleep 600"})
    cli.ok("deps", "add", "node", "slow")
    cli.ok("env", "set", "COOKIE", input="hunter2")
    with cli.spawn("deps", "install", start_new_session=True) as process:
        try:
            environment = pipe.read_text()
            cli.refused("libraries_busy", "deps", "install")
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    assert "npm_config_registry" in environment
    assert "hunter2" not in environment
    assert "CRONLEDGER_" not in environment
    assert (shop.required("undici"), shop.required("slow")) == ("undici 6.0.0", None)


@needs_npm
@pytest.mark.only("sqlite")
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
@pytest.mark.long
def test_run_as(cli, shop):
    shop.install("--run-as", "nobody")
    del shop.registry.pages["/undici"]
    failed = shop.install("--run-as", "nobody")["failed"]
    assert [(each["name"], each["kept"]) for each in failed if each["kind"] == "node"] == [
        ("undici@6", True)
    ]
    assert (shop.libraries / "node" / "node_modules" / "undici").owner() == "nobody"
    shop.scripts.parent.chmod(0o700)
    cli.refused("libraries_unreachable", "deps", "install", "--run-as", "nobody")


def test_a_folder_that_is_missing_or_behind_a_link(tmp_path):
    folder = tmp_path / "scripts" / "libraries" / "default"
    with pytest.raises(Refusal, match="scripts_folder_missing"), folders.held(folder, None, None):
        pass
    folder.parents[1].mkdir()
    folder.parent.symlink_to(tmp_path)
    with pytest.raises(Refusal, match="libraries_behind_a_link"), folders.held(folder, None, None):
        pass
