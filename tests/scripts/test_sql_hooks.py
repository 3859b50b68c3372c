"""config.sh and the global hooks."""

import pytest

from tests.support.sql.env_steps import decide, keep
from tests.support.sql.hooks import begin, put_hook
from tests.support.sql.plans import secret_ref


def remove(db):
    db.call("put_secret", kind="hook", name="config.sh", secret_ref=None)


def test_setting_rotating_and_removing_are_revisions(db):
    begin(db)
    put_hook(db, 1)
    put_hook(db, 2, "extra.sh")
    begin(db, "env.rotate")
    put_hook(db, 3)
    current = "select name, revision from current_secrets order by name"
    assert db.run(current) == [("config.sh", 2), ("extra.sh", 1)]
    begin(db, "hook.remove")
    remove(db)
    assert (db.run(current), db.count("projects_with_extra")) == ([("extra.sh", 1)], 1)


@pytest.mark.parametrize("operation", ["env.edit", "env.rotate", "hook.remove"])
def test_only_hook_set_brings_a_hook(db, operation):
    decide(db, operation)
    with db.refuses("secret_revision_is_authorized"):
        put_hook(db, 1)


def test_only_hook_remove_removes_and_an_operator_does_neither(db):
    begin(db)
    with db.refuses("secret_revision_is_authorized"):
        remove(db)
    assert begin(db, "hook.remove", "operator") == ("denied", "role_lacks_permission")
    with db.refuses("secret_revision_is_authorized"):
        remove(db)
    with db.refuses("secret_revision_is_authorized"):
        begin(db, "task.edit")


def test_a_hook_has_a_known_name_and_a_secret_of_its_own(db):
    begin(db)
    put_hook(db, 1)
    with db.refuses("secret_name_is_known"):
        put_hook(db, 2, "../x.sh")
    for taken in (secret_ref(1), secret_ref(9, project_id="q")):
        with db.refuses("secret_revision_has_its_own_secret"):
            db.call("put_secret", kind="hook", name="extra.sh", secret_ref=taken)
    row = {"project_id": "p", "kind": "hook", "name": "config.sh", "revision": 3}
    row |= {"audit_key": db.value("select audit_key from current_authority")}
    with db.refuses("secret_revisions_are_consecutive"):
        db.insert("secret_revisions", row | {"secret_ref": keep(db, secret_ref(2))})


def test_no_secret_is_both_a_hook_and_the_envs(db):
    """Or pruning old Envs would destroy the hook."""
    begin(db)
    put_hook(db, 1)
    decide(db, "env.edit")
    with db.refuses("secret_revision_has_its_own_secret"):
        db.call("append_environment", after_position=0, secret_ref=secret_ref(1))
    begin(db, "env.rotate")
    if db.engine == "postgres":
        db.run("select setval('secret_versions', 2)")
    db.call("append_environment", after_position=0, secret_ref=keep(db, secret_ref(2)))
    with db.refuses("secret_revision_has_its_own_secret"):
        db.call("put_secret", kind="hook", name="config.sh", secret_ref=secret_ref(2))
