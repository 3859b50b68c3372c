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
