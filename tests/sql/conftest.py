"""Raw SQL against a real store. Of cronledger's Python, only the migrator is used."""

import shutil
from contextlib import ExitStack

import pytest

from tests.sql import hooks
from tests.sql.batches import Batch
from tests.sql.changes import FIRST, SECOND, Change, put_setting
from tests.sql.database import Postgres, Sqlite
from tests.sql.env_steps import Plan, decide, edit_environment
from tests.sql.libraries import put_libraries
from tests.sql.pulls import pull
from tests.sql.reuse import Reused
from tests.sql.runs import Edit, admit, fall_due
from tests.sql.tokens import issue, log_in, note_read, present_step, put_app, set_password


@pytest.fixture
def empty(engine, request, tmp_path):
    """A migrated store with no user."""
    fixture = request.getfixturevalue
    if engine == "sqlite":
        database = Sqlite(shutil.copy(fixture("migrated_file"), tmp_path))
    else:
        database = Postgres(fixture("server").url(fixture("database")))
    yield database
    database.connection.close()


def add_users(empty):
    empty.begin()
    empty.add_first_user("owner")
    empty.ask("create_project", "owner", project_id="p")
    empty.add_subject("owner", "stranger")
    for name, kind, role in [
        ("viewer", "user", "viewer"),
        ("operator", "user", "operator"),
        ("admin", "user", "admin"),
        ("agent", "agent", "admin"),
    ]:
        empty.add_subject("owner", name, kind)
        empty.ask("bind_role", "owner", project_id="p", bound_subject_id=name, role=role)
    empty.run("commit")


@pytest.fixture(scope="session")
def reused(server):
    with Reused(server, add_users) as database:
        yield database


@pytest.fixture
def db(engine, request):
    """Project `p`, with a user named for each role, a `stranger`, and an agent that is admin.

    A transaction is open. A test that also asks for `empty` or `database` gets that very store.
    """
    with ExitStack() as stack:
        if engine == "sqlite" or {"empty", "database"} & set(request.fixturenames):
            add_users(store := request.getfixturevalue("empty"))
        else:
            store = stack.enter_context(request.getfixturevalue("reused").lent())
        store.begin()
        yield store


@pytest.fixture
def batch(db):
    """An open batch that holds rows 1 and 2, with a trigger each."""
    opened = Batch(db)
    opened.begin()
    opened.write_rows()
    opened.add_subscription()
    return opened


@pytest.fixture
def sealed(batch):
    batch.seal()
    return batch


@pytest.fixture
def filled(db, sealed):
    """A row in every table."""
    Plan(db).freeze().take("env.apply")
    with Change(db, "task.follow") as change:
        change.put_task(SECOND)
        change.follow(SECOND)
    Edit(db).apply()
    fall_due(db)
    admit(db)
    with Change(db, "subscription.pull", "1") as change:
        change.link(FIRST)
    pull(db, "a", subscription_id=1)
    put_setting(db, "timezone", "UTC")
    put_libraries(db, "axios")
    hooks.begin(db)
    hooks.put_hook(db, 99)
    hooks.put_channel(db, 98)
    db.call("note_conditions", machine="a", disk_is_nearly_full=True)
    edit_environment(db)
    decide(db, "env.prune")
    db.run(
        "insert into destroyed_secrets select secret_ref, project_id, audit_key"
        " from prunable_secrets join current_authority using (project_id)"
    )
    put_app(db, scopes="crons,envs")
    set_password(db)
    issue(db)
    issue(db, secret="wrong")
    note_read(db)
    log_in(db, code_step=present_step(db))
    if db.engine == "postgres":
        db.call("join_schedulers", node="a")
        db.run("alter table local_legacy_env_migration_plans disable trigger closed")
        db.run(
            "insert into local_legacy_env_migration_plans table cluster_legacy_env_migration_plans"
        )
        db.run("alter table local_legacy_env_migration_plans enable trigger closed")
