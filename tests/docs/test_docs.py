"""The docs say what the product does."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.generate import DOCS, PAGES
from tests.rules import rules_of

ROOT = DOCS.parent


def text_of(folder, pattern):
    return "\n".join(path.read_text("utf-8") for path in sorted(folder.rglob(pattern)))


def rules():
    return rules_of("sqlite") | rules_of("postgres")


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    assert (DOCS / name).read_text("utf-8") == PAGES[name](), "run `make generated`"


def test_the_readmes_transcript_is_the_demos(tmp_path):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    demo = subprocess.run(
        ["sh", DOCS / "example" / "demo.sh", tmp_path / "demo"],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=True,
    )
    transcript = re.search(r"(?s)```console\n(.*?)```", (ROOT / "README.md").read_text("utf-8"))
    assert demo.stdout.startswith(transcript[1])


def test_every_rule_is_documented():
    documented = set(re.findall(r"`(\w+)`", (DOCS / "invariants.md").read_text("utf-8")))
    assert {rule for rule in rules() - documented if not rule.endswith("_append_only")} == set()


def test_every_rule_is_named_in_a_raw_sql_test():
    tested = set(re.findall(r'"(\w+)"', text_of(ROOT / "tests", "test_sql_*.py")))
    tested |= {f"{table}_append_only" for table in tested}
    assert rules() - tested == {"database_is_utf8"}  # which no migrated store can break


def anchors_of(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS.glob("*.md")]
    link = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")
    links = {
        (page.parent / path if path else page, anchor)
        for page in pages
        for path, anchor in link.findall(page.read_text("utf-8"))
    }
    assert links
    assert [path for path, _ in links if not path.exists()] == []
    assert [(path, name) for path, name in links if name and name not in anchors_of(path)] == []
