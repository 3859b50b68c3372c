"""Through a real PgBouncer: a pool of sessions works, and any other is refused by name."""

import shutil
from contextlib import contextmanager

import psycopg
import pytest

from tests.deploy.tools import AS_NOBODY, free_port, running, tool
from tests.support.serving import until


@contextmanager
def pooled(cli, mode, *settings):
    """Gives the URL through it."""
    port, folder = free_port(), cli.server.folder  # which its user can read
    (users := folder / f"users-{port}").write_text('"first" ""\n')
    lines = ["[databases]", f"* = host={folder} port=5432", "[pgbouncer]", f"listen_port = {port}"]
    lines += ["listen_addr = 127.0.0.1", "unix_socket_dir =", "auth_type = trust"]
    lines += [f"auth_file = {users}", f"pool_mode = {mode}", *settings]
    (config := folder / f"pgbouncer-{port}.ini").write_text("\n".join([*lines, ""]))
    for path in (users, config) if AS_NOBODY else ():
        shutil.chown(path, "nobody")
    with running([*AS_NOBODY, tool("pgbouncer"), config], cli.folder / "pgbouncer.log", port):
        yield f"postgresql://first@127.0.0.1:{port}/{cli.database}"


def is_clean(url):
    with psycopg.connect(url, autocommit=True) as db:
        left = "select current_user, (select count(*) from pg_locks where locktype = 'advisory')"
        return db.execute(f"{left}, current_setting('search_path') ~ 'ql3'").fetchone() == (
            "first",
            0,
            False,
        )


def test_session_mode_works(cli, data):
    with pooled(cli, "session") as url:
        cli.env["CRONLEDGER_DB"] = url
        cli.ok("adopt", data, "--yes")
        with cli.spawn("serve") as node:
            cli.ok("task", "start", "1")
            until(cli, lambda states: states == ["succeeded"])
            node.terminate()
        assert (cli.result("verify")["status"], is_clean(url)) == ("ok", True)


def test_a_pool_of_one_session_works(cli):
    with pooled(cli, "session", "default_pool_size = 1") as url:
        assert cli.result("project", "list", "--db", url)["id"] == "default"


@pytest.mark.parametrize("mode", ["transaction", "statement"])
@pytest.mark.parametrize("settings", [(), ("default_pool_size = 1",), ("server_round_robin = 1",)])
def test_a_shared_session_is_refused_before_anything_is_left_in_it(cli, data, mode, settings):
    with pooled(cli, mode, *settings, "min_pool_size = 5") as url:
        for command in (("adopt", data, "--yes"), ("task", "list"), ("db", "migrate")) * 3:
            cli.refused("store_is_pooled", *command, "--db", url)
        assert "store_is_pooled" in cli.spawn("serve", "--db", url).communicate(timeout=30)[1]
        assert is_clean(url)
    assert cli.adopted() == [0, 0, 0]
