"""What happens to a login shows in the audit trail."""

from tests.support.sql.tokens import issue, presenting, put_app, set_password

LOCKS = "select operation, target from audit_events where operation in ('user.lock', 'app.lock')"


def guess(db, kind, login, address):
    for _ in range(10):
        issue(db, kind, login, secret="wrong", address=address)


def test_a_lock_out_is_one_event_and_invented_names_make_none(db):
    set_password(db)
    put_app(db)
    for kind, login in (("user", "operator"), ("app", "client"), ("user", "invented")):
        for address in "ab":
            guess(db, kind, login, address)
    assert sorted(db.run(LOCKS)) == [("app.lock", "app/p/tool"), ("user.lock", "operator")]


def test_a_new_secret_unlocks_its_own_login_alone(db):
    locked = "select distinct login from locked_logins order by 1"
    put_app(db)
    guess(db, "app", "client", "a")
    for user in ("admin", "operator"):
        set_password(db, user)
        guess(db, "user", user, "a")
    guess(db, "user", "operator", "b")
    assert set_password(db, subject="viewer")[0] == "denied"
    assert db.run(locked) == [("admin",), ("client",), ("operator",)]
    set_password(db)
    assert db.run(locked) == [("admin",), ("client",)]
    put_app(db, "app.reset")
    assert db.run(locked) == [("admin",)]


def test_it_is_one_event_however_many_others_came_between(db):
    set_password(db)
    guess(db, "user", "operator", "a")
    if db.engine == "postgres":  # whose keys may have gaps
        db.run("select setval(pg_get_serial_sequence('audit_events', 'audit_key'), 5000)")
    for _ in range(1 if db.engine == "postgres" else 1001):
        db.ask("begin_environment_change", "admin", project_id="p", operation="env.read")
    guess(db, "user", "operator", "b")
    assert db.run(LOCKS) == [("user.lock", "operator")]


def test_each_change_of_a_login_has_its_name(db):
    for second_factor in (None, b"key", None, b"key"):
        set_password(db, subject="operator", second_factor=second_factor)
    issue(db, "user", "operator")
    marked = {"from_session": True} if db.engine == "sqlite" else {}
    with presenting(db) as subject:
        set_password(db, subject=subject, **marked)
    changes = "select login_change from audit_trail where login_change is not null"
    assert [change for (change,) in db.run(f"{changes} order by audit_key")] == [
        "password_changed",
        "second_factor_on",
        "password_reset",
        "second_factor_on",
        "second_factor_off",
    ]
