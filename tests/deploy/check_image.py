"""The image, built by buildah with compose.yaml's arguments, and its commands in a chroot."""

import json
import os
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest
import requests

from tests.deploy.containers import Container, mounts_of, service_in
from tests.deploy.images import BASE, DOCKERFILE, NODE, STORAGE, build, buildah, make_base
from tests.deploy.mirrors import serving_mirrors
from tests.docs.generate import DOCS
from tests.scripts.packages import Registry
from tests.support.data_folder import make_data
from tests.support.driver import Driver
from tests.support.from_nothing import Newcomer, publish_libraries
from tests.support.serving import wait_for

pytestmark = pytest.mark.timeout(1800)
MIRRORED_BASE = "localhost/mirrored/base"
PASSPHRASE = "a long passphrase"
SCRIPTS = {
    "scripts/a.js": "console.log('node', process.env.COOKIE)",
    "scripts/b.py": "import os; print('python', os.environ['COOKIE'])",
    "scripts/c.sh": """id -un; git --version | cut -c1-3; echo kept > note.txt && cat note.txt
        ls /var/lib/cronledger 2>&1 | grep -o 'Permission denied'; task a.js | cat""",
    "scripts/orphan.sh": "(sleep 1 & echo $! > orphan.pid)",
    "scripts/long.sh": "touch started; sleep 600",
    "scripts/d.js": "console.log(require('ms')('1s'), require('tiny-addon').major)",
    "scripts/e.py": "import six, tinyext; print(six.PY3, tinyext.__doc__)",
    "scripts/f.ts": "const said: string = 'typed'; console.log(said)",
}
ROWS = [{"command": f"task {Path(name).name}", "schedule": "@once"} for name in SCRIPTS]
PEEK = """for folder in /var/lib/cronledger /backups /var/lib/cronledger-private/backups; do
    ls $folder/ > /dev/null 2>&1 && echo "open: $folder"
done; echo done"""


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return tmp_path_factory.mktemp("mirror") / "certificate.pem"


@pytest.fixture(scope="module")
def mirrors(certificate):
    with serving_mirrors(certificate) as found:
        yield found


@pytest.fixture(scope="module")
def image(mirrors, certificate, tmp_path_factory):
    """With a mirror for everything, and two more system packages."""
    STORAGE.mkdir(exist_ok=True)
    settings = {name: mirror.url for name, mirror in mirrors.items()}
    settings["APT_MIRROR"] += "/debian/"  # as mirrors' own pages write it
    settings |= {"NODE_IMAGE": MIRRORED_BASE, "APT_PACKAGES": "jq, bc"}
    lines = "".join(f"{name}={value}\n" for name, value in settings.items())
    service = service_in(tmp_path_factory.mktemp("build"), lines.encode())
    try:
        make_base(MIRRORED_BASE, certificate)
        build("cronledger", service["build"]["args"])
        yield "cronledger"
    finally:
        shutil.rmtree(STORAGE / "root")


@pytest.fixture
def new_container(image):
    yield lambda folder, settings="", image=image: Container(image, folder, settings)
    buildah("rm", "--all")


@pytest.fixture
def started(new_container, tmp_path):
    """After `docker compose up` with no .env and no folders. It has `url` and `log`."""
    container = new_container(tmp_path / "deploy")
    with container.serving():
        yield container


@pytest.fixture
def newcomer(mirrors, host, webhook, tmp_path):
    """The image's mirrors have the scripts' libraries."""
    npm, pip = mirrors["NPM_MIRROR"], mirrors["PIP_MIRROR"]
    with Registry() as registry:
        registry.url, registry.pages = npm.url, npm.pages
        publish_libraries(registry, tmp_path)
    for wheel in tmp_path.glob("*.whl"):
        page = f'<!DOCTYPE html><a href="/{wheel.name}">{wheel.name}</a>'.encode()
        pip.pages |= {f"/{wheel.name.split('-')[0]}/": page, f"/{wheel.name}": wheel.read_bytes()}
    return Newcomer(host, webhook, "/var/lib/cronledger/store.sqlite")


def test_from_nothing_by_commands(new_container, newcomer, tmp_path):
    newcomer.goes_by_commands(new_container(tmp_path / "deploy").cronledger)
    newcomer.has_both_messages()


def test_from_nothing_on_a_phone(started, newcomer):
    assert requests.get(f"{started.url}/health", timeout=30).text == "ok\n"
    link = wait_for(lambda: re.search(r"http://\S+/setup#\S+", started.log.read_text()))[0]
    newcomer.goes_by_phone(link)
    newcomer.has_both_messages()
    assert (started.files / "home/store.sqlite").exists()
    assert (started.files / "data/scripts/tea_garden/tea.py").exists()
    (started.files / "data/scripts/a.sh").write_text(
        "echo kept > note && cat note > $dir_log/note && id -un && node --version"
    )
    started.execute("cronledger", "task", "add", "a", "--command", "task a.sh")
    user, version = started.execute("cronledger", "task", "run", "a").split()
    assert (user, version.split(".")[0]) == ("tasks", f"v{NODE}")


def test_one_command_adopts_and_one_serves(new_container, tmp_path):
    data = make_data(Driver(tmp_path), SCRIPTS, ROWS, [("COOKIE", "first")])
    container = new_container(tmp_path / "deploy", f"QL_DATA={data}")
    assert "created: 8 tasks" in container.cronledger("adopt", "/ql/data", "--yes")
    printed = [container.cronledger("task", "run", task).splitlines() for task in (1, 2, 3)]
    assert printed == [
        ["node first"],
        ["python first"],
        ["tasks", "git", "kept", "Permission denied", "node first"],
    ]
    container.cronledger("user", "password", "owner", input="a long password")

    with container.serving(is_alone=True):
        container.cronledger("task", "start", 4, 5)
        wait_for((data / "scripts/started").exists)
        orphan = int(wait_for((data / "scripts/orphan.pid").read_text))
        wait_for(lambda: not os.path.exists(f"/proc/{orphan}"))  # a zombie would still be there
        container.cronledger("backup", "/backups/by-hand", input=PASSPHRASE)
    newest = json.loads(container.cronledger("runs", "list", "--task", 5, "--json"))
    assert (newest["state"], newest["reason"]) == ("cancelled", "shutdown")

    other = new_container(tmp_path / "other", f"BACKUPS_FOLDER={container.files}/backups")
    other.cronledger("restore", "/backups/by-hand", input=PASSPHRASE)
    assert other.cronledger("task", "run", 3).splitlines() == printed[2]


def test_native_modules_are_built_with_no_download_of_headers(new_container, mirrors, tmp_path):
    data = make_data(Driver(tmp_path), SCRIPTS, ROWS)
    container = new_container(tmp_path, f"QL_DATA={data}")
    container.cronledger("adopt", "/ql/data", "--yes")
    for words in ("deps add node ms tiny-addon", "deps add python six tinyext", "deps install"):
        container.cronledger(*words.split())
    expected = [f"1000 {NODE}", "True compiled from C", "typed"]
    assert [container.cronledger("task", "run", task) for task in (6, 7, 8)] == expected
    for task in (6, 7, 8):
        container.cronledger("task", "edit", task, "--sandbox")
    assert [container.cronledger("task", "run", task) for task in (6, 7, 8)] == expected
    assert "/ms" in mirrors["NPM_MIRROR"].asked
    assert "/six/" in mirrors["PIP_MIRROR"].asked
    assert container.execute("find", "/home", "/root", "-name", "node_version.h") == ""

    # A sandbox has none of the image's variables, and a subscription's hook may run npm there.
    (data / "scripts/own.sh").write_text(
        "cd && npm install --silent --prefix . --ignore-scripts=false tiny-addon"
        " && node -p 'require(\"./node_modules/tiny-addon\").major' && find . -name node_version.h"
    )
    container.cronledger("task", "add", "own", "--sandbox", "--command", "task own.sh")
    assert container.cronledger("task", "run", "own") == NODE


def test_the_build_took_its_mirrors_and_packages(new_container, mirrors, tmp_path):
    asked = " ".join(mirrors["APT_MIRROR"].asked)
    for path in ("/debian/dists/", "/debian-security/dists/", "/debian/pool/main/t/tini/"):
        assert path in asked
    assert {"/hatchling/", "/flask/"} <= set(mirrors["PIP_MIRROR"].asked)
    container = new_container(tmp_path)
    assert container.execute("sh", "-c", "jq -nr '\"6*7\"' | bc") == "42"
    trusted = container.execute(
        "python3", "-m", "pip", "config", "--global", "get", "global.trusted-host"
    )
    assert f"http://{trusted}" == mirrors["PIP_MIRROR"].url


def test_it_builds_with_no_mirror_and_without_compilers(new_container, tmp_path):
    buildah("tag", MIRRORED_BASE, BASE)
    build("plain", service_in(tmp_path, b"COMPILERS=no")["build"]["args"])
    container = new_container(tmp_path, image="plain")
    assert container.execute("sh", "-c", "command -v g++ gcc jq || true") == ""
    assert container.execute("npm", "config", "get", "registry") == "https://registry.npmjs.org/"
    assert "0.3" in container.cronledger("--version")


@pytest.mark.parametrize(("owner", "mode"), [(1000, 0o755), (1026, 0o777)])
def test_tasks_stay_out_of_folders_that_a_nas_made(new_container, tmp_path, owner, mode):
    files = tmp_path / "cronledger-files"
    for name in ("home", "data", "backups"):
        (files / name / "@eaDir").mkdir(parents=True)
        os.chown(files / name, owner, 100)
        (files / name).chmod(mode)
    container = new_container(tmp_path)
    container.cronledger("init")
    (files / "data/scripts/peek.sh").write_text(PEEK)
    container.cronledger("task", "add", "own", "--command", "task peek.sh")
    container.cronledger("task", "add", "shut in", "--sandbox", "--command", "task peek.sh")
    with container.serving():
        words = ("cronledger", "backup", "schedule", "--folder", "/backups")
        container.execute(*words, input=PASSPHRASE)
        wait_for(lambda: list(files.glob("backups/*.backup")), 120)
        assert [container.cronledger("task", "run", task) for task in (1, 2)] == ["done"] * 2
    found = (files / "backups").stat()
    assert (found.st_uid, stat.S_IMODE(found.st_mode)) == (owner, mode)


def test_the_home_in_the_volume_of_an_earlier_release_is_taken_along(new_container, tmp_path):
    data = make_data(Driver(tmp_path), SCRIPTS, ROWS, [("COOKIE", "first")], name="panel")
    earlier = new_container(tmp_path / "deploy", f"QL_DATA={data}")
    earlier.mounts = {"/ql/data": data, "/var/lib/cronledger": earlier.folder / "volumes/home"}
    earlier.cronledger("adopt", "/ql/data", "--yes")
    container = new_container(earlier.folder, f"QL_DATA={data}")
    with earlier.serving(), pytest.raises(AssertionError, match="error: volume_in_use"):
        container.cronledger("status")
    with container.serving():
        assert "Copied the home" in container.log.read_text()
        assert container.cronledger("task", "run", 1) == "node first"


def test_compose_needs_no_variable_and_keeps_nothing_in_the_clone(tmp_path):
    service = service_in(tmp_path)
    built = Path(service["build"]["context"], service["build"]["dockerfile"])
    assert built.relative_to(tmp_path / "clone") == DOCKERFILE.relative_to(DOCS.parent)
    arguments = re.findall(r"(?m)^ARG (\w+)=$", DOCKERFILE.read_text())
    assert service["build"]["args"] == dict.fromkeys(arguments, "")
    folders = [str(tmp_path / "cronledger-files" / name) for name in ("data", "home", "backups")]
    assert sorted(mounts_of(service).values()) == sorted([*folders, "home"])


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_example_for_china_reaches_the_build(tmp_path, end):
    example = re.search(r"(?s)```ini\n(.*?)```", (DOCS / "container.md").read_text("utf-8"))[1]
    given = dict(line.split("=") for line in example.splitlines())
    arguments = service_in(tmp_path, example.replace("\n", end).encode())["build"]["args"]
    assert {name: value for name, value in arguments.items() if value} == given
    assert given["NODE_IMAGE"].endswith(f"/{BASE}")


def test_the_settings_stay_out_of_git_and_of_the_build_context(image, tmp_path):
    private = ["docs/deploy/.env"]
    ignored = subprocess.check_output(["git", "check-ignore", *private], cwd=DOCS.parent, text=True)
    assert ignored.split() == private
    for name in (*private, "docs/deploy/system.sh"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    shutil.copy(DOCS.parent / ".dockerignore", tmp_path)
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY . /\n")
    buildah("bud", "--tag=context", tmp_path)
    root = Path(buildah("mount", buildah("from", "--pull-never", "context")))
    assert [path.name for path in root.rglob("*") if path.is_file()] == ["system.sh"]
