"""Scripts and folders are moved and deleted, and no write follows a link."""

import io
import os

import pytest

from tests.support.console_client import P
from tests.support.serving import add

S = f"{P}/scripts"
on_sqlite = pytest.mark.only("sqlite")


@pytest.fixture
def used(cli, scripts):
    (scripts / "mine").mkdir()
    for path in ("mine/a.py", "mine/b.py", "a.py"):
        (scripts / path).write_text(f"# {path}")
    add(cli, "plain", "task mine/a.py desi A 1")
    add(cli, "whole", "python3 /ql/data/scripts/mine/a.py | cat")
    add(cli, "enters", "cd $dir_scripts/mine && python3 ./a.py")
    add(cli, "within", "task a.py", "--work-dir", "mine")
    add(cli, "beside", "task mine/b.py")
    add(cli, "top", "task a.py")
    return ["plain", "whole", "enters", "within"]


def test_the_commands_name_the_tasks_first_and_keep_every_text(cli, scripts, used):
    assert "4 task(s)" in cli.refused("script_is_in_use", "script", "move", "mine/a.py", "x.py")
    assert "6 top" in cli.refused("script_is_in_use", "script", "remove", "a.py")
    cli.refused("file_exists", "script", "move", "a.py", "mine", "--yes")
    cli.refused("path_invalid", "script", "move", "mine", "mine/new/inner", "--yes")
    cli.refused("path_invalid", "script", "remove", "/", "--yes")
    cli.refused("path_unknown", "script", "remove", "gone")
    assert sorted(os.listdir(scripts / "mine")) == ["a.py", "b.py"]

    moved = cli.result("script", "move", "mine", "old/2024/", "--yes")
    assert (moved["new_path"], moved["tasks"]) == ("old/2024/mine", [*used, "beside"])
    cli.ok("script", "remove", "old")
    assert not (scripts / "old").exists()
    cli.ok("script", "restore", "mine/b.py", 1)
    assert (scripts / "mine/b.py").read_text() == "# mine/b.py"


@on_sqlite
def test_so_does_the_console(owner, scripts, used):
    for page in ("file", "move"):
        text = owner.get(f"{S}/{page}?path=mine/a.py").text
        assert [name for name in (*used, "beside") if name in text] == used
    assert "exists" in owner.send(f"{S}/move?path=a.py", target="mine/").about("target")
    assert "# a.py" in owner.save(f"{S}/move?path=a.py", target="mine/新 的.py").text
    assert "beside" in owner.get(f"{S}/folder/remove?path=mine").text
    assert "mine/新 的.py" in owner.save(f"{S}/folder/remove?path=mine").text
    assert not (scripts / "mine").exists()


@on_sqlite
def test_no_write_follows_a_link_in_a_pulled_folder(cli, owner, api, scripts, pulled):
    (mine := scripts / "mine").mkdir()
    for file in (mine / "own.py", scripts / "top.py"):
        file.write_text("mine")
    owner.save(f"{S}/edit?path=acme_daily/a.py", text="edited")
    opened = owner.get(f"{S}/edit?path=acme_daily/a.py")
    (pulled / "a.py").unlink()
    (pulled / "a.py").symlink_to(mine / "own.py")
    (pulled / "lib").symlink_to(mine)
    (pulled / "later.py").symlink_to(mine / "later.py")

    for path in ("a.py", "later.py", "lib/own.py", "lib/new/new.py"):
        path = f"acme_daily/{path}"
        folder, _, name = path.rpartition("/")
        upload = {"files": [(io.BytesIO(b"x"), name)], "replaces": "on"}
        answers = [
            owner.send(f"{S}/edit?path={path}", opened, text="x"),
            owner.send(f"{S}/new", name=path, text="x"),
            owner.post(f"{S}/upload?path={folder}", upload),
            owner.send(f"{S}/move?path=top.py", target=path),
            owner.post(f"{S}/remove?path={path}"),
        ]
        assert [each.status for each in answers] == [400] * 5, path
        assert api.call("PUT", "scripts", {"filename": path, "content": "x"}).json["code"] == 403
        assert api.call("DELETE", "scripts", {"filename": path}).json["code"] == 403
    cli.refused("path_is_a_link", "script", "restore", "acme_daily/a.py", 1)
    cli.refused("script_is_pulled", "script", "move", "acme_daily", "copy")
    cli.refused("pulled_folder_has_a_link", "script", "move", "acme_daily", "copy", "--yes")
    cli.ok("script", "remove", "acme_daily", "--yes")
    assert (os.listdir(mine), (mine / "own.py").read_text()) == (["own.py"], "mine")
