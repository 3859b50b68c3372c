"""The image, built by buildah on a Debian of our own making, and its commands in a chroot."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.deploy.tools import PREFIX, tool
from tests.docs.generate import DOCS
from tests.support.data_folder import make_data
from tests.support.driver import Driver
from tests.support.serving import wait_for

pytestmark = pytest.mark.timeout(1800)
STORAGE = Path(f"{PREFIX}-images")
BUILDAH = ["buildah", "--storage-driver=vfs", f"--root={STORAGE}/root", f"--runroot={STORAGE}/run"]
IN_A_CHROOT = {"PATH": os.environ["PATH"], "BUILDAH_ISOLATION": "chroot"}
# So that the build reaches the same mirrors as this machine does.
LENT = ("/etc/pip.conf", "/etc/apt/apt.conf.d", "/usr/local/share/ca-certificates")
SCRIPTS = {
    "scripts/a.js": "console.log('node', process.env.COOKIE)",
    "scripts/b.py": "import os; print('python', os.environ['COOKIE'])",
    "scripts/c.sh": """id -un; git --version | cut -c1-3; echo kept > note.txt && cat note.txt
        ls /var/lib/cronledger 2>&1 | grep -o 'Permission denied'; task a.js | cat""",
    "scripts/orphan.sh": "(sleep 1 & echo $! > orphan.pid)",
    "scripts/long.sh": "touch started; sleep 600",
    "scripts/d.js": "console.log(require('ms')('1s'))",
    "scripts/e.py": "import six; print(six.PY3)",
}
ROWS = [{"command": f"task {Path(name).name}", "schedule": "@once"} for name in SCRIPTS]


def buildah(*arguments, prefix=(), **options):
    command = [*prefix, *BUILDAH, *map(str, arguments)]
    done = subprocess.run(command, env=IN_A_CHROOT, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


def make_base():
    """No registry need be in reach. The archive is kept, since it takes minutes."""
    archive, draft = STORAGE / "base.tar", STORAGE / "draft.tar"
    if not archive.exists():
        sources = [*Path("/etc/apt").glob("sources.list"), *Path("/etc/apt").glob("*.d/*.sources")]
        command = ["mmdebstrap", "--quiet", "--variant=apt", "--include=ca-certificates"]
        subprocess.run([*command, "bookworm", draft, *sources], check=True)
        draft.rename(archive)
    container = buildah("from", "scratch")
    buildah("add", container, archive, "/")
    for path in filter(os.path.exists, LENT):
        buildah("copy", container, path, path)
    buildah("run", container, "/usr/sbin/update-ca-certificates")
    for name in ("PIP_CERT", "NODE_EXTRA_CA_CERTS"):
        buildah("config", f"--env={name}=/etc/ssl/certs/ca-certificates.crt", container)
    buildah("commit", "--rm", container, "base")


class Container:
    def __init__(self, data, home):
        self.name = buildah("from", "--pull-never", "cronledger")
        self.config = json.loads(buildah("inspect", "--type=image", "cronledger"))["Docker"][
            "config"
        ]
        # buildah would mount a volume of its own over ours.
        buildah("config", "--volume=/var/lib/cronledger-", self.name)
        self.volumes = [f"--volume={data}:/ql/data", f"--volume={home}:/var/lib/cronledger"]

    def words(self, *command):
        return ["run", *self.volumes, self.name, "--", *command]

    def cronledger(self, *arguments, **options):
        return buildah(*self.words(*self.config["Entrypoint"], *arguments), **options)

    def is_healthy(self, serving):
        _, *check = self.config["Healthcheck"]["Test"]
        command = ["nsenter", "--net", f"--target={serving.pid}", *BUILDAH, *self.words(*check)]
        return subprocess.run(command, env=IN_A_CHROOT, capture_output=True).returncode == 0

    def start(self, log):
        """Its own command, in a network that has only loopback."""
        alone = ["unshare", "--net", "sh", "-c", f'{tool("ip")} link set lo up && exec "$@"', "sh"]
        command = [*alone, *BUILDAH, *self.words(*self.config["Entrypoint"], *self.config["Cmd"])]
        return subprocess.Popen(command, env=IN_A_CHROOT, stdout=log, stderr=log)


def descendant_named(name, parent):
    for children in Path(f"/proc/{parent}/task").glob("*/children"):
        for child in children.read_text().split():
            if Path(f"/proc/{child}/comm").read_text().strip() == name:
                return int(child)
            if found := descendant_named(name, child):
                return found
    return None


@pytest.fixture
def image():
    STORAGE.mkdir(exist_ok=True)
    make_base()
    options = ("--pull-never", "--format=docker", "--build-arg=BASE=localhost/base")
    buildah("bud", *options, "-f", DOCS / "deploy/Dockerfile", "-t", "cronledger", DOCS.parent)
    yield
    shutil.rmtree(STORAGE / "root")


def test_one_command_adopts_and_one_serves(image, tmp_path):
    data = make_data(Driver(tmp_path), SCRIPTS, ROWS, [("COOKIE", "first")])
    (home := tmp_path / "home").mkdir()
    container = Container(data, home)
    assert "created: 7 tasks" in container.cronledger("adopt", "/ql/data", "--yes")
    printed = [container.cronledger("task", "run", task).splitlines() for task in (1, 2, 3)]
    assert printed == [
        ["node first"],
        ["python first"],
        ["tasks", "git", "kept", "Permission denied", "node first"],
    ]

    for words in ("deps add node ms", "deps add python six", "deps install"):
        container.cronledger(*words.split())
    assert [container.cronledger("task", "run", task) for task in (6, 7)] == ["1000", "True"]
    container.cronledger("user", "password", "owner", input="a long password")

    with (tmp_path / "log").open("w") as log, container.start(log) as serving:
        tini = wait_for(lambda: descendant_named("tini", serving.pid))
        try:
            wait_for(lambda: container.is_healthy(serving))
            container.cronledger("task", "start", 4, 5)
            wait_for((data / "scripts/started").exists)
            orphan = int(wait_for((data / "scripts/orphan.pid").read_text))
            wait_for(lambda: not os.path.exists(f"/proc/{orphan}"))  # a zombie would still be there
            container.cronledger("backup", "/ql/data/backup", input="a long passphrase")
        finally:
            os.kill(tini, signal.SIGTERM)
        assert serving.wait(30) == 0
    newest = json.loads(container.cronledger("runs", "list", "--task", 5, "--json"))
    assert (newest["state"], newest["reason"]) == ("cancelled", "shutdown")

    for folder in ("new data", "new home"):
        (tmp_path / folder).mkdir()
    shutil.copy(data / "backup", tmp_path / "new data")
    other = Container(tmp_path / "new data", tmp_path / "new home")
    other.cronledger("restore", "/ql/data/backup", input="a long passphrase")
    assert other.cronledger("task", "run", 3).splitlines() == printed[2]


def test_compose_reads_its_file(tmp_path):
    command = [tool("docker-compose"), "--file", DOCS / "deploy/compose.yaml", "config"]
    without = subprocess.run(command, capture_output=True, text=True)
    assert (without.returncode != 0, "Set QL_DATA" in without.stderr) == (True, True)
    given = subprocess.check_output(command, env=os.environ | {"QL_DATA": str(tmp_path)})
    service = yaml.safe_load(given)["services"]["cronledger"]
    assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()
    assert str(tmp_path) in str(service["volumes"][0])
