"""Reviewing a commit: nothing buries a script's change, and nothing is hidden unsaid."""

import random

import pytest

from tests.support.console_client import P
from tests.support.git_host import Link, Program, script

PNG = b"\x89PNG\0" + random.Random(1).randbytes(300_000)


def test_the_list_comes_first_and_names_what_is_folded(cli, owner, scripts, host):
    files = {"z.py": script(), "old.py": script(), "linked.py": Link("data"), "data": "1\n"}
    repository = host.repository("acme/daily.git", files)
    cli.ok("subscription", "add", repository.url, "--blacklist", "util", "--dependences", "util")
    cli.ok("subscription", "pull", 1)
    cli.ok("subscription", "edit", 1, "--review")
    new = repository.commit(
        {
            "a.png": PNG,
            "bundle.js": "var minified;" * 9000,
            "data": "behind_the_link()\n",
            "nul.sh": "#\0\nafter_the_nul\n",
            "old.py": None,
            "run": Program("from_the_checkout\n"),
            "util.py": "diff --git a/000000 b/000000\n",
            "z.py": script(prints="changed"),
        }
    )
    cli.ok("setting", "set", "pull-extensions", "js py sh")
    cli.ok("subscription", "pull", 1)

    keys = ("change", "role", "bulk", "lines_added", "lines_removed")
    found = cli.result("subscription", "diff", 1)["files"]
    facts = {each["path"]: tuple(each[key] for key in keys) for each in found}
    assert facts.pop("a.png")[:3] == ("added", "checkout", "binary")
    assert facts == {
        "bundle.js": ("added", "script", "minified", 1, 0),
        "data": ("changed", "checkout", None, 1, 1),
        "linked.py": ("changed", "script", None, 1, 1),
        "nul.sh": ("added", "script", None, 2, 0),
        "old.py": ("removed", "script", None, 0, 5),
        "run": ("added", "checkout", None, 1, 0),
        "util.py": ("added", "helper", None, 1, 0),
        "z.py": ("changed", "script", None, 1, 1),
    }

    path = f"{P}/subscriptions/1/differences?old={repository.first}&new={new}"
    page, said = owner.get(path), cli.ok("subscription", "diff", 1)
    for text in (page.text, said):
        assert "3 added, 2 changed, 1 removed" in text
        assert (
            text.index("a.png") < text.index("+behind_the_link") < text.index('+print("changed")')
        )
        assert "+after_the_nul" in text
        assert ("var minified" in text, "from_the_checkout" in text) == (False, False)
    assert "1 listed file is not shown" in page.text
    assert "Not shown: 1 bulky installed file, and 3 files only in the checkout" in said
    assert "--- a/z.py\n+++ b/z.py\n" in said

    def follow(part):
        return owner.get(next(link for link in page.links if part in link)).text

    assert "var minified" in follow("path=bundle.js")
    assert "+from_the_checkout" in follow("checkout=1")
    assert "var minified" in cli.ok("subscription", "diff", 1, "--path", "bundle.js")
    assert b"+from_the_checkout" in cli.run("subscription", "diff", 1, "--all").stdout_bytes
    cli.refused("file_does_not_differ", "subscription", "diff", 1, "--path", "absent")


@pytest.mark.only("sqlite")
def test_many_files_come_whole_over_several_pages(cli, owner, scripts, host):
    files = {f"s{number}.py": f"# {number} 长\n" * 30 for number in range(120)}
    repository = host.repository("acme/daily.git", files)
    cli.ok("subscription", "add", repository.url, "--review")
    cli.ok("subscription", "pull", 1)
    path = f"{P}/subscriptions/1/differences?new={repository.first}"
    pages = [owner.get(path)]
    while later := [link for link in pages[-1].links if "start=" in link and "lang=" not in link]:
        pages.append(owner.get(later[0]))
    shown = "".join(page.html for page in pages)
    assert {shown.count(f"+# {number} 长<") for number in range(120)} == {30}
    lists = [owner.get(f"{path}&page={page}").links for page in (1, 2, 3)]
    assert len({link for links in lists for link in links if "path=" in link}) == 120
