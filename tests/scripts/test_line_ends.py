"""Scripts as Windows saves them."""

import io

import pytest

from tests.support.console_client import P
from tests.support.data_folder import printed
from tests.support.serving import add

S, BOM = f"{P}/scripts", b"\xef\xbb\xbf"
CLEAN = 'if true; then\n  echo "好"\nfi\n'.encode()
pytestmark = pytest.mark.only("sqlite")


def from_windows(data):
    return BOM + data.replace(b"\n", b"\r\n")


def test_each_way_of_saving_mends_a_shell_script_and_a_first_line(owner, api, scripts):
    program, plain = b"#!/usr/bin/env node\n1\n", from_windows(b"print(1)\n")
    archive = b"#!/bin/sh\nexit\n\0\r\n"
    sent = {
        "a.sh": from_windows(CLEAN),
        "b.js": from_windows(program),
        "c.py": plain,
        "d.sh": archive,
    }
    owner.post(f"{S}/upload", {"files": [(io.BytesIO(data), name) for name, data in sent.items()]})
    assert [(scripts / name).read_bytes() for name in sent] == [CLEAN, program, plain, archive]
    api.ok("PUT", "scripts", {"filename": "e.sh", "content": from_windows(CLEAN).decode()})
    assert (scripts / "e.sh").read_bytes() == CLEAN
    for more in ("", "true\r\n"):
        (scripts / "f.sh").write_bytes(from_windows(CLEAN))
        opened = owner.get(f"{S}/edit?path=f.sh")
        owner.save(f"{S}/edit?path=f.sh", opened, text=opened.value("text") + more)
        assert (scripts / "f.sh").read_bytes() == CLEAN + more.replace("\r", "").encode()


def test_one_that_was_copied_to_the_disk_runs_and_so_does_a_tasks_hook(cli, scripts):
    (scripts / "a.sh").write_bytes(from_windows(CLEAN + b'echo "$1$A"\n'))
    add(cli, "a", "task a.sh x", "--before", "A=1\r\nif true; then\r\n:\r\nfi\r\n", "--sandbox")
    assert printed(cli, "a") == ["好", "x"]


def test_it_finds_itself_and_what_it_sources_as_a_clean_one_does(cli, scripts):
    files = {
        "a.sh": b"""set -eu
here=$(dirname "${BASH_SOURCE[0]}")
source "$here/lib.sh" given words
. ./lib.sh
. ./fails.sh || echo "failed with $?"
where
again() { source -- ./lib.sh again; }
export -f again
bash -c again
echo "${BASH_SOURCE##*/} ${seen[last]} $*"
""",
        "lib.sh": b'declare -A seen=([last]=$1)\necho "$(basename "$BASH_SOURCE") $*"\n',
        "fails.sh": b'where() { basename "${BASH_SOURCE[0]}"; }\nreturn 3\n',
    }
    for name, convert in (("clean", bytes), ("windows", from_windows)):
        (scripts / name).mkdir()
        for file, data in files.items():
            (scripts / name / file).write_bytes(convert(data))
        add(cli, name, f"task {name}/a.sh x y")
        sourced = ["lib.sh given words", "lib.sh x y", "failed with 3"]
        assert printed(cli, name) == [*sourced, "fails.sh", "lib.sh again", "a.sh x x y"]


def test_a_pull_mends_them_once(cli, host, scripts):
    files = {"a.sh": b"# cron: 1 2 3 4 *\n. ./b.sh\n", "b.sh": CLEAN}
    texts = {name: from_windows(data).decode() for name, data in files.items()}
    cli.ok("subscription", "add", host.repository("acme/win.git", texts).url, "--extensions", "sh")
    cli.ok("subscription", "pull", 1)
    assert {name: (scripts / "acme_win" / name).read_bytes() for name in files} == files
    again = cli.result("subscription", "pull", 1)
    assert (again["status"], again["files_written"], again["kept_aside"]) == ("unchanged", 0, [])
