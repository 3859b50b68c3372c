"""What is overwritten, renamed or deleted can be listed, compared and brought back."""

import fcntl
import shutil
import subprocess
import sys

import psycopg

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Folder
from cronledger.store.base import Store
from tests.subscriptions.pull_results import everything_but_secrets, files_in
from tests.support.console_client import P

S = f"{P}/scripts"


def texts(cli, path):
    """The oldest first."""
    return [
        each["digest"] and cli.ok("script", "show", path, each["version"])
        for each in reversed(cli.records("script", "history", path))
    ]


def save(api, path, content):
    return api.call("PUT", "scripts", {"filename": path, "content": content})


def test_every_change_through_the_api_is_kept(cli, api, scripts):
    (scripts / "box/node_modules").mkdir(parents=True)
    (scripts / "box/node_modules/big.js").touch()
    (scripts / "box/a.py").write_text("by hand\n")
    for content in ("one\n", "one\n", "two"):
        save(api, "box/a.py", content)
    assert texts(cli, "box/a.py") == ["by hand\n", "one\n", "two"]
    assert cli.ok("script", "diff", "box/a.py").endswith(
        "-one\n+two\n\\ No newline at end of file\n"
    )
    assert "-by hand\n+one\n" in cli.result("script", "diff", "box/a.py", 1, 2)["diff"]

    api.ok("PUT", "scripts/rename", {"path": "box", "filename": "a.py", "newFilename": "b.py"})
    (scripts / "box/b.py").write_text("unseen")
    api.ok("DELETE", "scripts", {"filename": "box"})
    assert texts(cli, "box/b.py") == ["two", "unseen", None]
    gone = {each["path"]: each["origin"] for each in cli.records("script", "history")}
    assert gone == {"box/a.py": "removed", "box/b.py": "removed"}

    cli.refused("script_version_is_a_removal", "script", "restore", "box/a.py", 4)
    cli.refused("script_version_unknown", "script", "restore", "box/a.py", 2**70)
    cli.refused("path_unknown", "script", "history", "never.py")
    cli.refused("script_is_not_pulled", "script", "keep", "box/a.py")
    assert cli.result("script", "restore", "box/a.py", 1)["status"] == "restored"
    assert files_in(scripts / "box") == {"a.py": b"by hand\n"}
    newest = cli.records("script", "history", "box/a.py")[0]
    assert (newest["version"], newest["kept_by"], newest["is_current"]) == (5, cli.first_user, True)


def test_what_cannot_be_kept_is_not_replaced(cli, api, scripts):
    (scripts / "big").write_bytes(large := bytes(8 * 2**20 + 1))
    for reply in (save(api, "big", ""), api.call("DELETE", "scripts", {"filename": "big"})):
        assert reply.refusal == "script_too_large_to_keep"
    assert files_in(scripts) == {"big": large}


def test_a_deleted_script_comes_back_in_the_console(owner, scripts):
    (scripts / "a.py").write_text("first\n")
    owner.save(f"{S}/edit?path=a.py", text="second\n")
    assert "-first" in owner.get(f"{S}/version?path=a.py&version=1").text
    owner.press(owner.get(f"{S}/file?path=a.py").button("remove"))
    (link,) = (link for link in owner.get(f"{S}/changes").links if "history?path=a.py" in link)
    owner.press(owner.get(link).button("version=2"))
    assert (scripts / "a.py").read_text() == "second\n"
    assert owner.client.get(f"{S}/version/download?path=a.py&version=1").data == b"first\n"


def test_only_those_who_write_code_read_them_and_the_store_has_no_text(cli, api):
    save(api, "a.py", "KEY=CANARY")
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "operator")
    operator = cli.as_user("ann")
    for words in (["history"], ["show", "a.py", 1], ["diff", "a.py", 1], ["edits"]):
        cli.refused("role_lacks_permission", "script", *words, *operator)
    if cli.engine == "postgres":
        asked = "select path from ql3.script_version_history"
        assert cli.sql_as_user(asked) == [("a.py",)]
        cli.sql(f"create role {cli.database} login in role ql3_operator")  # ann may be a node
        cli.ok("user", "add", cli.database)
        cli.ok("role", "grant", cli.database, "operator")
        with psycopg.connect(cli.as_user(cli.database)[1]) as db:
            assert db.execute(asked).fetchall() == []
    (text,) = (cli.home / "versions/default").iterdir()
    assert text.stat().st_mode & 0o077 == 0
    text.write_text("damaged")
    assert b"CANARY" not in everything_but_secrets(cli)
    cli.refused("script_version_not_here", "script", "restore", "a.py", 1)


def test_a_backup_carries_them(cli, api, scripts):
    for content in ("old", "new"):
        save(api, "a.py", content)
    cli.ok("backup", cli.folder / "backup", input="a long passphrase")
    shutil.rmtree(cli.home / "versions")
    elsewhere = ("--home", cli.folder / "new", "--no-scripts")
    cli.ok("restore", cli.folder / "backup", *elsewhere, input="a long passphrase")
    (cli.folder / "new/versions").rename(cli.home / "versions")
    assert texts(cli, "a.py") == ["old", "new"]


def test_the_old_kept_folder_is_carried_over_once_and_to_its_own_project(cli, api):
    for folder, text in (("2026-01-01-000000-7", "mine"), ("2026-01-02-000000-8", "theirs")):
        (cli.home / "kept" / folder / "box").mkdir(parents=True)
        (cli.home / "kept" / folder / "box/a.py").write_text(text)
    (cli.home / "logs/other/pulls/1").mkdir(parents=True)
    (cli.home / "logs/other/pulls/1/8-1.log").touch()
    save(api, "box/a.py", "newer")
    assert texts(cli, "box/a.py") == ["mine", "newer"]


def test_a_change_whose_commit_fails_changes_no_file(cli, api, scripts, monkeypatch):
    """tests/faults has the same on a disk that is really full."""
    (scripts / "a.py").write_text("old")
    events, call = cli.sql("select count(*) from audit_events"), Store.call

    def failing_to_commit(store, query, /, **parameters):
        if query == "commit":
            raise Refusal("disk_full")
        return call(store, query, **parameters)

    with monkeypatch.context() as patch:
        patch.setattr(Store, "call", failing_to_commit)
        replies = [
            save(api, "a.py", "new"),
            save(api, "box/b.py", "new"),
            api.call("POST", "scripts", {"directory": "box"}),
            api.call("PUT", "scripts/rename", {"filename": "a.py", "newFilename": "b.py"}),
            api.call("DELETE", "scripts", {"filename": "a.py"}),
            api.call("POST", "configs/save", {"name": "a.json", "content": "{}"}),
        ]
    assert {reply.refusal for reply in replies} == {"disk_full"}
    assert [(path.name, path.read_text()) for path in scripts.iterdir()] == [("a.py", "old")]
    assert not (scripts.parent / "config/a.json").exists()
    assert cli.sql("select count(*) from audit_events") == events


def test_a_killed_save_leaves_no_draft(tmp_path):
    (tmp_path / "a.py").write_text("old")
    program = (
        "import os, pathlib, sys; from cronledger.model.folder import Folder\n"
        "with Folder(pathlib.Path(sys.argv[1])).writing(['a.py'], b'new'): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path], check=False).returncode == -9
    assert files_in(tmp_path) == {"a.py": b"old"}


def test_a_save_clears_the_drafts_of_dead_writers(tmp_path):
    dead, living, mine = f".draft-{'0' * 16}", f".draft-{'1' * 16}", ".draft-notes"
    for name in (dead, living, mine):
        (tmp_path / name).touch()
    with (tmp_path / living).open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        Folder(tmp_path).write(["a.py"], b"")
    assert set(files_in(tmp_path)) == {"a.py", living, mine}
