"""An adopted row finds the folders, the clock and the modules that the panel gave it."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.data_folder import adopt_all, make_data, printed, run

pytestmark = pytest.mark.only("sqlite")

SHARES = 6  # of the recorded rows: as one test they would keep a worker for minutes
PLACES = """
import os
for name, path in os.environ.items():
    if name == "QL_DIR" or name.startswith(("dir_", "file_")):
        folder = os.path.dirname(path) if name.startswith("file_") else path
        print(name, os.path.isdir(folder) and os.path.realpath(folder) != "/" and " " not in path)
"""


@pytest.mark.parametrize("name", ["data", "my data; x", None])
@pytest.mark.long
def test_every_variable_leads_to_a_real_place(cli, name):
    (cli.folder / "places.py").write_text(PLACES)
    rows = ['task true; rm -rf ${dir_tmp:?} ${QL_DIR:?}/*; echo "$ID"', f"{cli.folder}/places.py"]
    data = make_data(cli, {}, rows, name=name or "elsewhere")
    source = data if name else (data / "db" / "database.sqlite").rename(cli.folder / "bare.sqlite")
    cli.ok("adopt", source, "--yes", "--all")
    assert printed(cli) == ["1"]
    found = dict(map(str.split, printed(cli, 2)))
    assert {"dir_tmp", "dir_log", "dir_raw", "file_env", "file_config_user"} <= found.keys()
    assert set(found.values()) == {"True"}
    assert (data / "scripts").is_dir()


@pytest.mark.long
def test_the_panels_path_means_the_data_folder_wherever_that_is(cli):
    rows = [
        "cat /ql/data/config/a.txt",
        "task cat '/ql/data/config/a.txt' > /ql/data/log/b.txt; cat \"/ql/data/log/b.txt\"",
        {"command": "true", "task_before": "cat /ql/data/config/a.txt"},
        "echo https://example.com/ql/data /ql/database",
    ]
    adopt_all(cli, {"config/a.txt": "found\n"}, rows, name="my $(data) 数据")
    assert [printed(cli, task) for task in (1, 2, 3)] == [["found"]] * 3
    assert printed(cli, 4) == ["https://example.com/ql/data /ql/database"]


def test_the_clock_is_the_projects_unless_an_env_sets_it(cli):
    adopt_all(cli, {}, [{"command": "printenv TZ", "schedule": "@once"}])
    assert printed(cli) == ["Asia/Shanghai"]
    cli.ok("setting", "set", "timezone", "Asia/Tokyo")
    assert printed(cli) == ["Asia/Tokyo"]
    cli.ok("env", "set", "TZ", input="UTC")
    assert printed(cli) == ["UTC"]


def test_a_panel_with_no_schedule_still_gives_its_zone(cli):
    data = make_data(cli, {}, [{"command": "printenv TZ", "schedule": "@once"}])
    cli.ok("adopt", data, "--yes", "--timezone", "Europe/Rome")
    assert printed(cli) == ["Europe/Rome"]


def test_where_programs_start(cli):
    files = {"scripts/box/tool": "#!/bin/sh\npwd -P", "scripts/box/x.sh": "pwd -P"}
    rows = ["box/tool", "bash -e box/x.sh", "/bin/pwd -P"]
    scripts = adopt_all(cli, files, rows) / "scripts"
    expected = [[f"{scripts}/box"], [f"{scripts}/box"], [str(scripts)]]
    assert [printed(cli, task) for task in (1, 2, 3)] == expected


def test_an_adopted_cd_does_nothing_says_so_and_endangers_no_script(cli):
    files = {"scripts/keep.py": "", "scripts/cache/old": ""}
    data = make_data(cli, files, ["cd cache && rm -f ./*", "X=1 true"])
    assert cli.result("adopt", data, "--yes", "--all")["notices"] == {"task_in_front": 2}
    printed(cli)
    assert all((data / path).exists() for path in files)


@pytest.mark.long
def test_a_typed_line_runs_as_in_a_shell(cli):
    files = {"scripts/keep.py": "import os; print(os.environ['A'])", "scripts/cache/old": ""}
    data = adopt_all(cli, files | {"config/config.sh": "export A=config"}, envs=[("A", "env")])
    lines = {
        "cd cache && rm -f ./*": [],
        "A=1 printenv A": ["1"],
        "export A=2; task keep.py": ["2"],
        "for n in 1 2; do echo $n; done": ["1", "2"],
        "if true; then keep=$A; fi; echo $keep": ["env"],
        "echo a -- b": ["a -- b"],
        "(echo a) | cat": ["a"],
        "keep.py | cat": ["env"],
    }
    for line, expected in lines.items():
        task = cli.result("task", "add", "签到", "--command", line)["id"]
        assert printed(cli, task) == expected, line
    assert [(data / path).exists() for path in files] == [True, False]


def test_adding_warns_of_a_script_that_is_not_there(cli):
    adopt_all(cli, {"scripts/here.py": ""})
    said = [
        cli.run("task", "add", name, "--command", f"{name}.py").stderr for name in ("here", "gone")
    ]
    assert ["warning" in text for text in said] == [False, True]


@pytest.mark.parametrize("hook", ["", 'WHO="${WHO#*&}"; ls > /dev/null'])
@pytest.mark.long
def test_a_variable_too_long_for_exec(cli, hook):
    files = {
        "scripts/a.py": "import os; print(os.environ['WHO'].count('&') + 1, os.system('true'))",
        "scripts/a.js": "console.log(process.env.WHO.split('&').length, 0)",
        "scripts/a.sh": "IFS='&' read -ra all <<< \"$WHO\"; /bin/echo ${#all[@]} 0",
        "config/task_before.sh": hook,
    }
    rows = ["a.py", "a.js", "a.sh", "task a.py | cat", "a.sh desi WHO 1-3", "a.js conc WHO 1 2"]
    adopt_all(cli, files, rows, [("WHO", f"{n:0700}") for n in range(200)])
    whole = [f"{199 if hook else 200} 0"]
    expected = [whole] * 4 + [["3 0"], ["1 0", "1 0"]]
    assert [printed(cli, task)[1:] for task in range(1, 7)] == expected


@pytest.mark.only("sqlite")
def test_a_long_variable_is_named_and_node_still_starts_programs(cli):
    script = """const { exec, execSync } = require("child_process");
        console.log(process.env.WHO.length, `${execSync("echo ${#WHO} $FEW")}`.trim());
        exec("echo ${#WHO} $FEW", (error, text) => console.log(error ?? text.trim()));"""
    adopt_all(cli, {"scripts/a.js": script}, ["a.js"], [("FEW", "a"), *[("WHO", "x" * 47_000)] * 3])
    note, *lines = printed(cli)
    assert ("WHO is over 128 KiB" in note, lines) == (True, ["141002 0 a", "0 a"])


def test_names_that_bash_keeps_to_itself_reach_a_script(cli):
    files = {"scripts/a.py": "import os; print(os.environ['UID'])", "config/config.sh": "a=1"}
    adopt_all(cli, files, ["a.py"], [("UID", "ann")])
    assert printed(cli) == ["ann"]


def test_a_sh_is_sourced(cli):
    files = {"scripts/a.sh": 'local n=7; total=$n; echo "$0 $#"; exec 9> /dev/null; set -e; exit 3'}
    adopt_all(
        cli, files, [{"command": "a.sh", "task_after": "false; echo $total $_task_exit_code"}]
    )
    assert run(cli) == (3, ["task 0", "7 3"])


def test_task_works_from_a_python_script(cli):
    files = {
        "scripts/outer.py": "import subprocess; subprocess.run('task inner.sh desi A 2'.split())",
        "scripts/inner.sh": "echo $A",
    }
    adopt_all(cli, files, ["task outer.py desi A 1 | cat"], [("A", "a&b")])
    assert printed(cli) == ["b"]


def test_libraries_are_found_with_no_path_to_edit(cli):
    node = ".cronledger/default/node/node_modules"
    files = {
        f"{node}/lib/index.js": "exports.word = 'node'",
        ".cronledger/default/python/lib.py": "word = 'python'",
        "scripts/a.js": "console.log(require('lib').word)",
        "scripts/a.mjs": "import { word } from 'lib'; console.log(word)",
        "scripts/a.py": "import lib; print(lib.word)",
    }
    adopt_all(cli, files, ["a.js", "a.mjs", "a.py"])
    assert [printed(cli, task) for task in (1, 2, 3)] == [["node"], ["node"], ["python"]]


def test_node_goes_on_after_an_unhandled_rejection_and_the_run_fails(cli):
    script = "Promise.reject('no'); setTimeout(() => console.log('went on'), 20)"
    adopt_all(cli, {"scripts/a.js": script}, ["a.js"])
    assert run(cli) == (1, ["Unhandled rejection: no", "went on"])


@pytest.fixture
def tools():
    """ts-node, which one worker installs while the others wait."""
    (folder := Path(sys.prefix) / "typescript").mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "node_modules" / ".bin" / "ts-node").exists():
            install = ["npm", "install", "--prefix", folder, "ts-node@10", "typescript@5"]
            subprocess.run(install, check=True)
    return folder


@pytest.mark.long
@pytest.mark.parametrize("share", range(SHARES))
def test_the_recorded_rows_print_what_they_printed_in_the_panel(corpus, tools, tmp_path, share):
    folders = (Path(sys.executable).parent, tools / "node_modules" / ".bin", os.environ["PATH"])
    recorded, cases = corpus / "panel-behaviour" / "runs", tmp_path / "cases.jsonl"
    lines = (recorded / "cases.jsonl").read_bytes().splitlines()
    cases.write_bytes(b"\n".join(lines[share::SHARES]))
    replay = subprocess.run(
        [sys.executable, recorded / "replay.py", cases, "--", "--all"],
        env=os.environ | {"PATH": ":".join(map(str, folders))},
        capture_output=True,
        text=True,
    )
    assert replay.returncode == 0, replay.stdout
