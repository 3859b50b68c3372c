"""Installed copies carry their SQL, and work far from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
OFFLINE = ("--no-deps", "--no-build-isolation", "--no-index")
WHERE = "import cronledger.model.resources as found; print(found.SQL)"


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


def wheel(folder):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    for name in ("py", "sql"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "checksums.lock", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    committer = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for step in (("init",), ("add", "."), (*committer, "commit", "--no-gpg-sign", "-m", "test")):
        run("git", *step, cwd=folder)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_adopts(package, panel, tmp_path):
    site = tmp_path / "site [1]"
    run(*PIP, "install", *OFFLINE, "--target", site, package(tmp_path / "package"))
    elsewhere = {
        "cwd": tmp_path,
        "env": {"PATH": os.environ["PATH"], "PYTHONPATH": str(site)},
    }
    assert run(sys.executable, "-c", WHERE, **elsewhere).startswith(str(site))
    adopt = (site / "bin" / "cronledger", "--home", "home", "adopt", panel, "--yes")
    assert "created: 3 tasks" in run(*adopt, **elsewhere)
