"""Who is serving. Only PostgreSQL keeps this."""

import pytest

pytestmark = pytest.mark.only("postgres")


def join(db, node, login="owner"):
    return db.call("join_schedulers", login, node=node)[0][0]


def living(db):
    return sorted(node for (node,) in db.run("select node from living_schedulers"))


@pytest.mark.parametrize(("silent_ms", "is_alive"), [(15_000, True), (15_001, False)])
def test_service_is_unbroken_while_some_scheduler_lives(db, silent_ms, is_alive):
    now = join(db, "a")
    db.run("update schedulers set serving_since_ms = 7, seen_at_ms = seen_at_ms - ?", silent_ms)
    assert join(db, "b") == (7 if is_alive else now)
    assert living(db) == (["a", "b"] if is_alive else ["b"])
    assert join(db, "a") == (7 if is_alive else now)
    assert living(db) == ["a", "b"]


def test_only_its_own_login_makes_a_node_leave(db):
    join(db, "a")
    db.call("leave_schedulers", "stranger", node="a")
    assert living(db) == ["a"]
    db.call("leave_schedulers", node="a")
    assert living(db) == []


def test_a_node_has_one_row_which_goes_after_a_day_of_silence(db):
    join(db, "a")
    with db.refuses("scheduler_is_unique"):
        db.run("insert into schedulers select * from schedulers")
    db.run("update schedulers set seen_at_ms = seen_at_ms - 86400001")
    db.run("select join_schedulers()")  # a node need not name itself
    assert db.run("select node like 'backend %' from schedulers") == [(True,)]
