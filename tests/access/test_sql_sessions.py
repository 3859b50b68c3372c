"""A user's sessions, and the one-time codes that open them."""

import pytest

from tests.support.sql.changes import add_other_project
from tests.support.sql.tokens import (
    hashed,
    holders,
    issue,
    log_in,
    present_step,
    put_app,
    set_password,
)


def session_row(token="session"):
    return {"token_digest": hashed(token), "address": "", "browser": ""}


def test_a_session_is_one_live_token_of_a_user(db):
    set_password(db)
    put_app(db)
    issue(db)
    for token in ("token", "nobody's"):
        with db.refuses("session_is_a_users"):
            db.insert("sessions", session_row(token))
    log_in(db)
    with db.refuses("session_is_opened_once"):
        db.insert("sessions", session_row())
    with db.refuses("session_is_opened_once"):
        db.run("update sessions set token_digest = ?", hashed("token"))


@pytest.mark.parametrize("texts", [{"address": "1" * 65}, {"browser": "浏" * 67}])
def test_a_sessions_texts_are_short(db, texts):
    set_password(db)
    with db.refuses("session_texts_are_short"):
        log_in(db, **texts)


def test_a_revoked_role_ends_that_users_sessions_alone(db):
    add_other_project(db)
    for user in ("operator", "viewer"):
        set_password(db, user)
        log_in(db, user, token=user)
    db.ask("bind_role", "owner", project_id="q", bound_subject_id="operator", role="viewer")
    assert holders(db) == ["operator", "viewer"]
    db.ask("bind_role", "owner", project_id="q", bound_subject_id="operator", role=None)
    assert (holders(db), db.count("sessions")) == (["viewer"], 1)


@pytest.mark.parametrize("steps_off", [None, -3, 3])
def test_a_second_factor_must_be_shown_for_the_present(db, steps_off):
    set_password(db, second_factor=b"sealed")
    with db.refuses("second_factor_is_shown"):
        log_in(db, code_step=steps_off and present_step(db) + steps_off)


def test_a_code_is_used_once_and_no_earlier_one_after_it(db):
    set_password(db, second_factor=b"sealed")
    step = present_step(db)
    log_in(db, code_step=step)
    with db.refuses("code_is_used_once"):
        log_in(db, token="again", code_step=step)
    with db.refuses("code_is_used_once"):
        db.run("update used_codes set step = step - 1")
    log_in(db, token="later", code_step=step + 1)
    assert db.count("sessions") == 2


def test_a_code_from_a_clock_that_was_far_ahead_locks_nobody_out(db):
    set_password(db, second_factor=b"sealed")
    db.insert("used_codes", {"subject_id": "operator", "step": present_step(db) + 1000})
    log_in(db, code_step=present_step(db))
    assert db.count("sessions") == 1


def test_a_user_sets_their_own_password_and_no_other(db):
    assert set_password(db, "viewer", subject="viewer") == ("allowed", "permitted")
    assert set_password(db, "admin", subject="viewer") == ("denied", "owner_required")
    assert db.run("select subject_id from password_revisions") == [("viewer",)]
