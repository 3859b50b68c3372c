"""Reading what people typed for a library, and where libraries go."""

from pathlib import Path

import pytest

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal
from cronledger.panel.libraries import panel_libraries
from cronledger.panel.reader import checked_source, open_panel
from cronledger.runtime.launch.libraries import libraries_folder
from cronledger.scripts.libraries.names import read_entry
from cronledger.scripts.libraries.typed import read_typed
from tests.support.panels import add_rows, make_panel


@pytest.mark.parametrize(
    ("kind", "text", "names"),
    [
        ("node", "uuid -g", "uuid"),
        ("node", "-f axios@1 @types/node@>=18", "axios@1 @types/node@>=18"),
        ("node", "canvas --canvas_binary_host_mirror https://m.invalid/c", "canvas"),
        ("node", "-g https://m.invalid/a.tgz", "https://m.invalid/a.tgz"),
        ("python", " rsa  pytz rsa\n", "rsa pytz"),
        ("python", "'requests>=2.0,<3' rsa == 4.9 # for login", "requests>=2.0,<3 rsa==4.9"),
        ("python", "-i https://ann:pw@m.invalid rsa --trusted-host m.invalid", "rsa"),
        ("python", "git+ssh://git@h.invalid/a@v1#egg=a", "git+ssh://git@h.invalid/a@v1#egg=a"),
        ("system", "--no-cache --virtual tools gcc g++", "gcc g++"),
    ],
)
def test_an_entry_is_words(kind, text, names):
    assert [each.name for each in read_entry(kind, text).libraries] == names.split()


@pytest.mark.parametrize(
    "text",
    [
        *(f"rsa{operator}hunter2" for operator in (";", " && ", "|", "\n", ">", " < ", " $", " '")),
        "rsa `hunter2`",
        "rsa 2>1",
        "-r hunter2.txt",
        "rsa 中文",
        "git+https://ann:hunter2@h.invalid/a",
        "git+https://ann:hunter2/x@h.invalid/a",
        "https://h.invalid/a.whl?token=hunter2",
    ],
)
def test_an_entry_is_refused_whole_and_tells_no_secret(text):
    with pytest.raises(Refusal, match="library_invalid") as caught:
        read_entry("python", text)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("kind", "text", "libraries"),
    [
        ("python", "pip install rsa", "python:rsa"),
        ("python", "$ sudo pip3 install -U x -i https://m.invalid/simple", "python:x"),
        ("python", "python3 -m pip install “a[b, c]” 'd>=2, <3'", "python:a[b,c] python:d>=2,<3"),
        ("python", "requests>=2,<3,a[b,c],rsa", "python:requests>=2,<3 python:a[b,c] python:rsa"),
        ("python", "pip setuptools", "python:pip python:setuptools"),
        (
            "python",
            "\ufeff# 依赖\r\nrsa # it's needed\r\nsix \\\r\n bs4",
            "python:rsa python:six python:bs4",
        ),
        ("node", "axios,crypto-js", "node:axios node:crypto-js"),
        ("node", "a，b、c；d; e\xa0f\u3000g, h。", " ".join(f"node:{name}" for name in "abcdefgh")),
        (
            "node",
            "npm i -g a@1 && pnpm add -g @b/c; yarn global add d",
            "node:a@1 node:@b/c node:d",
        ),
        ("node", "a,https://h.invalid/b,c.tgz", "node:a node:https://h.invalid/b,c.tgz"),
        ("node", "docker exec -it qinglong pip install rsa\ngot", "python:rsa node:got"),
        ("python", "安装依赖：npm install got", "node:got"),
        ("node", "apk add --no-cache gcc", "system:gcc"),
    ],
)
def test_what_is_typed_means_what_a_person_means(kind, text, libraries):
    assert [":".join(each) for each in read_typed(kind, text).libraries] == libraries.split()


@pytest.mark.parametrize(
    "text",
    [
        "pip install",
        "pip uninstall rsa",
        "six pip install rsa",
        "pip install -r requirements.txt",
        "pip install rsa; reboot",
        "rsa; rm -rf x",
        "rsa && six",
        "rsa; python_version<'3.9'",
        "rsa,-i",
        "# rsa",
    ],
)
def test_what_is_typed_and_is_no_list_is_refused(text):
    with pytest.raises(Refusal, match="library_invalid"):
        read_typed("python", text)


def test_a_panels_dependences(tmp_path):
    entries = [(0, "uuid -g"), (0, "uuid"), (1, "rsa pytz"), (2, "gcc"), (1, "a && b"), (7, "c")]
    rows = [{"type": kind, "name": name} for kind, name in entries]
    path = add_rows(make_panel(tmp_path / "database.sqlite", []), "Dependences", *rows)
    with checked_source(path) as source, open_panel(source) as panel:
        libraries, left_out = panel_libraries(panel)
    assert libraries == [("node", "uuid"), ("python", "rsa"), ("python", "pytz"), ("system", "gcc")]
    assert left_out == [
        "The python entry `a...` is left out: it has shell operators.",
        "An entry is left out: it is not for Node, Python or the system.",
    ]


@pytest.mark.parametrize(
    ("scripts", "folder"),
    [
        ("data/scripts", "data/.cronledger/p"),
        ("panel/scripts", "panel/.cronledger/p"),
        ("panel/jobs", "panel/jobs/.cronledger/p"),
        ("other/scripts", "other/scripts/.cronledger/p"),
        ("/scripts", "/scripts/.cronledger/p"),
        (None, "home/libraries/p"),
    ],
)
def test_where_libraries_go(tmp_path, scripts, folder):
    (tmp_path / "panel" / "config").mkdir(parents=True)
    scripts = tmp_path / scripts if scripts else None
    assert libraries_folder(Home(tmp_path / "home"), "p", scripts) == tmp_path / Path(folder)


def test_the_numbers_of_a_list_are_no_libraries():
    typed = read_typed("node", "1. axios\n2、got\n3) npm i 7zip")
    assert [each.name for each in typed.libraries] == ["axios", "got", "7zip"]
