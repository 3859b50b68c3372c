"""Valid Env plans, built from docs/formats.md alone."""

import base64
import json
import re
from uuid import uuid4

from tests.support.sql.batches import digest

PLANS = "cluster_legacy_env_migration_plans"
SOURCE = {
    "reconciliationBundleDigest": "a" * 64,
    "decisionDigest": "b" * 64,
    "candidateSetDigest": "c" * 64,
    "sourceRowCount": 5,
    "activeRowCount": 3,
    "disabledRowCount": 2,
    "effectiveBindingCount": 2,
}


def encoded(text):
    return "qlsecret:v1:" + base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def secret_ref(version=1, project_id="p"):
    return encoded(f'{{"projectId":"{project_id}","name":"environment","version":{version}}}')


TARGET = {
    "secretRef": secret_ref(),
    "taskRevisionSetDigest": "d" * 64,
    "triggerRevisionSetDigest": "e" * 64,
    "taskCount": 2,
    "triggerCount": 2,
    "totalEffectiveBytes": 100,
}


def intent(**changes):
    """A change is given by its key alone, at whatever level that is."""
    identity = {
        "schema": "qinglong/cluster-legacy-env-migration-plan@v1",
        "planId": str(uuid4()),
        "mutationId": str(uuid4()),
        "projectId": "p",
    }
    top, source, target = (
        {key: changes.get(key, value) for key, value in level.items()}
        for level in (identity, SOURCE, TARGET)
    )
    return top | {"source": source, "target": target}


def publish(db, wanted, subject="admin"):
    ((status, plan),) = db.call("publish_env_plan", subject, intent=json.dumps(wanted))
    return status, plan


def plan_row(db, planned_at_ms=None, plan_digest=None, **changes):
    """The columns for a direct INSERT."""
    plan = intent(**changes)
    source, target = plan.pop("source"), plan.pop("target")
    plan["plannedAtMs"] = planned_at_ms or db.value("select now_ms from clock")
    facts = plan | source | target
    plan["planDigest"] = plan_digest or digest("env-plan", *facts.values()).hex()
    columns = {re.sub("([A-Z])", r"_\1", k).lower(): v for k, v in (facts | plan).items()}
    del columns["schema"]
    return columns | {"plan_json": json.dumps(plan | {"source": source, "target": target})}
