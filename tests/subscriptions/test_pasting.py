"""Subscriptions from pasted lines, and filters that match nothing. No pasted URL is fetched."""

import pytest

from tests.support.console_client import P
from tests.support.git_host import script

A, B = "https://git.example/acme/a.git", "https://git.example/acme/b.git"
NEW, ONE, DAILY = f"{P}/subscriptions/new", f"{P}/subscriptions/1", "every 1 days"
sqlite = pytest.mark.only("sqlite")


def listed(cli, *keys):
    return [tuple(each[key] for key in keys) for each in cli.records("subscription", "list")]


@sqlite
def test_a_line_as_people_paste_it(cli):
    texts = {
        'ql repo URL "a_|b_" "" "" main # it\'s 京东': DAILY,
        '\ufeff# 京东\r\n\r\nql repo URL "a_|b_" "" "" "main"#备注\r\n': DAILY,
        "ql\xa0repo\u3000URL\xa0“a_｜b_” “” ‘’ main\u200b": DAILY,
        "```sh\n$ ql repo URL \\ \r\n  a_|b_ '' '' \\\n main\n```": DAILY,
        "docker exec -it qinglong ql repo 'URL' a_\\|b_ '' '' main >/dev/null 2>&1": DAILY,
        "`ql repo URL 'a_|b_' '' '' main`": DAILY,
        "0 */6 * * * ql repo URL 'a_|b_' '' '' main": "0 */6 * * *",
        "定时：5 3 * * 1 命令：ql repo URL 'a_|b_' '' '' main;": "5 3 * * 1",
    }
    urls = [f"https://git.example/acme/r{number}.git" for number in range(len(texts))]
    for url, text in zip(urls, texts, strict=True):
        cli.ok("subscription", "add", "-", input=text.replace("URL", url))
    assert listed(cli, "url", "whitelist", "blacklist", "branch", "schedule") == [
        (url, "a_|b_", None, "main", schedule)
        for url, schedule in zip(urls, texts.values(), strict=True)
    ]


@sqlite
def test_other_ways_to_give_several(cli):
    cli.ok("subscription", "add", "ql", "repo", A, "#x y", "", "", "dev", "--blacklist", "z")
    cli.ok("subscription", "add", f"ql repo {B} x && ql repo {B} y ql repo {B} y")
    cli.ok("subscription", "add", f"# mine\n{A}\xa0# first\n")
    assert listed(cli, "alias", "whitelist", "blacklist") == [
        ("acme_a_dev", "#x y", "z"),
        ("acme_b", "x", None),
        ("acme_b~2", "y", None),
        ("acme_a", None, None),
    ]


def test_two_lines_are_added_whole_or_not_at_all(cli, owner):
    first = f"ql repo {A} a '' '' '' '' http://me:HIDDEN@proxy.invalid:1\n"
    for second, words in {
        f"ql repo {B} '('": "whitelist cannot be used",
        f"ql repo {B} 'b": "quote is not closed",
        '"b" "" ""': "rest of the line before",
        f"ql repo {B} && rm x": "another command",
        f"ql repo {B} a b c d e f g": "too many words",
        f"61 * * * * ql repo {B}": "no schedule",
        "ql repo": "no URL",
    }.items():
        about = owner.send(NEW, url=first + second).about("url")
        assert (about.startswith("Line 2: "), words in about) == (True, True), about
    elsewhere = f"{first}ql raw https://other.example/x/y.js"
    assert "several hosts" in owner.send(NEW, url=elsewhere, username="me").about("username")
    cli.refused("filter_invalid", "subscription", "add", f"{first}ql repo {B} '('")
    cli.refused("ql_line_unknown", "subscription", "add", f"# {first}")
    assert listed(cli, "id") == []

    assert "2 subscriptions added" in owner.save(NEW, url=elsewhere, name="mine").text
    assert listed(cli, "name", "kind", "activity") == [
        ("mine", "public-repo", "queued"),
        ("mine 2", "file", "queued"),
    ]


def test_a_filter_that_leaves_no_script_fails_and_says_what_is_there(cli, owner, repository):
    repository.commit({"tool.rb": "1"})
    cli.ok("subscription", "add", repository.url, "--name", "日常")
    for whitelist, blacklist, words in (
        ("tool", "", "extensions `js"),
        ("", "py", "blacklist `py` leaves out all 3"),
        ("jd_", "", "whitelist `jd_` matches no file. The repository has 3 to choose from: `a.py`"),
    ):
        cli.ok("subscription", "edit", 1, "--whitelist", whitelist, "--blacklist", blacklist)
        assert words in cli.refused("filter_matches_nothing", "subscription", "pull", 1)
    assert cli.sql("select count(*) from pulls") == [(0,)]
    page = owner.get(f"{ONE}?lang=zh")
    assert "白名单 jd_ 没有匹配到任何文件。仓库中有 3 个可选的文件： a.py" in page.text
    overview = owner.get(f"{P}/").text
    assert ("订阅“日常”" in overview, "filter_matches" in overview) == (True, False)

    filters = ("--whitelist", "^a", "--blacklist", "old", "--dependences", "utils")
    cli.ok("subscription", "edit", 1, *filters)
    assert len(cli.result("subscription", "pull", 1)["unmatched"]) == 2
    page = owner.get(f"{ONE}?lang=en").text
    assert "Whitelist ^a Blacklist old Matches no file Helper files utils Extensions js" in page
    assert "It finds no helper file" in page
    cli.ok("subscription", "edit", 1, "--whitelist", "^A")
    cli.refused("filter_matches_nothing", "subscription", "pull", 1)


@sqlite
def test_a_pull_that_may_have_no_script_is_not_green(cli, owner, host):
    repository = host.repository("a/b.git", {"a.py": script(), "utils.py": ""})
    cli.ok("subscription", "add", repository.url, "--whitelist", "none", "--dependences", "utils")
    assert "warning: the whitelist `none`" in cli.ok("subscription", "pull", 1)
    assert "warning: the whitelist `none`" in cli.ok("subscription", "show", 1)
    assert "empty" in cli.ok("subscription", "list")
    assert "No scripts" in owner.get(f"{P}/subscriptions").text
    assert "It finds no script" in owner.get(ONE).text
