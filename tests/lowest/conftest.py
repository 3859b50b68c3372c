"""Commands that run in an installation with the lowest versions that pyproject.toml allows."""

import re
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).parents[2]
EXTRAS_FOR_USERS = ("postgres", "vault")


def lowest_versions():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    requirements = declared["build-system"]["requires"] + declared["project"]["dependencies"]
    for extra in EXTRAS_FOR_USERS:
        requirements += declared["project"]["optional-dependencies"][extra]
    for requirement in requirements:
        found = re.match(r"(.+?)[>=]=([^,]+)", requirement)
        assert found, f"{requirement} has no lower bound"
        yield f"{found[1]}=={found[2]}"


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lowest")
    venv.create(folder, symlinks=True)
    python = str(folder / "bin" / "python")
    install = (sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile")
    subprocess.run([*install, *lowest_versions()], check=True)
    subprocess.run([*install, "--no-build-isolation", "--no-deps", ROOT], check=True)
    return python


@pytest.fixture
def cli(fresh, python, monkeypatch):
    """Each command is a process of that installation, with no zone files but tzdata's."""

    def run(*arguments, input=None):
        process = fresh.spawn(*arguments, stdin=subprocess.PIPE)
        stdout, stderr = process.communicate(input)
        return SimpleNamespace(exit_code=process.returncode, stdout=stdout, output=stdout + stderr)

    monkeypatch.setattr(fresh, "run", run)
    fresh.python = python
    fresh.env |= {"PYTHONTZPATH": "", "PYTHONPATH": None}
    return fresh
