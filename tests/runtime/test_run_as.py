"""What `serve --run-as` says of a panel's scripts folder, which is root's."""

import os
import shutil
import tempfile
from itertools import takewhile

import pytest

from tests.support.serving import stop


@pytest.mark.only("sqlite")
@pytest.mark.skipif(os.geteuid() != 0, reason="--run-as needs root")
def test_it_warns_until_the_user_can_write_the_scripts(cli):
    with tempfile.TemporaryDirectory(dir="/tmp") as scripts:
        os.mkdir(f"{scripts}/of_the_panel")
        cli.ok("init", "--scripts", scripts)
        warned = []
        for owner in ("root", "nobody"):
            shutil.chown(scripts, owner)
            node = cli.spawn("serve", "--scripts", scripts, "--run-as", "nobody")
            said = "".join(takewhile(lambda line: not line.startswith("Serving"), node.stderr))
            stop(node)
            warned.append(f"chown -R nobody {scripts}" in said)
    assert warned == [True, False]
