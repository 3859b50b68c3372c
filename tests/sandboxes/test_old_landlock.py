"""A newer kernel enforces an older version of Landlock just as that version did."""

import subprocess
import sys

import pytest

from cronledger.runtime.sandbox.areas import Access, Area, Reach
from cronledger.runtime.sandbox.fence import Fence, Layers
from cronledger.runtime.sandbox.system_areas import system_reach

TRIES = """
import os, sys
for path in sys.argv[1:]:
    for flags in (None, os.O_RDONLY, os.O_WRONLY, os.O_RDWR, 3):
        try:
            os.truncate(path, 0) if flags is None else os.open(path, flags | os.O_TRUNC)
        except PermissionError:
            pass
with open("own", "w") as file:
    file.write("new text")
    file.truncate(3)
"""


@pytest.mark.parametrize("version", [1, 2])
def test_a_script_empties_no_file_but_its_own(tmp_path, version):
    (folder := tmp_path / "folder").mkdir()
    files = hidden, readable, _ = tmp_path / "hidden", tmp_path / "readable", folder / "own"
    for file in files:
        file.write_text("text")
    own = Area(str(folder), Access.WRITE)
    reach = system_reach(frozenset({str(tmp_path)})) | Reach((own, Area(str(readable))))
    fence = Fence(Layers(version, view=False, own_user=False), reach, own, own.path, None)
    words = [sys.executable, "-I", "-S", "-c", TRIES, hidden, readable]
    subprocess.run(words, check=True, cwd=folder, preexec_fn=fence.enter)
    assert [file.read_text() for file in files] == ["text", "text", "new"]
