"""The secret that opens a retired panel's files."""

import pytest

from tests.support.sql.env_steps import keep
from tests.support.sql.hooks import begin
from tests.support.sql.plans import secret_ref


def put(db, ref):
    db.call("put_secret", kind="retirement", name="1", secret_ref=ref)


@pytest.mark.parametrize("operation", ["retirement.add", "retirement.remove"])
def test_it_is_for_whoever_manages_secrets(db, operation):
    assert begin(db, operation, "operator") == ("denied", "role_lacks_permission")
    assert begin(db, operation, "admin") == ("allowed", "permitted")


def test_each_revision_needs_its_own_operation(db):
    begin(db, "hook.set")
    ref = keep(db, secret_ref(1))
    with db.refuses("secret_revision_is_authorized"):
        put(db, ref)
    begin(db, "retirement.add")
    put(db, keep(db, secret_ref(2)))
    with db.refuses("secret_revision_is_authorized"):
        put(db, None)
    assert db.count("current_secrets") == 1
    begin(db, "retirement.remove")
    put(db, None)
    assert db.count("current_secrets") == 0
