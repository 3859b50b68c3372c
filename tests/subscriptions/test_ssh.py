"""What was learnt from a real sshd, without one."""

import io

import pytest

from cronledger.subscriptions.fetch.programs import Ended
from cronledger.subscriptions.fetch.repository import _refusal_for
from cronledger.subscriptions.fetch.source import Remote


@pytest.mark.parametrize("form", ["{}git.example:acme/{}.git", "ssh://{}git.example:2/acme/{}.git"])
def test_the_user_stays_when_the_url_that_is_shown_is_edited(form):
    moved = Remote(form.format("git@", "old")).at(form.format("", "new"))
    assert moved.url == form.format("git@", "new")


@pytest.mark.parametrize(
    "errors",
    ["@@@@@\r\n@    THE CAUSE    @\r\n@@@@@\r\n", "Warning: Permanently added\r\nTHE CAUSE\r\n"],
)
def test_the_cause_is_found_among_what_ssh_says(errors):
    assert ": THE CAUSE." in str(_refusal_for(Ended(128, io.BytesIO(), errors), Remote()))


@pytest.mark.parametrize(
    ("code", "errors"),
    [
        ("source_host_key_changed", "@    WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED!     @"),
        ("source_wants_a_login", "git@git.example: Permission denied (publickey)."),
        ("source_not_found", "ERROR: Repository not found."),
        ("source_unreachable", "ssh: connect to host git.example port 22: Connection refused"),
        ("git_failed", "fatal: Unable to create temporary file 'tmp_pack_a': Permission denied"),
    ],
)
def test_the_code_is_found_in_what_ssh_and_git_say(code, errors):
    errors += "\nfatal: Could not read from remote repository.\n"
    assert _refusal_for(Ended(128, io.BytesIO(), errors), Remote()).code == code
