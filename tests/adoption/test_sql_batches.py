"""The adoption routines and the ledger."""

from uuid import UUID

import pytest

from tests.support.sql.batches import Batch, execution

ANOTHER_ID = "11111111-2222-4333-8444-555555555555"
WRITTEN = [
    "audit_events",
    "execution_revisions",
    "task_revisions",
    "tasks",
    "trigger_revisions",
    "triggers",
    "legacy_adoption_tasks",
    "legacy_adoptions",
]


def counts(db):
    return {table: db.count(table) for table in WRITTEN}


def test_a_batch_writes_every_part(db):
    before = counts(db)
    batch = Batch(db)
    batch.publish()
    db.run("commit")
    added = {table: count - before[table] for table, count in counts(db).items()}
    once = ("audit_events", "legacy_adoptions")
    assert added == {table: 1 if table in once else 2 for table in WRITTEN}
    assert db.run("select mutation_id, audit_event_id, reviewer_id from adoption_ledger") == [
        (batch.id, batch.id, "admin")
    ]
    assert db.run("select trigger_id, source_field from trigger_provenance order by 1") == [
        ("legacy-cron:1:cron:1", "schedule"),
        ("legacy-cron:2:cron:1", "schedule"),
    ]
    assert db.count("store_faults") == 0


@pytest.mark.only("sqlite")
def test_the_ledger_has_the_specs_name(db, sealed):
    assert db.value('select mutation_id from "QingLong3LegacyAdoptions"') == sealed.id


def test_views_show_sealed_batches_only(db, batch):
    views = ("current_tasks", "task_history", "current_triggers", "task_provenance")
    assert [db.count(view) for view in views] == [0] * 4
    assert db.run("select * from store_faults") == [("batch_not_sealed", batch.id)]
    batch.seal()
    assert [db.count(view) for view in views] == [2] * 4


def test_equal_recipes_are_shared_between_batches(db, sealed):
    Batch(db, (3, 4)).publish()
    assert db.run("select count(*), count(distinct recipe_key) from task_revisions") == [(4, 1)]


def test_an_exact_replay_writes_nothing_even_when_expired(db, sealed):
    before = counts(db)
    sealed.begin()
    sealed.begin(issued_at_ms=1, expires_at_ms=2)
    assert counts(db) == before
    assert db.count("open_batch") == 0


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"mutation_id": ANOTHER_ID}, "decision_conflict"),
        ({"decision_id": ANOTHER_ID}, "mutation_conflict"),
        ({"profile": "edge"}, "mutation_conflict"),
        ({"plan_digest": bytes(32)}, "mutation_conflict"),
        ({"inventory_digest": bytes(32)}, "mutation_conflict"),
        ({"decision_set_digest": bytes(32)}, "mutation_conflict"),
        ({"receipt_digest": bytes(32)}, "mutation_conflict"),
        ({"authorization_file_digest": bytes(32)}, "mutation_conflict"),
        ({"row_count": 9}, "mutation_conflict"),
        ({"task_count": 9}, "mutation_conflict"),
        ({"trigger_count": 9}, "mutation_conflict"),
        ({"skipped_count": 9}, "mutation_conflict"),
    ],
)
def test_a_replay_with_other_facts_is_a_conflict(db, sealed, changes, rule):
    with db.refuses(rule):
        sealed.begin(**changes)


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"reviewer_id": "owner"}, "publisher_is_the_reviewer"),
        ({"reviewer_id": None}, "publisher_is_the_reviewer"),
        ({"project_version": 2}, "project_fence_changed"),
        ({"binding_version": 2}, "binding_fence_changed"),
        ({"subject_id": "operator", "reviewer_id": "operator"}, "binding_fence_changed"),
        ({"subject_id": "agent", "reviewer_id": "agent"}, "binding_fence_changed"),
        ({"issued_at_ms": 1}, "decision_lifetime_in_range"),
        ({"expires_at_ms": None}, "decision_lifetime_in_range"),
        ({"issued_at_ms": 1, "expires_at_ms": 2}, "decision_expired"),
        ({"started_at_ms": 1}, "decision_not_yet_valid"),
        ({"row_count": 100_001}, "batch_rows_within_limit"),
        ({"trigger_count": 500_001}, "batch_triggers_within_limit"),
    ],
)
def test_a_batch_does_not_open(db, changes, rule):
    with db.refuses(rule):
        Batch(db).begin(**changes)


def test_a_change_after_the_policy_was_asked_breaks_the_fence(db):
    db.ask("bind_role", "owner", project_id="p", bound_subject_id="admin", role="owner")
    with db.refuses("binding_fence_changed"):
        Batch(db).begin()
    for status in ("archived", "active"):
        db.ask("set_project_status", "owner", project_id="p", status=status)
    with db.refuses("project_fence_changed"):
        Batch(db).begin(binding_version=2)
    Batch(db).publish(binding_version=2, project_version=3)


def test_a_taken_id_at_the_last_row_leaves_nothing(db, sealed):
    before = counts(db)
    with db.refuses("task_id_is_unique"):
        Batch(db, (3, 4, 2)).publish()
    assert counts(db) == before


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"task_count": 1, "skipped_count": 2}, "ledger_counts_its_batch"),
        ({"trigger_count": 3}, "ledger_counts_its_batch"),
        ({"skipped_count": 2}, "ledger_conserves_rows"),
        ({"row_count": 100_001, "skipped_count": 99_999}, "batch_rows_within_limit"),
        ({"profile": "cloud"}, "profile_fits_engine"),
        ({"plan_digest": b"short"}, "ledger_digests_are_sha256"),
        ({"project_id": "q"}, "ledger_seals_open_batch"),
        ({"decision_id": ANOTHER_ID}, "ledger_seals_open_batch"),
        ({"audit_key": 1}, "ledger_seals_open_batch"),
        ({"created_at_ms": 1}, "time_is_the_databases"),
    ],
)
def test_the_ledger_tells_the_truth(db, batch, changes, rule):
    with db.refuses(rule):
        db.insert("legacy_adoptions", batch.ledger_row(**changes))
    db.insert("legacy_adoptions", batch.ledger_row())


@pytest.mark.only("sqlite")
def test_a_decision_id_is_a_uuid(db):
    with db.refuses("decision_id_is_uuid"):
        Batch(db, decision_id="mine").publish()


def test_a_task_without_provenance_cannot_be_sealed(db, batch):
    db.insert("task_revisions", batch.task_revision_row())
    with db.refuses("ledger_counts_its_batch"):
        batch.seal(task_count=3, skipped_count=0)


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"row_ordinal": 2}, "row_is_adopted_once"),
        ({"row_ordinal": 100_001}, "batch_rows_within_limit"),
        ({"source_digest": b"short"}, "source_digest_is_sha256"),
        ({"audit_key": 1}, "write_is_in_open_batch"),
    ],
)
def test_provenance_rules(db, batch, changes, rule):
    db.insert("task_revisions", batch.task_revision_row())
    with db.refuses(rule):
        db.insert("legacy_adoption_tasks", batch.provenance_row(**changes))
    db.insert("legacy_adoption_tasks", batch.provenance_row())


@pytest.mark.parametrize(
    "changes", [{"legacy_id": 4}, {"task_key": 901}, {"disposition": "adopt_shell_compatibility"}]
)
def test_provenance_matches_its_task(db, batch, changes):
    db.insert("task_revisions", batch.task_revision_row())
    db.insert("legacy_adoption_tasks", batch.provenance_row(**changes))
    with db.refuses("provenance_matches_task"):
        batch.seal(task_count=3, skipped_count=0)


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"subscription_id": 1}, "subscription_id_is_unique"),
        ({"url": "https://user:word@host.example/a"}, "subscription_url_has_no_credential"),
        ({"url": "git@host.example:a"}, "subscription_url_has_no_credential"),
        ({"url": "https://host.example/a?token=1"}, "subscription_url_has_no_credential"),
        ({"password": "word"}, "subscription_json_is_canonical"),
    ],
)
def test_subscription_rules(db, batch, changes, rule):
    with db.refuses(rule):
        batch.add_subscription(**{"subscription_id": 2} | changes)
    batch.add_subscription(2, url="https://host.example/a@main/b.js", name="签到")


def test_a_batch_counts_its_subscriptions_and_then_takes_no_more(db, batch):
    with db.refuses("ledger_counts_its_batch"):
        db.call("seal_adoption", **batch.sealing() | {"subscription_count": 0})
    batch.seal()
    with db.refuses("write_is_in_open_batch"):
        batch.add_subscription(2)
    table = "subscription_revisions"
    columns = [name.replace("subscription_id", "2") for name in db.columns(table)]
    with db.refuses("write_is_in_open_batch"):
        db.run(f"insert into {table} select {', '.join(columns)} from {table}")


def test_a_legacy_id_is_positive(db, batch):
    with db.refuses("legacy_id_is_positive"):
        db.feed("adopt_task", [batch.task(3, 0)])


def end_by_sealing(db, batch):
    batch.seal()


def end_by_revoking(db, batch):
    db.ask("bind_role", "owner", project_id="p", bound_subject_id="admin", role=None)


@pytest.mark.parametrize("end", [end_by_sealing, end_by_revoking])
def test_an_ended_batch_takes_no_row(db, batch, end):
    end(db, batch)
    with db.refuses("write_is_in_open_batch"):
        db.insert("task_revisions", batch.task_revision_row())
    with db.refuses("write_is_in_open_batch"):
        db.insert("execution_revisions", {"execution_key": 900} | execution())
    with db.refuses("write_is_in_open_batch"):
        db.feed("adopt_task", [batch.task(3, 3)])
    with db.refuses("trigger_pins_task_head_of_open_batch"):
        db.insert("trigger_revisions", batch.trigger_revision_row())


def test_a_later_batch_cannot_add_a_trigger_to_an_earlier_task(db, sealed):
    Batch(db, (3, 4)).begin()
    with db.refuses("trigger_pins_task_head_of_open_batch"):
        db.insert("trigger_revisions", sealed.trigger_revision_row())


@pytest.mark.only("sqlite")
def test_or_ignore_does_not_skip_a_row_silently(db, batch):
    bad_spec = execution(overlap="magic")["spec_json"]
    for routine, row in [
        ("adopt_task", batch.task(3, 3, spec_json=bad_spec)),
        ("adopt_task", batch.task(3, 3, source_digest=b"short")),
        ("adopt_trigger", batch.trigger(1, 1, 66)),
        ("seal_adoption", batch.sealing(profile="cloud")),
    ]:
        with db.refuses("routine_writes_every_row"):
            db.insert(routine, row, "insert or ignore")


@pytest.mark.only("postgres")
@pytest.mark.parametrize("ending", ["commit", "set constraints all immediate"])
def test_rows_without_their_ledger_row_cannot_commit(db, batch, ending):
    with pytest.raises(db.error, match="batch_is_sealed_at_commit"):
        db.run(ending)
    db.run("rollback")
    assert db.count("task_revisions") == 0


@pytest.mark.only("postgres")
@pytest.mark.parametrize("level", ["read committed", "repeatable read"])
def test_a_batch_is_serializable(db, level):
    db.run("rollback")
    db.run(f"begin isolation level {level}")
    with db.refuses("transaction_is_serializable"):
        Batch(db).begin()


@pytest.mark.only("postgres")
def test_the_database_recomputes_every_digest(db, batch):
    wrong = {"content_digest": bytes(32)}
    with db.refuses("task_digest_matches_content"):
        db.feed("adopt_task", [batch.task(3, 3) | wrong])
    with db.refuses("trigger_digest_matches_content"):
        db.feed("adopt_trigger", [batch.trigger(1, 1, 2) | wrong])
    with db.refuses("publication_digest_matches_batch"):
        db.call("seal_adoption", **batch.sealing() | {"publication_digest": bytes(32)})


@pytest.mark.only("postgres")
@pytest.mark.parametrize("forged", ["task", "trigger"])
def test_the_database_derives_every_mutation_id(db, forged):
    batch = Batch(db, (1,))
    batch.begin()
    batch.tasks, batch.triggers = [batch.task(1, 1)], [batch.trigger(1, 1)]
    getattr(batch, f"{forged}s")[0]["mutation_id"] = UUID(ANOTHER_ID).bytes
    db.feed("adopt_task", batch.tasks)
    db.feed("adopt_trigger", batch.triggers)
    with db.refuses("mutation_ids_are_derived"):
        batch.seal()


@pytest.mark.only("postgres")
@pytest.mark.parametrize(
    "spec_json", [execution(command="CANARY", overlap="magic")["spec_json"], '{"command":CANARY}']
)
def test_a_refused_command_is_not_quoted(db, batch, spec_json):
    with pytest.raises(db.error) as caught:
        db.feed("adopt_task", [batch.task(3, 3, spec_json=spec_json)])
    diagnosis = caught.value.diag
    assert "CANARY" not in f"{caught.value} {diagnosis.message_detail} {diagnosis.context}"
