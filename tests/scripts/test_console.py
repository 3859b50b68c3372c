"""Scripts, and the subscriptions that bring them."""

import io

import pytest

from tests.support.console_client import P
from tests.support.git_host import script

S, ONE = f"{P}/scripts", f"{P}/subscriptions/1"


def upload(browser, *files, **fields):
    sent = [(io.BytesIO(content), name) for name, content in files]
    return browser.post(f"{S}/upload?path=我的", {"files": sent, **fields})


def test_a_script_is_uploaded_edited_and_made_a_task(cli, owner, data):
    path, edit = data / "scripts/我的/a b.py", f"{S}/edit?path=我的/a b.py"
    saved = b"\xef\xbb\xbf" + script(name="签到").replace("\n", "\r\n").encode()
    page = owner.then(upload(owner, ("a b.py", saved)))
    assert upload(owner, ("new.py", b""), ("a b.py", b"other")).status == 409
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], saved)

    opened = owner.get(edit)
    owner.save(edit, opened, text=opened.value("text").replace("ok", "fine"))
    assert path.read_bytes() == saved.replace(b"ok", b"fine")
    conflict = owner.send(edit, opened, text="mine")
    assert (conflict.status, "fine" in conflict.about("text"), b"fine" in path.read_bytes()) == (
        409,
        True,
        True,
    )

    owner.save(next(link for link in page.links if "tasks/new" in link))
    task = cli.result("task", "show", "签到")
    assert task["triggers"][0]["expression"] == "1 2 3 4 *"
    assert "fine" in cli.spawn("task", "run", "签到").communicate()[0]
    owner.press(page.button("remove"))
    assert "my last words" in owner.send(edit, opened, text="my last words").text
    assert not path.exists()


@pytest.mark.only("sqlite")
def test_nothing_leads_out_of_the_folder_and_no_bytes_are_lost(cli, owner, data):
    (data / "scripts/link").symlink_to(cli.home)
    (data / "scripts/gbk.py").write_bytes(saved := "# 签到".encode("gbk"))
    for path in ("../config", "link/store.sqlite"):
        for page in ("", "/file", "/download", "/edit"):
            assert owner.get(f"{S}{page}?path={path}").status == 400
    assert upload(owner, ("../../out.py", b"")).status == 400
    assert "exists" in owner.send(f"{S}/new", name="gbk.py").about("name")
    assert owner.post(f"{S}/edit?path=gbk.py", {"text": "x"}).status == 400
    assert owner.client.get(f"{S}/download?path=gbk.py").data == saved
    assert upload(owner, ("big", bytes(9 * 2**20))).status == 413


def test_a_pasted_line_is_reviewed_approved_and_rolled_back(cli, owner, host, data):
    def pulled():
        """As `serve` would, since the console has queued it."""
        assert cli.result("subscription", "show", 1)["activity"] == "queued"
        cli.ok("subscription", "pull", 1)
        return owner.get(ONE)

    def review(page):
        return owner.get(next(link for link in page.links if "differences" in link))

    files = {"jd_a.py": script(prints="first"), "other.py": script()}
    repository = host.repository("owner/repo.git", files)
    path = data / "scripts/owner_repo_main/jd_a.py"
    line = f'ql repo {repository.url} “jd_|jx_” "" "" "main"\r\n'
    owner.save(f"{P}/subscriptions/new", url=line, name="日常", needs_review="on")
    found = cli.result("subscription", "show", 1)
    assert [found[key] for key in ("name", "whitelist", "branch", "pulling")] == [
        "日常",
        "jd_|jx_",
        "main",
        True,
    ]
    owner.press(review(pulled()).button("approve"))
    pulled()

    repository.commit({"jd_a.py": script(prints="second\u202e")})
    owner.press(f"{ONE}/pull")
    read = review(pulled())
    assert '+print("second\\u202e")' in read.text
    repository.commit({"jd_a.py": script(prints="third")})
    owner.press(f"{ONE}/pull")
    waiting = pulled()
    assert owner.post(read.button("approve")).status == 404
    assert "first" in path.read_text()
    owner.press(review(waiting).button("approve"))
    page = pulled()
    assert "third" in path.read_text()

    owner.press(page.button("roll-back"))
    assert ("held at an earlier commit" in pulled().text, "first" in path.read_text()) == (
        True,
        True,
    )
    owner.press(f"{ONE}/release")
    assert "1 task archived" in owner.press(f"{ONE}/remove", with_work="on").text
    assert not path.exists()


@pytest.mark.only("sqlite")
def test_long_differences_come_whole_over_several_pages(cli, owner, host):
    lines = [f"# {number} 长" for number in range(3000)]
    repository = host.repository(
        "owner/repo.git", {"a.py": "\n".join(lines) + "\n" + "x" * 100_000 + "\n"}
    )
    cli.ok("subscription", "add", repository.url, "--review")
    cli.ok("subscription", "pull", 1)
    pages = [owner.get(f"{ONE}/differences?new={repository.first}")]
    while later := [link for link in pages[-1].links if "start=" in link and "lang=" not in link]:
        pages.append(owner.get(later[0]))
    shown = "".join(page.html.partition('"diff card">')[2].partition("</pre>")[0] for page in pages)
    assert [line for line in lines if shown.count(f"+{line}<") != 1] == []
    assert shown.count("x") - shown.count("index") == 100_000


def test_a_subscriptions_login_is_kept_and_never_shown(cli, owner, host):
    repository, edit = host.repository("secret/repo.git", {"a.py": script()}), f"{ONE}/edit"
    user, password = host.login
    for field, text in {
        "url": "ql repo 'x",
        "schedule": "daily",
        "whitelist": "(",
        "branch": "-b",
    }.items():
        page = owner.send(f"{P}/subscriptions/new", **{"url": repository.url, field: text})
        assert (
            page.status,
            page.value(field),
            'role="alert"' in page.html.partition(f'"about-{field}">')[2][:300],
        ) == (400, text, True)
    owner.save(f"{P}/subscriptions/new", url=repository.url, username=user, password=password)
    opened = owner.get(edit)
    assert password not in opened.html
    owner.save(edit, opened, name="mine")
    assert owner.send(edit, opened, name="stale").status == 409
    cli.ok("subscription", "pull", "mine")
    owner.save(edit, forgets="on")
    cli.refused("source_wants_a_login", "subscription", "pull", "mine")


def test_the_overview_leads_to_a_replaced_edit_and_its_history_brings_it_back(cli, owner, pulled):
    (pulled / "a.py").write_bytes(mine := "# 我的\r\n".encode())
    cli.ok("subscription", "pull", 1)

    def follow(page, part):
        found = owner.get(next(link for link in page.links if part in link))
        assert found.status == 200, found.text
        return found

    history = follow(follow(owner.get(f"{P}/"), "scripts/changes"), "scripts/history")
    assert "-# 我的" in follow(history, "scripts/version?").text
    owner.press(history.button("scripts/restore"))
    assert (pulled / "a.py").read_bytes() == mine
    older = owner.get(f"{S}/history?path=acme_daily/a.py&before=2")
    assert ("Version 2" in older.text, "Newest" in older.text) == (False, True)
