"""The image's entrypoint, with the manifests' arguments, on a folder that root has filled."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from tests.docs.generate import DOCS


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give files away.")
def test_a_node_starts_only_once_the_volume_is_handed_over():
    def start(manifest):
        first = next(yaml.safe_load_all((DOCS / "deploy" / manifest).read_text()))
        pod = first["spec"]["template"]["spec"]
        (container,) = pod["containers"]
        assert "command" not in container
        script = (DOCS / "deploy/entrypoint.sh").read_text().replace("/ql/data", name)
        writing = f"touch {name}/scripts/acme/cache {name}/log/new #"
        return subprocess.run(
            ["sh", "-c", script.replace("exec cronledger", writing), "sh", *container["args"]],
            user=pod["securityContext"]["runAsUser"],
            group=pod["securityContext"].get("runAsGroup"),
            env={"PATH": "/usr/bin:/bin", "CRONLEDGER_RUN_AS": ""},
            cwd="/",
            capture_output=True,
            text=True,
        )

    with tempfile.TemporaryDirectory() as name, tempfile.NamedTemporaryFile() as outside:
        (data := Path(name)).chmod(0o755)
        (data / "scripts/acme").mkdir(parents=True)
        (data / "scripts/acme/cache").touch()
        (data / "scripts/link").symlink_to(outside.name)
        refused = start("nodes.yaml")
        assert (refused.returncode, "hand-over 1000:1000" in refused.stderr) == (1, True)
        assert [start(each).returncode for each in ("volume-job.yaml", "nodes.yaml")] == [0, 0]
        assert ((data / "log/new").stat().st_uid, Path(outside.name).stat().st_uid) == (1000, 0)
