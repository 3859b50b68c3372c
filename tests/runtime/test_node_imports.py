"""`import` finds the libraries from any file, and only a script that has one pays for that."""

import os
import subprocess

import pytest

from cronledger.runtime.launch.process import NODE_PRELOAD

DYNAMIC = "import('leaf').then((leaf) => console.log(leaf.default))"


@pytest.fixture
def node(tmp_path):
    for name, text in {
        "libraries/node_modules/leaf/index.js": "module.exports = 'green' // no import here",
        "scripts/helper.js": DYNAMIC,
        "scripts/esm/package.json": '{"type": "module"}',
        "scripts/esm/helper.js": DYNAMIC,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    env = os.environ | {"NODE_OPTIONS": NODE_PRELOAD}
    env["TASK_NODE_LIBRARIES"] = str(tmp_path / "libraries")
    env["NODE_PATH"] = str(tmp_path / "libraries" / "node_modules")

    def run(name, text):
        (tmp_path / "scripts" / name).write_text(text)
        return subprocess.check_output(["node", tmp_path / "scripts" / name], env=env, text=True)

    return run


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.js", DYNAMIC),
        ("a.js", "require('./helper.js')"),
        ("a.mjs", "import leaf from 'leaf'; console.log(leaf)"),
        ("esm/a.js", "export * from './helper.js'"),
    ],
)
def test_import_finds_a_library(node, name, text):
    assert node(name, text) == "green\n"


def test_a_script_that_only_requires_starts_no_resolver(node):
    counts = "require('leaf'); console.log(require('fs').readdirSync('/proc/self/task').length)"
    assert int(node("a.js", f"// export A=1\n{counts}")) < int(node("b.js", f"// import\n{counts}"))
