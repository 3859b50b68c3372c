"""PostgreSQL's ledger of Env plans."""

import json

import psycopg
import pytest

from tests.support.sql.plans import PLANS, encoded, intent, plan_row, publish, secret_ref

pytestmark = pytest.mark.only("postgres")

IDENTITY = "ql3_cluster_legacy_env_plan_identity_check"
DIGEST = "ql3_cluster_legacy_env_plan_digest_check"
SOURCE = "ql3_cluster_legacy_env_plan_source_check"
TARGET = "ql3_cluster_legacy_env_plan_target_check"
TIME = "ql3_cluster_legacy_env_plan_time_check"
JSON = "ql3_cluster_legacy_env_plan_json_check"


def plan_events(db):
    return db.run(
        "select subject_id, outcome, target from audit_events where operation = 'env.plan'"
    )


def test_a_plan_is_created_once_with_the_databases_time(db):
    wanted = intent()
    status, plan = publish(db, wanted)
    assert (status, plan["plannedAtMs"]) == ("created", db.value("select now_ms from clock"))
    assert plan == json.loads(plan_row(db, **wanted)["plan_json"])
    assert publish(db, wanted) == ("existing", plan)
    assert plan_events(db) == [("admin", "allowed", wanted["planId"])]


def test_drift_and_a_taken_id_fail_closed(db):
    first = intent()
    publish(db, first)
    with db.refuses("mutation_conflict"):
        publish(db, intent(**first, taskCount=3))
    with db.refuses("plan_id_is_unique"):
        publish(db, intent(planId=first["planId"]))


def test_replay_comes_before_the_projects_state(db):
    first = intent()
    publish(db, first)
    db.ask("set_project_status", "owner", project_id="p", status="archived")
    assert publish(db, first)[0] == "existing"
    assert publish(db, intent()) == ("project_archived", None)
    assert (db.count(PLANS), plan_events(db)[-1]) == (1, ("admin", "denied", None))


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"planId": "a b"}, IDENTITY),
        ({"mutationId": "x" * 129}, IDENTITY),
        ({"decisionDigest": "B" * 64}, DIGEST),
        ({"plan_digest": "f" * 64}, DIGEST),
        ({"disabledRowCount": 1}, SOURCE),
        ({"sourceRowCount": 100_001, "disabledRowCount": 99_998}, SOURCE),
        ({"sourceRowCount": 2, "disabledRowCount": -1}, SOURCE),
        ({"effectiveBindingCount": 0}, SOURCE),
        ({"effectiveBindingCount": 4}, SOURCE),
        ({"taskCount": 0}, TARGET),
        ({"taskCount": 100_001}, TARGET),
        ({"triggerCount": 500_001}, TARGET),
        ({"totalEffectiveBytes": 65_537}, TARGET),
        ({"secretRef": secret_ref(project_id="q")}, TARGET),
        ({"secretRef": secret_ref(0)}, TARGET),
        ({"secretRef": secret_ref("1.0")}, TARGET),
        ({"secretRef": secret_ref('"1"')}, TARGET),
        ({"secretRef": secret_ref() + "="}, TARGET),
        ({"secretRef": encoded('{"projectId":"p","name":"environment"}')}, TARGET),
        ({"secretRef": encoded('{"name":"environment","projectId":"p","version":1}')}, TARGET),
        ({"secretRef": encoded("[]")}, TARGET),
        ({"secretRef": "qlsecret:v1:!"}, TARGET),
        ({"planned_at_ms": -1}, TIME),
        ({"schema": "other"}, JSON),
        ({"planned_at_ms": 1}, "time_is_the_databases"),
        ({"projectId": "q", "secretRef": secret_ref(project_id="q")}, "plan_project_exists"),
    ],
)
def test_a_direct_insert_meets_every_rule(db, changes, rule):
    with db.refuses(rule):
        db.insert(PLANS, plan_row(db, **changes))


def test_the_limits_themselves_are_allowed(db):
    counts = {"sourceRowCount": 100_000, "disabledRowCount": 99_997, "taskCount": 100_000}
    db.insert(PLANS, plan_row(db, **counts, triggerCount=500_000, totalEffectiveBytes=65_536))
    assert [outcome for _, outcome, _ in plan_events(db)] == ["allowed"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"source": {', '"source": {"envName": "COOKIE", '),
        ('{"schema"', '{"envName": "COOKIE", "schema"'),
        ('"taskCount": 2', '"taskCount": 2.0'),
        ('"taskCount": 2', '"taskCount": 3'),
    ],
)
def test_the_json_is_exactly_the_columns(db, old, new):
    row = plan_row(db)
    with pytest.raises(psycopg.Error) as caught:
        db.insert(PLANS, row | {"plan_json": row["plan_json"].replace(old, new)})
    assert (caught.value.sqlstate, caught.value.diag.constraint_name) == ("23514", JSON)


def test_mutation_ids_and_digests_are_unique(db):
    db.insert(PLANS, row := plan_row(db))
    with db.refuses("plan_mutation_id_is_unique"):
        db.insert(PLANS, plan_row(db, mutationId=row["mutation_id"]))
    with db.refuses("plan_digest_is_unique"):
        db.insert(PLANS, plan_row(db, plan_digest=row["plan_digest"]))


def test_a_direct_insert_cannot_get_round_the_policy(db):
    db.log_in("operator")
    with db.refuses("plan_is_authorized"):
        db.insert(PLANS, plan_row(db))
    db.ask("set_project_status", "owner", project_id="p", status="archived")
    with db.refuses("plan_project_is_active"):
        db.insert(PLANS, plan_row(db))
    with db.refuses(SOURCE):
        db.insert(PLANS, plan_row(db, disabledRowCount=1))


def test_a_plan_is_serializable(db):
    db.run("rollback")
    db.run("begin")
    with db.refuses("transaction_is_serializable"):
        db.insert(PLANS, plan_row(db))
