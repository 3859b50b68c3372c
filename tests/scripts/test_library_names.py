"""Reading what people typed for a library, and where libraries go."""

from pathlib import Path

import pytest

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal
from cronledger.panel.libraries import panel_libraries
from cronledger.panel.reader import checked_source, open_panel
from cronledger.runtime.launch.libraries import libraries_folder
from cronledger.scripts.libraries.names import read_entry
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
