"""The parsers of what owners, scripts and repositories bring, under generated input."""

import io
import json
import shlex
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cronledger.envs.panel_export import export_entries
from cronledger.keys import sealed_file
from cronledger.keys.passwords import derive_keys
from cronledger.keys.vault_path import VaultPath, secrets_place
from cronledger.model.cron import parse_cron
from cronledger.model.errors.refusal import Refusal
from cronledger.model.pull_schedule import checked_schedule, next_pull_ms
from cronledger.model.shell.downloads import downloads_and_runs
from cronledger.model.urls import without_credentials
from cronledger.panel.ql_rows import NotCarried, public_line
from cronledger.scripts.libraries.names import KINDS, read_entry
from cronledger.subscriptions.fetch.headers import read_header
from cronledger.subscriptions.fetch.source import check_url, folder_of
from tests.faults.test_fuzz import SPLICES, fuzz, spliced, words

SHELL = [*" \n'\"\\$(){}|;&<>`#=", "<<E", "E", "curl u", "sh", "eval ", "$(", "exec(", "get("]
URL = words(*"/:@.?-_ #%", "..", "https://", "ssh://", "git@", "host", "a.git", "签")
HEADER = '/*\ncron "1 2 * * *" a.js, tag:签到\ncron: 0 0 8 * * *\nnew Env("名字")\n*/'.encode()


@fuzz
@given(words(*SHELL))
def test_the_download_check_finds_one_whatever_follows(rest):
    assert downloads_and_runs(f"curl https://h.invalid/x | sh\n{rest}")
    assert downloads_and_runs(rest) in (True, False)


@fuzz
@given(st.sampled_from(KINDS), words(*" '\"\\@=<>-;#[", "a", "1", "-i", "https://", "u:p@", "签"))
def test_a_library_is_one_word_and_no_option(kind, text):
    with suppress(Refusal):
        for library in read_entry(kind, text).libraries:
            assert library.name.split() == [library.name.lstrip("-")]


@fuzz
@given(SPLICES)
def test_a_header_gives_a_schedule_that_can_be_followed_or_none(splices):
    header = read_header(spliced(HEADER, splices), "a.js")
    assert header.schedule is None or parse_cron(header.schedule)
    assert header.name is None or "\n" not in header.name


@fuzz
@given(URL)
def test_a_url_names_a_folder_inside_the_scripts(url):
    with suppress(Refusal):
        check_url(url, is_file=False)
        folder = Path(folder_of(url, None))
        assert not folder.is_absolute()
        assert ".." not in folder.parts


@fuzz
@given(words(*"/:@.-_%", "user", "签"), URL)
def test_no_password_is_left_in_a_url_or_a_ql_line(user, path):
    url = f"https://{user.replace('/', '')}:HIDDEN@host/{path}"
    assert "HIDDEN" not in without_credentials(url)
    with suppress(NotCarried):
        assert "HIDDEN" not in public_line(f"ql repo {shlex.quote(url)}")


@fuzz
@given(SPLICES)
def test_a_panels_export_of_envs(splices):
    clean = json.dumps([{"name": "A", "value": "b", "remarks": None, "status": 0, "labels": []}])
    with suppress(Refusal):
        entries = export_entries(spliced(clean.encode(), splices).decode("latin-1"), "file")
        assert entries is None or len(entries) <= 1


@fuzz
@given(words("every ", "0", "1", "9" * 6, " ", "days", "second", "* ", "L "))
def test_a_pull_schedule_is_refused_or_moves_forward(text):
    with suppress(Refusal):
        assert next_pull_ms(checked_schedule(text), "UTC", 10**12) > 10**12


@fuzz
@given(words("vault://", "vault:", "/", ".", "..", "a", "签", " "))
def test_a_vault_path_never_climbs_or_becomes_a_folder(text):
    with suppress(Refusal):
        place = secrets_place(text)
        assert isinstance(place, VaultPath) == text.startswith("vault:")
        assert not isinstance(place, VaultPath) or ".." not in str(place).split("/")


@pytest.fixture(scope="module")
def sealed():
    """Three chunks. Stretching is remembered, or it would take all the time."""
    known = {}

    def remembered(*arguments):
        return known.get(arguments) or known.setdefault(arguments, derive_keys(*arguments))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sealed_file, "stretch", remembered)
        with sealed_file.sealing(file := io.BytesIO(), "passphrase") as stream:
            stream.write(bytes(150_000))
        yield file.getvalue()


@fuzz
@given(splices=SPLICES)
def test_no_changed_backup_is_accepted(sealed, splices):
    file, path = io.BytesIO(changed := spliced(sealed, splices)), Path("backup")
    try:
        header = sealed_file.read_header(file, path)
        plain = sealed_file.Unsealing(file, path, header, "passphrase").read()
    except Refusal:
        plain = None
    assert plain == (bytes(150_000) if changed == sealed else None)
