"""A container of the image in a chroot, with the folders that compose.yaml gives it."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

from tests.deploy.images import BUILDAH, IN_A_CHROOT, buildah
from tests.deploy.tools import free_port, tool
from tests.docs.generate import DOCS
from tests.support.serving import wait_for


def service_in(folder, settings=b""):
    """What Compose makes of compose.yaml, with this .env, in a clone in that folder."""
    (folder := folder / "clone/docs/deploy").mkdir(parents=True, exist_ok=True)
    shutil.copy(DOCS / "deploy/compose.yaml", folder)
    (folder / ".env").write_bytes(settings)
    text = subprocess.check_output([tool("docker-compose"), "config"], cwd=folder, env=IN_A_CHROOT)
    return yaml.safe_load(text)["services"]["cronledger"]


def mounts_of(service):
    """Each place in the container, with its folder or the name of its volume."""
    return {
        target: source
        for each in service["volumes"]
        # Compose 1 writes a mount as text.
        for source, target, *_ in [
            each.split(":") if isinstance(each, str) else (each["source"], each["target"])
        ]
    }


class Container:
    """Its clone and volumes are in `folder`, and home, data and backups in `files`."""

    def __init__(self, image, folder, settings=""):
        self.folder, self.files, self.log = folder, folder / "cronledger-files", folder / "log"
        self.url = None  # of the console, while it serves on this machine's loopback
        self.mounts = {
            target: folder / "volumes" / source  # which an absolute source replaces
            for target, source in mounts_of(service_in(folder, settings.encode())).items()
        }
        for source in self.mounts.values():
            source.mkdir(parents=True, exist_ok=True)
        self.config = json.loads(buildah("inspect", "--type=image", image))["Docker"]["config"]
        self.name = buildah("from", "--pull-never", image)
        # buildah would mount volumes of its own over ours.
        buildah("config", *(f"--volume={path}-" for path in self.config["Volumes"]), self.name)

    def _words(self, *command):
        volumes = [f"--volume={source}:{target}" for target, source in self.mounts.items()]
        return ["run", *volumes, self.name, "--", *command]

    def execute(self, *command, **options):
        """As `docker compose exec` does."""
        return buildah(*self._words(*command), **options)

    def cronledger(self, *arguments, **options):
        """As `docker compose run` does."""
        return self.execute(*self.config["Entrypoint"], *arguments, **options)

    @contextmanager
    def serving(self, *, is_alone=False):
        """The image's own command, from when it is healthy until SIGTERM has ended it.

        Alone, it has port 5700 in a network of its own. Otherwise it has a free port, and reaches
        the servers of the test.
        """
        command, (_, *check) = self.config["Cmd"], self.config["Healthcheck"]["Test"]
        if is_alone:
            script = f'{tool("ip")} link set lo up && exec "$@"'
            prefix = ["unshare", "--net", "sh", "-c", script, "sh"]
        else:
            prefix, address = [], f"127.0.0.1:{free_port()}"
            command = [word.replace("0.0.0.0:5700", address) for word in command]
            check = [word.replace("127.0.0.1:5700", address) for word in check]
            self.url = f"http://{address}"
        words = [*prefix, *BUILDAH, *self._words(*self.config["Entrypoint"], *command)]
        with self.log.open("w") as log:
            process = subprocess.Popen(words, env=IN_A_CHROOT, stdout=log, stderr=log)

        def is_healthy():
            assert process.poll() is None, self.log.read_text()
            if not _descendant_named("tini", process.pid):
                return False
            words = ["nsenter", "--net", f"--target={process.pid}", *BUILDAH, *self._words(*check)]
            return subprocess.run(words, env=IN_A_CHROOT, capture_output=True).returncode == 0

        try:
            wait_for(is_healthy, 180)
            yield
        finally:
            if process.poll() is None:
                os.kill(_descendant_named("tini", process.pid) or process.pid, signal.SIGTERM)
            status = process.wait(30)
        assert status == 0, self.log.read_text()


def _descendant_named(name, parent):
    try:
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            for child in children.read_text().split():
                if Path(f"/proc/{child}/comm").read_text().strip() == name:
                    return int(child)
                if found := _descendant_named(name, child):
                    return found
    except (FileNotFoundError, ProcessLookupError):  # it has ended meanwhile
        pass
    return None
