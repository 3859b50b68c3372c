"""What goes wrong on a managed server: cutovers, restores, service files and statistics."""

import pytest

from cronledger.store.base import Role
from cronledger.store.postgres_settings import connection_settings
from tests.support.panels import make_panel

pytestmark = pytest.mark.only("postgres")


def test_after_a_cutover_with_no_sequences_nothing_writes_until_migrate(cli, panel):
    cli.ok("adopt", panel, "--yes")
    cli.ok("env", "set", "A", input="1")
    for name, writes in (("secret_versions", True), ("audit_events_audit_key_seq", False)):
        cli.sql(f"alter sequence {name} restart")
        assert name in cli.refused("store_sequences_lag", "db", "status")
        assert f"sequence_is_behind: {name}" in cli.run("verify").stdout
        assert (cli.run("task", "disable", "1").exit_code == 0) == writes
    cli.ok("db", "migrate", *cli.as_user("owner"))
    assert cli.result("db", "status", *cli.as_user("owner"))["status"] == "ready"
    assert cli.result("verify", *cli.as_user("owner"))["secrets"] == 1
    cli.ok("task", "enable", "1")


def test_whatever_libpq_is_told_outranks_our_defaults(tmp_path, monkeypatch):
    def settings(url):
        found = connection_settings(url, Role.RUNTIME)
        return [
            found[name] for name in ("connect_timeout", "keepalives_idle", "target_session_attrs")
        ]

    (services := tmp_path / "services").write_text("[a]\nconnect_timeout=2\nkeepalives_idle=77\n")
    monkeypatch.setenv("PGSERVICEFILE", str(services))
    assert settings("dbname=x") == ["10", "10", "read-write"]
    assert settings("service=a") == ["2", "77", "read-write"]
    assert settings("service=a connect_timeout=3") == ["3", "77", "read-write"]
    monkeypatch.setenv("PGSERVICE", "a")
    monkeypatch.setenv("PGTARGETSESSIONATTRS", "primary")
    assert settings("postgresql://") == ["2", "77", "primary"]


def test_a_load_leaves_statistics(cli):
    cli.ok("adopt", make_panel(cli.folder / "large.panel", [{}] * 3000), "--yes")
    tables = "('tasks', 'task_revisions', 'triggers', 'trigger_revisions', 'task_numbers')"
    assert cli.sql(
        f"select distinct reltuples from pg_class where relkind = 'r' and relname in {tables}"
    ) == [(3000,)]
