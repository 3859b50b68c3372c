"""From a signed decision about Envs to a secret in custody, and the plan that will bind it."""

from pathlib import Path
from typing import NamedTuple

from cronledger.adoption.envs.plan_ledger import SCHEMA_OF_ENGINE, Plan, publish_plan
from cronledger.adoption.envs.steps import task_key_ranges
from cronledger.adoption.fencing import fenced
from cronledger.adoption.review.env_decision import EnvDecision, by_name
from cronledger.adoption.review.signing import check_lifetime, check_terms
from cronledger.keys.keyring import Keyring
from cronledger.keys.secret_ref import SecretRef
from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import (
    MAX_EFFECTIVE_BYTES,
    Bundle,
    EnvRow,
    RowDetails,
    check_variables,
)
from cronledger.model.errors.refusal import Refusal
from cronledger.model.progress import Progress, unwatched
from cronledger.model.revisions import derived_id
from cronledger.panel.reader import Panel
from cronledger.panel.source import PanelLocation
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor, authorize, require_allowed, verdict_of
from cronledger.store.readiness import writing


class Planned(NamedTuple):
    status: str  # created, or existing
    project: str
    plan_id: str | None  # none where there is nothing to bind: the Envs are simply kept
    rows: int
    active: int
    preserved: int
    variables: int


def most_bytes(store: Store, *, has_tasks: bool) -> int:
    """A plan may have a lower limit than an environment."""
    if not has_tasks:
        return MAX_EFFECTIVE_BYTES
    return int(store.call("env_plan_limits")["total_effective_bytes"])


def has_tasks(actor: Actor) -> bool:
    return bool(actor.store.call("task_key_range", project_id=actor.project_id))


def merged(before: Bundle, panel_rows: list[EnvRow], salt: str) -> Bundle:
    """Where both have a name, the panel's rows take over, and the others are kept disabled."""
    shifted = [row._replace(id=row.id + before.last_id) for row in panel_rows]
    taken, origins = by_name(shifted), {row.origin for row in shifted}
    own = (row for row in before.rows if row.origin not in origins)
    rows = [row._replace(enabled=False) if row.name in taken else row for row in own] + shifted
    last_id = max((row.id for row in rows), default=before.last_id)
    details = {row.id: before.details[row.id] for row in rows if row.id in before.details}
    return Bundle(rows, last_id, salt, details)


def plan_envs(
    actor: Actor,
    secret_store: SecretStore,
    decision_path: Path,
    source: PanelLocation,
    *,
    project_id: str | None = None,
    progress: Progress = unwatched,
) -> Planned:
    started_at_ms = actor.store.now_ms()
    with fenced(actor.store, source, progress) as panel:
        return plan_from(
            panel,
            actor,
            secret_store,
            decision_path,
            started_at_ms=started_at_ms,
            project_id=project_id,
        )


def plan_from(
    panel: Panel,
    actor: Actor,
    secret_store: SecretStore,
    decision_path: Path,
    *,
    started_at_ms: int,
    project_id: str | None = None,
) -> Planned:
    with EnvDecision(decision_path, Keyring(secret_store.home, "decision")) as decision:
        actor = actor._replace(project_id=decision.project_for(project_id))
        plan_id = derived_id("env-plan", decision.terms.decision_id)
        if actor.store.call("env_custody", **decision.terms._asdict()):
            return _planned("existing", actor, None, decision)
        plans = actor.store.rows("env_plans", project_id=actor.project_id)
        if plan_id in [plan["plan_id"] for plan in plans]:
            return _planned("existing", actor, plan_id, decision)

        check_lifetime(actor, decision.terms, started_at_ms)
        rows = decision.decided(panel.envs())
        needs_plan = any(row.is_active for row in rows) and has_tasks(actor)
        authorize(actor, "env.plan" if needs_plan else "env.keep")
        check_terms(actor, decision.terms, started_at_ms)
        work = _Work(actor, secret_store, decision, rows, panel.env_details(), panel.progress)
        panel.fence.confirm()
        decision.confirm()
        if needs_plan:
            return _planned(work.plan(plan_id), actor, plan_id, decision)
        work.keep()
        return _planned("created", actor, None, decision)


def _planned(status: str, actor: Actor, plan_id: str | None, decision: EnvDecision) -> Planned:
    return Planned(
        status=status,
        project=actor.project_id,
        plan_id=plan_id,
        rows=decision.receipt["sourceRowCount"],
        active=decision.receipt["activeRowCount"],
        preserved=decision.receipt["disabledRowCount"],
        variables=decision.receipt["effectiveBindingCount"],
    )


class _Work(NamedTuple):
    actor: Actor
    secret_store: SecretStore
    decision: EnvDecision
    rows: list[EnvRow]
    details: dict[int, RowDetails]
    progress: Progress

    def keep(self) -> None:
        actor, store = self.actor, self.actor.store
        with writing(store):
            decision_id = self.decision.terms.decision_id
            verdict = verdict_of(
                actor, "begin_env_custody", operation="env.keep", decision_id=decision_id
            )
            if verdict["outcome"] == "allowed":
                ref = self.secret_store.next_ref(actor.project_id)
                base = self._keep_secret(ref)
                store.call(
                    "append_environment", after_position=base["position"], secret_ref=str(ref)
                )
        require_allowed(verdict)

    def plan(self, plan_id: str) -> str:
        actor, store = self.actor, self.actor.store
        total = check_variables(self.rows, most_bytes(store, has_tasks=True))

        def intent() -> Plan:
            heads = store.call("planned_revisions", project_id=actor.project_id)
            return {
                "schema": SCHEMA_OF_ENGINE[store.engine],
                "planId": plan_id,
                "mutationId": derived_id("env-plan-mutation", plan_id),
                "projectId": actor.project_id,
                "source": {**self.decision.receipt, "decisionDigest": self.decision.digest.hex()},
                "target": {
                    "secretRef": str(self.secret_store.next_ref(actor.project_id)),
                    "taskRevisionSetDigest": heads["task_set_digest"],
                    "triggerRevisionSetDigest": heads["trigger_set_digest"],
                    "taskCount": heads["task_count"],
                    "triggerCount": heads["trigger_count"],
                    "totalEffectiveBytes": total,
                },
            }

        def freeze(plan: Plan) -> None:
            base = self._keep_secret(SecretRef.parse(plan["target"]["secretRef"]))
            for keys in task_key_ranges(actor, "Planning", self.progress):
                store.call("freeze_env_items", **keys)
            store.call("freeze_env_plan", base_position=base["position"])

        return publish_plan(actor, intent, freeze).status

    def _keep_secret(self, ref: SecretRef) -> Row:
        """Returns the environment that it builds on."""
        base = self.actor.store.call("environment", project_id=ref.project_id)
        if base["is_migrated"]:  # the store would refuse too, but after a file was written
            raise Refusal("envs_are_migrated_once")
        bundle = merged(self.secret_store.open(base["secret_ref"]), self.rows, self.decision.salt)
        bundle.take_details(self.details)
        bundle.check()
        self.secret_store.write(ref, bundle.to_bytes())
        return base
