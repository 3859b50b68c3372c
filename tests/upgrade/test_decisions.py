"""The sheets and decision files of each release still work after an upgrade."""

import json

import pytest

from cronledger.store.base import Store
from tests.upgrade.fixtures import RELEASES

every_release = pytest.mark.parametrize("release", RELEASES)


def carry_out(cli, tasks, envs):
    assert cli.result("publish", tasks, "panel")["tasks"] == 3
    assert cli.result("env", "plan", envs, "panel")["status"] == "created"
    assert cli.result("env", "apply", "--project", "third")["tasks"] == 3
    assert cli.ok("env", "get", "COOKIE", "--project", "third") == "first&second\n"
    assert cli.result("verify")["status"] == "ok"


@every_release
def test_its_sheets_are_signed_and_published(upgraded):
    upgraded.ok("sign", "third-tasks.sheet", "panel", "-o", "tasks")
    upgraded.ok("env", "sign", "third-envs.sheet", "panel", "-o", "envs")
    carry_out(upgraded, "tasks", "envs")


@every_release
def test_its_waiting_decisions_are_published_while_they_live(upgraded, monkeypatch):
    """They expired long ago, so each is then judged as of the moment when it was signed."""
    files = ("third-tasks.decision", "third-envs.decision")
    upgraded.refused("decision_expired", "publish", files[0], "panel")
    headers = [(upgraded.folder / name).read_text().partition("\n")[0] for name in files]
    signed_at = (json.loads(header)["issuedAtMs"] for header in headers)
    monkeypatch.setattr(Store, "now_ms", lambda _: next(signed_at))
    carry_out(upgraded, *files)
