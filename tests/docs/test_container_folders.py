"""The container's folders lie in the clone, where git must neither delete nor track their files."""

import re
import subprocess

from tests.docs.generate import DOCS


def test_git_leaves_the_folders_of_compose_alone(tmp_path):
    def git(*words):
        return subprocess.check_output(["git", *words], cwd=tmp_path, text=True)

    git("clone", "--quiet", "--shared", "--recurse-submodules", DOCS.parent, ".")
    names = re.findall(r":-\./(\w+)\}:", (DOCS / "deploy/compose.yaml").read_text())
    files = [tmp_path / "docs/deploy" / name / "kept" for name in names]
    for file in files:
        file.write_text("text")
    git("add", "--all")
    assert git("status", "--porcelain") == ""
    git("clean", "-ffdx")
    git("reset", "--hard")
    assert [file.exists() for file in files] == [True] * 3
