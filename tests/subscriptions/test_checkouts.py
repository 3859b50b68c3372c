"""$dir_repo holds the installed commit, and nothing that a person wrote there is lost."""

import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pytest

from cronledger.keys.home import Home
from cronledger.keys.secret_store import SecretStore
from cronledger.runtime.context import NODE, NodeContext
from cronledger.store.base import Role
from cronledger.store.connect import connect
from cronledger.store.policy import Actor
from cronledger.subscriptions import checkout_writer
from cronledger.subscriptions.checkout_updates import bring_up_checkouts
from cronledger.subscriptions.install import FileInstaller
from tests.subscriptions.pull_results import files_in, pull
from tests.support.data_folder import adopt_all, printed, run
from tests.support.git_host import Link, Program
from tests.support.proxy import proxying
from tests.support.serving import add, until, wait_for

sqlite = pytest.mark.only("sqlite")


def version(number):
    script = f'# cron: 1 2 3 4 *\necho script-v{number} $(cat "$dir_repo"/acme_*/conf/x.txt)'
    return {"show.sh": script, "conf/x.txt": f"conf-v{number}"}


def texts_in(folder):
    return {path: data.decode() for path, data in files_in(folder).items()}


def set_aside(data):
    found = texts_in(data / "repo/.checkouts/replaced")
    return sorted((path.partition("~")[0], text) for path, text in found.items())


def stamps(*folders):
    paths = (path for folder in folders for path in (folder, *folder.rglob("*")))
    return {path: (path.lstat().st_ino, path.lstat().st_ctime_ns) for path in paths}


@pytest.fixture
def repository(host):
    return host.repository("acme/daily.git", version(1))


@pytest.fixture
def folder(cli, data, repository):
    """The checkout of subscription 1, which has not been pulled."""
    cli.ok("subscription", "add", repository.url, "--extensions", "sh", "--schedule", "")
    return data / "repo/acme_daily"


@sqlite
def test_it_follows_a_pull_a_review_a_rollback_a_move_and_a_removal(cli, data, repository, folder):
    pull(cli)
    assert texts_in(folder) == version(1)
    cli.ok("subscription", "edit", 1, "--review")
    repository.commit(version(2) | {"new/file": "new"})
    assert (pull(cli)["status"], texts_in(folder)) == ("waiting", version(1))
    cli.ok("subscription", "approve", 1)
    assert texts_in(folder) == version(2) | {"new/file": "new"}
    cli.ok("subscription", "rollback", 1)
    assert (texts_in(folder), (folder / "new").exists()) == (version(1), False)

    (folder / "conf/mine.txt").write_text("mine")
    add(cli, "copy", "cat /ql/data/repo/acme_daily/conf/x.txt ${dir_repo}/acme_daily/a")
    repository.commit(version(3), "feature/x")
    cli.ok("subscription", "edit", 1, "--branch", "feature/x", "--no-review")
    cli.ok("subscription", "release", 1)
    moved = version(3) | {"new/file": "new", "conf/mine.txt": "mine"}
    assert sorted(os.listdir(data / "repo")) == [".checkouts", "acme_daily_feature"]
    assert texts_in(data / "repo/acme_daily_feature/x") == moved
    assert cli.result("task", "show", "copy")["command"].count("acme_daily_feature/x/") == 2

    cli.ok("subscription", "remove", 1, "--with-tasks")
    assert texts_in(data / "repo/acme_daily_feature") == {"x/conf/mine.txt": "mine"}
    assert set_aside(data) == []


@sqlite
def test_it_has_the_whole_tree_and_no_way_out(cli, data, repository, folder, monkeypatch):
    monkeypatch.setattr(checkout_writer, "_PIECE_BYTES", 7)
    odd = {"it's $(odd)\n": "odd", "gbk-\udcb2\udce8": "gbk", "empty": "", "twin": "conf-v1"}
    out = {"absolute": str(data), "conf/db": "../../../db", "folder": "conf", "chain": "up/x"}
    links = {path: Link(target) for path, target in ({"up/x": "../conf/x.txt"} | out).items()}
    forged = {"sub/.GIT/config": "forged", "n" * 256: "long"}
    repository.commit({"bin/tool": Program("tool"), **odd, **links, **forged})
    umask = os.umask(0o077)
    try:
        said = cli.ok("subscription", "pull", 1)
    finally:
        os.umask(umask)
    assert texts_in(folder) == version(1) | odd | {"bin/tool": "tool", "up/x": "conf-v1"}
    assert not any(path.is_symlink() for path in folder.rglob("*"))
    assert f"left out of the checkout: {', '.join(sorted(out | forged))}" in said
    modes = [(folder / path).stat().st_mode & 0o777 for path in ("bin", "bin/tool", "twin")]
    assert modes == [0o755, 0o755, 0o644]

    before = stamps(data / "repo")
    assert pull(cli)["status"] == "unchanged"
    assert stamps(data / "repo") == before
    repository.commit({"bin/tool": "tool", "conf/x.txt": "conf-v2"})
    pull(cli)
    assert stamps(folder / "twin").items() <= before.items()
    assert not os.access(folder / "bin/tool", os.X_OK)


@sqlite
def test_what_was_done_to_it_is_put_right_and_kept(cli, data, repository, folder, monkeypatch):
    files = dict.fromkeys(("gone", "dropped", "edited", "linked/a", "was/a", "becomes"), "v1")
    repository.commit(files)
    pull(cli)
    (outside := data / "outside").mkdir()
    (folder / "gone").unlink()
    shutil.rmtree(folder / "linked")
    (folder / "linked").symlink_to(outside)
    (folder / "obj").mkdir()
    for path in ("dropped", "edited", "obj/cache", "was/mine"):
        (folder / path).write_text("mine")
    repository.commit(dict.fromkeys(("dropped", "was/a", "becomes")))
    repository.commit(changes := {"was": "v2", "becomes/a": "v2"})
    assert "set aside in" in cli.ok("subscription", "pull", 1)
    kept = dict.fromkeys(("gone", "edited", "linked/a"), "v1")
    assert texts_in(folder) == version(1) | kept | changes | {"obj/cache": "mine"}
    names = ("dropped", "edited", "was")
    assert set_aside(data) == [(f"acme_daily/{name}", "mine") for name in names]
    assert os.listdir(outside) == []

    monkeypatch.setattr(checkout_writer, "_MOST_ASIDE", 1)
    for text, seconds, count in (("mine", 60, 1), ("other", 60, 2), ("last", -60, 1)):
        monkeypatch.setattr(checkout_writer, "_ASIDE_SECONDS", seconds)
        (folder / "edited").write_text(text)
        pull(cli)
        texts = [text for path, text in set_aside(data) if path.endswith("edited")]
        assert (text in texts, len(texts)) == (True, count)


def clone_as_the_panel(repository, folder):
    subprocess.run(["git", "clone", "--quiet", repository.path, folder], check=True)
    with (folder / ".git/config").open("a") as config:
        config.write("# https://reader:CANARY@git.example\n")


@sqlite
def test_the_panels_clone_serves_until_the_first_pull_replaces_it(cli, data, repository, folder):
    repository.commit({"old.txt": "old"})
    clone_as_the_panel(repository, folder)
    (folder / "notes.txt").write_text("notes")
    (data / "scripts/acme_daily").mkdir()
    line = "cat $dir_repo/acme_daily/{conf/x.txt,.git/config} 2>/dev/null; true"
    add(cli, "look", line)
    assert printed(cli, "look") == ["conf-v1"]

    repository.commit(version(2) | {"old.txt": None})
    pull(cli)
    assert texts_in(folder) == version(2)
    kept = {("notes.txt", "notes"), ("old.txt", "old"), ("conf/x.txt", "conf-v1")}
    replaced = data / "repo/.checkouts/replaced/acme_daily"
    assert all(next(replaced.glob(f"{path}~*")).read_text() == text for path, text in kept)
    assert next(replaced.glob(".git~*/config")).is_file()
    assert (data / "repo/.checkouts").stat().st_mode & 0o777 == 0o700


@sqlite
def test_a_run_waits_for_one_that_an_older_release_left_behind(cli, data, host, repository, folder):
    clone_as_the_panel(repository, cli.folder / "clone")
    repository.commit(version(2))
    pull(cli)
    shutil.rmtree(data / "repo")
    os.renames(cli.folder / "clone", folder)
    repository.commit(version(3))
    asked = len(host.requests)
    assert printed(cli, "show.sh") == ["script-v2 conf-v2"]
    assert len(host.requests) == asked


@sqlite
def test_the_panels_copy_beside_a_removed_subscription_is_named(cli, repository, folder):
    pull(cli)
    cli.ok("subscription", "remove", 1)
    shutil.rmtree(folder)
    clone_as_the_panel(repository, folder)
    assert printed(cli, "show.sh") == [
        f"cronledger: {folder} is the panel's copy, and may be old.",
        "script-v1 conf-v1",
    ]


@sqlite
def test_a_node_with_a_disk_of_its_own_fetches_the_installed_commit(
    cli, data, host, repository, folder, serve
):
    pull(cli)
    repository.commit(version(2))
    shutil.rmtree(data / "repo")
    shutil.rmtree(cli.home / "repos")
    host.may_answer.clear()
    asked = len(host.requests)
    serve()
    wait_for(lambda: len(host.requests) > asked)  # with no run
    cli.ok("task", "start", "show.sh")
    (stopped,) = until(cli, lambda states: states == ["running"])
    cli.ok("runs", "stop", stopped["id"])
    until(cli, lambda states: states == ["cancelled"])
    cli.ok("task", "start", "show.sh")
    host.may_answer.set()
    _, ended = until(cli, lambda states: states == ["cancelled", "succeeded"])
    assert cli.ok("runs", "log", ended["id"]).split() == ["script-v1", "conf-v1"]


def bring_up(cli, project_id="default"):
    """As the child process of a node does. Returns whether all could be, and what it said."""
    said = []
    with connect(cli.location, Role.RUNTIME) as store:
        home, scripts = Home(cli.home), Path(cli.env["CRONLEDGER_SCRIPTS"])
        context = NodeContext(home, partial(SecretStore, home=home), lambda _: scripts)
        return bring_up_checkouts(Actor(store, NODE, project_id), context, said.append), said


@sqlite
def test_a_restored_home_has_them_with_no_server(cli, data, host, repository, folder):
    host.files["/tools/ping.sh"] = "true"
    cli.ok("subscription", "add", "--file", f"{host.url}/tools/ping.sh")
    pull(cli)
    pull(cli, 2)
    cli.ok("backup", cli.folder / "saved", input="correct horse")
    cli.move_home(cli.folder / "new home")
    cli.env["CRONLEDGER_SCRIPTS"] = str(cli.folder / "code")  # in no data folder
    cli.ok("restore", cli.folder / "saved", "--scripts", cli.folder / "code", input="correct horse")
    shutil.rmtree(repository.path)
    assert bring_up(cli) == (True, [])
    folder = cli.home / "data/default/repo/acme_daily"
    assert texts_in(folder) == version(1)

    # With no commit at hand, a single file comes from its script, and a stale folder goes.
    for lost in ("repos", "data/default/repo/.checkouts", "data/default/raw"):
        shutil.rmtree(cli.home / lost)
    is_whole, said = bring_up(cli)
    assert (is_whole, "commit_is_gone" in said[-1], folder.exists()) == (False, True, False)
    assert (cli.home / "data/default/raw/tools_ping.sh").read_text() == "true"


def test_one_that_is_behind_is_fetched_through_the_projects_proxy(cli, data, host):
    host.repository("acme/far.git", version(1))
    with proxying("socks5", host.server_port) as proxy:
        cli.ok("setting", "set", "pull-proxy", proxy.url)
        url = "http://git.invalid/acme/far.git"
        far = cli.result("subscription", "add", url, "--extensions", "sh")["id"]
        pull(cli, far)
        for lost in (cli.home / "repos", data / "repo"):
            shutil.rmtree(lost)
        assert bring_up(cli) == (True, [])
    assert texts_in(data / "repo/acme_far") == version(1)


@sqlite
def test_a_later_project_in_the_same_folders_does_not_undo_the_firsts(cli, repository, folder):
    first = dict(cli.env)
    cli.ok("project", "create", "second")
    cli.env["CRONLEDGER_PROJECT"] = "second"
    cli.ok("project", "edit", "second", "--trusted")
    cli.ok("subscription", "add", repository.url, "--extensions", "sh")
    pull(cli)
    repository.commit(version(2))
    cli.env = first
    pull(cli)
    assert (bring_up(cli, "second"), texts_in(folder)) == ((True, []), version(2))
    cli.ok("project", "edit", "second", "--no-trusted")
    shutil.rmtree(folder)
    assert (bring_up(cli, "second"), folder.exists()) == ((True, []), False)


@sqlite
def test_no_script_starts_between_two_commits(cli, repository, folder, monkeypatch):
    pull(cli)
    repository.commit(version(2))
    pull(cli)
    with monkeypatch.context() as patch:
        patch.setattr(FileInstaller, "install", lambda *_: os.close(-1))
        assert cli.run("subscription", "rollback", 1).exit_code
    status, lines = run(cli, "show.sh")
    assert (status != 0, "subscription pull 1" in lines[0]) == (True, True)
    assert cli.records("runs", "list")[0]["reason"] == "pull_is_unfinished"
    pull(cli)
    assert (bring_up(cli), texts_in(folder)) == ((True, []), version(1))


@sqlite
def test_one_that_cannot_be_written_stops_only_what_it_would_mislead(cli, data, repository, folder):
    (data / "repo").mkdir()
    (data / "repo/.checkouts").write_text("in the way")
    assert "warning: there is no checkout" in cli.ok("subscription", "pull", 1)
    clone_as_the_panel(repository, folder)
    repository.commit(version(2))
    assert "checkout_not_writable" in cli.run("subscription", "pull", 1).stderr
    assert "script-v1" in (data / "scripts/acme_daily/show.sh").read_text()
    run(cli, "show.sh")
    assert cli.records("runs", "list")[0]["reason"] == "checkout_is_stale"
    add(cli, "mine", "true")
    assert f"{folder} is not at the installed commit" in printed(cli, "mine")[0]


@sqlite
def test_an_adopted_ql_line_copies_and_runs_pulled_code_in_its_sandbox(cli, host, repository):
    repository.commit({"tool": 'name=BA; name+=NK; echo "[${!name}]"'})
    there = "/ql/data/repo/acme_daily"
    line = (
        f"ql repo {repository.url} 'none|(x)' >/dev/null && cp -a {there}/conf /ql/data/config/"
        f" && cp -a -- {there}/. /ql/data/scripts/acme_daily && echo $BANK"
        f" && cd {there} && bash tool"
    )
    data = adopt_all(cli, {"scripts/mine.sh": "mine"}, [line], [("BANK", "bank")])
    assert printed(cli) == ["bank", "[]"]
    copies = ("config/conf/x.txt", "scripts/acme_daily/conf/x.txt")
    assert [(data / path).read_text() for path in copies] == ["conf-v1"] * 2

    # A script may leave a link where the next copy goes.
    (data / copies[1]).unlink()
    (data / copies[1]).symlink_to(data / "scripts/mine.sh")
    hook = f"cp {there}/conf/x.txt $dir_config/by-hook; cp -a {there} $dir_scripts/"
    cli.ok("subscription", "edit", "ql:acme_daily", "--after", hook)
    repository.commit(version(2))
    assert "The hook after the pull ended with 1" in cli.ok("subscription", "pull", "ql:acme_daily")
    assert (data / "config/by-hook").read_text() == "conf-v2"
    assert (data / "scripts/acme_daily/show.sh").read_text() == version(2)["show.sh"]
    assert (data / "scripts/mine.sh").read_text() == "mine"


@sqlite
def test_what_a_typed_line_pulls_for_the_first_time_is_shut_in(cli, data, host):
    cli.ok("env", "set", "BANK", input="bank")
    cli.ok("env", "set", "MIRROR", input=host.url)
    host.files["/tools/ping.sh"] = 'name=BA; name+=NK; echo "[${!name}]"'
    line = "ql raw $MIRROR/tools/ping.sh >/dev/null && echo $BANK; bash $dir_raw/tools_ping.sh"
    add(cli, "line", line)
    assert printed(cli, "line") == ["bank", "[]"]


@sqlite
def test_a_script_builds_in_its_checkout_once_that_is_allowed(cli, repository, folder):
    repository.commit({"show.sh": '# cron: 1 2 3 4 *\ncd "$dir_repo/acme_daily" && echo >built'})
    pull(cli)
    cli.ok("subscription", "edit", 1, "--allow-write", folder)
    assert (printed(cli, "show.sh"), (folder / "built").exists()) == ([], True)


@sqlite
def test_a_branch_beats_a_tag_and_a_tag_alone_will_do(cli, data, repository):
    repository.git("tag", "v1", repository.first)
    repository.git("-c", "user.name=a", "-c", "user.email=a@a", "tag", "-m", "a", "only", "main")
    repository.commit({"conf/x.txt": "branch"}, "other")
    repository.git("branch", "v1", "other")
    for number, name in enumerate(("v1", "only", repository.first, "neither"), 1):
        cli.ok("subscription", "add", repository.url, "--branch", name, "--extensions", "sh")
        result = cli.run("subscription", "pull", number)
    assert "branch_unknown" in result.stderr
    found = {path.parts[-3]: path.read_text() for path in data.glob("repo/*/conf/x.txt")}
    assert found == {
        "acme_daily_v1": "branch",
        "acme_daily_only": "conf-v1",
        f"acme_daily_{repository.first}": "conf-v1",
    }
