"""A change set that follows the panel notes how each row stood."""

import pytest

from tests.support.sql.changes import ARCHIVED, FIRST, SECOND, Change, add_task

KNOWN = "select source_digest, is_gone, archived from known_rows order by legacy_id"


def test_a_row_is_known_as_it_was_last_followed(db, sealed):
    for digest in (b"a" * 32, b"b" * 32):
        with Change(db, "task.follow") as change:
            change.put_task(FIRST, "other.js")
            change.follow(FIRST, source_digest=digest)
    with Change(db, "task.follow") as change:
        change.put_task(SECOND, enabled=False, labels_json=ARCHIVED)
        change.follow(SECOND, source_digest=None, is_gone=True)
    assert db.run(KNOWN) == [("62" * 32, False, False), (None, True, True)]


@pytest.mark.only("sqlite")
def test_a_batch_without_its_seal_counts_for_nothing(db, sealed):
    before, change = db.run(KNOWN), Change(db, "task.follow")
    change.put_task()
    change.follow(source_digest=b"a" * 32)
    assert db.run(KNOWN) == before


def test_it_takes_one_who_manages_the_project(db, sealed):
    assert Change(db, "task.follow", subject="operator").reason == "role_lacks_permission"


@pytest.mark.parametrize(
    ("task", "noted", "rule"),
    [
        ({}, {"source_digest": b"short"}, "followed_digest_is_sha256"),
        ({}, {"field_digests_json": "[]"}, "field_digests_are_an_object"),
        ({}, {"is_gone": True}, "only_a_lost_row_archives"),
        ({"enabled": False, "labels_json": ARCHIVED}, {}, "only_a_lost_row_archives"),
        ({"task_id": "mine"}, {"task_id": "mine"}, "followed_task_was_adopted"),
        ({}, {"task_id": SECOND}, "write_is_in_open_batch"),
        ({}, {"task_id": "unknown"}, "write_is_in_open_batch"),
    ],
)
def test_what_may_be_noted(db, sealed, task, noted, rule):
    add_task(db, "mine")
    change = Change(db, "task.follow")
    change.put_task(**task)
    with db.refuses(rule):
        change.follow(**noted)


def test_no_other_change_set_notes_a_row(db, sealed):
    change = Change(db, "task.edit")
    change.put_task()
    with db.refuses("write_is_in_open_batch"):
        change.follow()


def test_every_revision_is_noted(db, sealed):
    change = Change(db, "task.follow")
    change.put_task(FIRST)
    change.put_task(SECOND)
    change.follow(FIRST)
    with db.refuses("follow_notes_every_row"):
        change.seal()


@pytest.mark.only("postgres")
def test_a_stranger_reads_no_definition(db, sealed):
    assert db.count("adopted_definitions") == 2
    db.log_in("ann")
    assert db.count("adopted_definitions") == 0
