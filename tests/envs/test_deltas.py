"""An edit stores what it changed, and nothing that is done to a store loses a version by that."""

import random
import re
from contextlib import contextmanager

import pytest

from cronledger.cli.common.global_options import GlobalOptions
from cronledger.keys.env_chain import next_delta, read_chain
from cronledger.keys.secret_ref import SecretRef
from cronledger.model.environment import Bundle, EnvRow, RowDetails
from cronledger.store.base import Role
from tests.runs.test_retention import finish_round, retention_of
from tests.support.cookies import ROUND, CookieTool, cookie, stored_bytes
from tests.support.panels import make_panel

PRUNE_ALL = ("env", "prune", "--older-than", "0", "--yes")


@pytest.fixture
def tool(api):
    return CookieTool(api, rows=40)


@contextmanager
def secrets_of(cli):
    options = GlobalOptions(cli.env["CRONLEDGER_HOME"], cli.env.get("CRONLEDGER_DB"))
    with options.actor(Role.OPERATOR) as actor:
        yield options.secret_store(actor.store)


def ref(version):
    return SecretRef("default", "environment", version)


def require_just(cli, tool, versions):
    """Those versions open, and no secret that is left holds any other value."""
    with secrets_of(cli) as secret_store:
        for version in versions:
            rows = secret_store.chain(str(ref(version)))[-1].bundle.rows
            assert [row.value for row in rows] == tool.versions[version]
        every = [each for n in tool.versions for each in (ref(n), ref(n).whole_copy)]
        if cli.engine == "sqlite":
            left = [each for (each,) in cli.sql("select secret_ref from secret_envelopes")]
        else:
            by_name = {each.file_name: str(each) for each in every}
            left = [by_name[name] for name in secret_store.custody.names()]
        plain = b"".join(map(secret_store.read, left)).decode()
    wanted = {value for version in versions for value in tool.versions[version]}
    assert set(re.findall('pt_key=[^"]+', plain)) == wanted


def test_a_write_adds_under_four_kib_with_its_share_of_a_whole_version(cli, api):
    tool = CookieTool(api)
    before = stored_bytes(cli)
    tool.refresh(ROUND)
    assert (stored_bytes(cli) - before) / ROUND < 4096
    assert cli.sql("select count(*), max(depth) from environment_bases") == [(ROUND - 1, 4)]
    require_just(cli, tool, tool.versions)


def test_any_edit_reads_back_from_its_chain():
    dice, kept, chain, bundle = random.Random(1), {}, [], Bundle()
    for version in range(1, 400):
        rows = bundle.rows
        for _ in range(dice.randrange(3) if rows else 60):
            row = bundle.add(EnvRow(0, "A", cookie() + "\udcff", None, True, origin=(1, None)))
            bundle.details[row.id] = RowDetails(position=dice.randrange(9))
        rows.insert(dice.randrange(len(rows)), rows.pop()._replace(remark=str(version)))
        bundle.details.pop(rows.pop(dice.randrange(len(rows))).id)
        bundle.details[dice.choice(rows).id] = RowDetails(is_pinned=True, changed_at_ms=version)
        whole = bundle.to_bytes()
        delta = next_delta(chain, bundle, len(whole))
        kept[ref(version)] = delta.plain if delta else whole
        chain = read_chain(kept.__getitem__, ref(version))
        assert (chain[-1].bundle, len(chain) <= 5) == (bundle, True)
    assert sum(b"env-delta" in plain for plain in kept.values()) > 380


def test_pruning_leaves_no_replaced_value_in_a_base(cli, tool):
    tool.refresh(9)
    assert cli.result(*PRUNE_ALL)["pruned"] == list(range(1, 10))
    require_just(cli, tool, [10])
    cli.refused("secret_pruned", "env", "restore", 1)
    tool.refresh(3)
    assert cli.result(*PRUNE_ALL)["pruned"] == [10, 11, 12]
    require_just(cli, tool, [13])
    cli.ok("verify")


def test_expiry_keeps_twenty_versions_and_no_value_of_any_other(cli, tool):
    for writes in (26, 4):
        tool.refresh(writes)
        with secrets_of(cli) as secret_store:
            finish_round(retention_of(cli, 0), secret_store.store)
        require_just(cli, tool, list(tool.versions)[-20:])
    changes = [entry["changes"] for entry in cli.records("env", "history", "--limit", 19)]
    assert [[each["what"] for each in entry] for entry in changes] == [[["value"]]] * 19
    cli.ok("env", "restore", 12, "--yes")
    assert cli.ok("env", "get", "COOKIE").strip() == "&".join(tool.versions[12])


def test_the_newest_needs_no_old_key_after_a_rotation(cli, tool):
    tool.refresh(3)
    old = cli.records("keys", "list")[-1]["id"]
    cli.ok("keys", "rotate")
    tool.refresh(2)
    cli.ok("keys", "retire", old, "--destroy", "--yes")
    assert cli.ok("env", "get", "COOKIE").strip() == "&".join(tool.values)
    assert cli.result(*PRUNE_ALL)["versions"] == 6


def test_a_key_that_another_store_has_rotated_starts_a_new_chain(cli, tool):
    tool.refresh(2)
    with secrets_of(cli) as secret_store:
        old = secret_store.keyring.active().key_id
        secret_store.keyring.rotate()
    cli.refused("key_is_needed", "keys", "retire", old, "--destroy", "--yes")
    tool.refresh(1)
    cli.ok("keys", "retire", old, "--destroy", "--yes")
    assert cli.ok("env", "get", "COOKIE").strip() == "&".join(tool.values)


def test_a_rollback_goes_back_to_a_version_whose_base_was_pruned(cli, tool):
    tool.refresh(3)
    tasks = [{"command": "task a.js", "schedule": "@once"}]
    panel = make_panel(cli.folder / "panel.sqlite", tasks, [("OTHER", "x", {})])
    cli.ok("adopt", panel, "--yes")
    assert cli.result(*PRUNE_ALL)["pruned"] == [1, 2, 3]
    cli.ok("env", "rollback", "--yes")
    tool.refresh(2)
    assert cli.ok("env", "get", "COOKIE").strip() == "&".join(tool.values)


@pytest.mark.only("postgres")
def test_a_file_that_outlasts_its_version_is_not_built_on(cli, tool):
    tool.refresh(4)
    files = {path: path.read_bytes() for path in cli.home.glob("secrets/*/*")}
    cli.ok(*PRUNE_ALL)
    for path, content in files.items():  # as after a kill between the commit and their removal
        path.write_bytes(content)
    tool.refresh(1)
    cli.ok(*PRUNE_ALL)
    require_just(cli, tool, [6])


@pytest.mark.only("postgres")
def test_a_lost_base_is_reported_though_the_newest_file_is_there(cli, tool):
    tool.refresh(2)
    cli.ok("env", "list")
    next(cli.home.glob(f"secrets/*/{ref(1).file_name}")).unlink()
    cli.refused("verify_failed", "verify")
    cli.refused("secret_file_missing", "env", "disable", "--row", 1)
