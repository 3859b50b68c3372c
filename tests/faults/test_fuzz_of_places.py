"""URLs, `ql` lines and Vault's paths, under generated input."""

import re
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronledger.keys.vault_path import VaultPath, secrets_place
from cronledger.model.errors.refusal import Refusal
from cronledger.model.urls import without_credentials
from cronledger.panel.ql_rows import NotCarried, public_line, ql_calls
from cronledger.subscriptions.fetch.source import check_url, folder_of
from tests.faults.generated import SECRET, assert_refused_as, fuzz, one_of, words

NAME = st.builds("{}{}".format, one_of(*"aZ0_"), words(*"aZ0_-"))
HOST = one_of("git.invalid", "a-b.git.invalid:8443", "127.0.0.1:3000")
# The panel splices a password in unescaped.
LOGIN = st.builds(f"{{}}:{SECRET}{{}}@".format, NAME, words(*"@:/%#.-a")) | one_of(f"{SECRET}@", "")
JUNK = words(*"/:@.?-_ #%", "..", "https://", "ssh://", "git@", "host", "a.git", "签")


@fuzz
@given(
    st.builds("{}://{}{}/".format, one_of("http", "https"), LOGIN, HOST)
    | one_of("git@git.invalid:", "ssh://git@git.invalid:22/", "file:///srv/"),
    NAME,
    NAME,
    one_of("", ".git", ".git/"),
    st.none() | NAME,
)
def test_a_url_names_the_folder_of_its_owner_and_repository(start, owner, name, ending, branch):
    url = f"{start}{owner}/{name}{ending}"
    if re.search("://[^/]*@", start.partition("://")[2]):  # git would take it for a second URL
        with pytest.raises(Refusal) as refused:
            check_url(url, is_file=False)
        assert_refused_as(refused.value, "url_shows_a_credential")
        return
    check_url(url, is_file=False)
    assert folder_of(url, branch) == f"{owner}_{name}" + (f"_{branch}" if branch else "")


@fuzz
@given(one_of("", f"https://me:{SECRET}@host/", f"ssh://me:{SECRET}@host/", "git@host:"), JUNK)
def test_junk_is_no_url_or_names_a_folder_inside_the_scripts(start, rest):
    try:
        check_url(start + rest, is_file=False)
        folder = Path(folder_of(start + rest, None))
    except Refusal as refusal:
        assert_refused_as(refusal, "url_invalid", "url_shows_a_credential", "folder_name_invalid")
    else:
        assert not folder.is_absolute()
        assert ".." not in folder.parts
        assert SECRET not in str(folder)


@fuzz
@given(LOGIN, HOST, NAME, st.lists(words(*"a|_ 签"), max_size=4))
def test_a_url_and_a_ql_line_lose_the_login_and_nothing_else(login, host, name, filters):
    url, public = f"https://{login}{host}/{name}.git", f"https://{host}/{name}.git"
    assert without_credentials(url) == public
    filters = [f"a{text}" for text in filters]
    line = public_line(shlex.join(["ql", "repo", url, *filters]))
    assert ql_calls(line) == [["repo", public, *filters]]


@fuzz
@given(words(*":@.-_%'", "user", "签"), JUNK)
def test_no_password_is_left_in_a_junk_url_or_ql_line(user, path):
    url = f"https://{user}:{SECRET}@host/{path}"
    assert SECRET not in without_credentials(url)
    try:
        shown = public_line(f"ql repo {shlex.quote(url)}")
    except NotCarried as error:
        shown = str(error)
    assert SECRET not in shown


PARTS = st.lists(st.builds("{}{}".format, NAME, one_of("", ".", ".v2")), min_size=2, max_size=5)


@fuzz
@given(PARTS, one_of("", "/"))
def test_a_vault_path_has_its_mount_and_its_path(parts, ending):
    text = "vault://" + "/".join(parts)
    place = secrets_place(text + ending)
    assert (place, str(place)) == (VaultPath(parts[0], "/".join(parts[1:])), text)


@fuzz
@given(PARTS, st.integers(0, 1), one_of("..", ".", "", " ", "签", f"me:{SECRET}@a", "a" * 240))
def test_a_vault_path_with_a_bad_part_is_refused(parts, place, bad):
    parts.insert(place, bad)
    with pytest.raises(Refusal) as raised:
        secrets_place("vault://" + "/".join(parts))
    assert_refused_as(raised.value, "secrets_place_invalid")


@fuzz
@given(one_of("vault:", "vault:/", "VAULT://", "Vault:", "valut://", "https://"), PARTS)
def test_a_misspelt_vault_path_never_becomes_a_folder(start, parts):
    assert secrets_place("/".join(parts)) == Path(*parts)
    with pytest.raises(Refusal) as raised:
        secrets_place(start + "/".join([*parts, SECRET]))
    assert_refused_as(raised.value, "secrets_place_invalid")
