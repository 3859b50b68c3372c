"""The Env stages in one go, from wherever an earlier attempt stopped."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from cronledger.adoption.envs.plan import Planned, merged, most_bytes, plan_from
from cronledger.adoption.envs.plan import has_tasks as project_has_tasks
from cronledger.adoption.envs.steps import APPLY, find_plan, take_step
from cronledger.adoption.envs.sync import sync
from cronledger.adoption.review.env_decision import skipping, source_facts, write_env_decision
from cronledger.adoption.review.signing import new_terms, signed_in_home
from cronledger.envs.versions import newest, version_of
from cronledger.keys.keyring import Keyring
from cronledger.keys.secret_store import SecretStore
from cronledger.model.environment import MAX_EFFECTIVE_BYTES, EnvRow, check_variables, variables
from cronledger.model.errors.refusal import Refusal
from cronledger.model.progress import Progress
from cronledger.panel.reader import Panel
from cronledger.store.base import Row, Store
from cronledger.store.policy import Actor

# A plan that one of these has overtaken is replaced by a new one.
_STALE = ("plan_heads_are_unmoved", "plan_environment_is_unmoved", "secret_key_unknown")


class Displaced(NamedTuple):
    """The Project's own variables that the panel's take the place of."""

    names: list[str]
    version: int | None  # which still has them


class EnvOffer(NamedTuple):
    rows: list[EnvRow]  # still to migrate
    skipped: set[str]
    differing: list[str]  # once they are migrated, the names that are not as in the panel
    displaced: Displaced | None = None


def offer_envs(
    actor: Actor,
    secret_store: SecretStore,
    rows: list[EnvRow],
    skipped: Collection[str],
    *,
    new_tasks: int,
) -> EnvOffer:
    if is_migrated(actor):
        bundle = newest(actor, secret_store, with_values=False)
        return EnvOffer(rows=[], skipped=set(), differing=list(sync(bundle, rows, skipped)))
    will_have_tasks = new_tasks > 0 or project_has_tasks(actor)
    due, names = envs_to_migrate(actor, secret_store, rows, skipped, has_tasks=will_have_tasks)
    return EnvOffer(due, names, differing=[], displaced=_displaced(actor, secret_store, due))


def _displaced(actor: Actor, secret_store: SecretStore, rows: list[EnvRow]) -> Displaced | None:
    secret_ref = actor.store.call("environment", project_id=actor.project_id)["secret_ref"]
    before = secret_store.open(secret_ref)
    now, then = variables(before.rows), variables(merged(before, rows, salt="").rows)
    names = [name for name in now if now[name] != then.get(name)]
    return Displaced(names, version_of(secret_ref)) if names else None


def is_migrated(actor: Actor) -> bool:
    return bool(actor.store.call("environment", project_id=actor.project_id)["is_migrated"])


def check_envs(
    rows: list[EnvRow], skipped: Collection[str], store: Store | None, *, has_tasks: bool = False
) -> list[EnvRow]:
    """The rows as they would be migrated, or a refusal that names the variable in the way."""
    if unknown := set(skipped) - {row.name for row in rows}:
        raise Refusal("env_unknown", name=min(unknown))
    decided = skipping(rows, skipped)
    limit = most_bytes(store, has_tasks=has_tasks) if store else MAX_EFFECTIVE_BYTES
    check_variables(decided, limit)
    return decided


def envs_to_migrate(
    actor: Actor,
    secret_store: SecretStore,
    rows: list[EnvRow],
    skipped: Collection[str],
    *,
    has_tasks: bool,
) -> tuple[list[EnvRow], set[str]]:
    """The same with the Project's own rows counted, and the skips of a plan that is waiting."""
    names = set(skipped)
    plan = actor.store.call("env_plans", project_id=actor.project_id)
    if plan.get("state") == "planned":
        with suppress(Refusal):  # a plan that cannot be read is replaced
            in_panel = {row.name for row in rows}
            planned = secret_store.open(plan["secret_ref"]).rows
            names |= {str(row.name) for row in planned if row.skipped and row.name in in_panel}
    decided = check_envs(rows, names, actor.store, has_tasks=has_tasks)
    current = actor.store.call("environment", project_id=actor.project_id)
    merged(secret_store.open(current["secret_ref"]), decided, salt="").check()
    return decided, names


def migrate_envs(
    panel: Panel,
    actor: Actor,
    secret_store: SecretStore,
    skipped: Collection[str],
    *,
    profile: str | None,
) -> Planned:
    rows, progress = panel.envs(), panel.progress
    if resumed := _resume(actor, secret_store, rows, skipped, progress):
        return resumed
    terms = new_terms(actor, profile)
    with signed_in_home(secret_store.home, terms) as path:
        write_env_decision(path, Keyring(secret_store.home, "decision"), terms, rows, skipped)
        planned = plan_from(panel, actor, secret_store, path, started_at_ms=terms.issued_at_ms)
    if planned.plan_id:
        take_step(actor, secret_store, find_plan(actor, planned.plan_id, APPLY), APPLY, progress)
    return planned


def _resume(
    actor: Actor,
    secret_store: SecretStore,
    rows: list[EnvRow],
    skipped: Collection[str],
    progress: Progress,
) -> Planned | None:
    """Apply the plan that is waiting, if it was made from these same rows."""
    plan: Row = actor.store.call("env_plans", project_id=actor.project_id)
    if plan.get("state") != "planned":
        return None
    try:
        facts = source_facts(rows, skipped, secret_store.open(plan["secret_ref"]).salt)
        digests = (facts["reconciliationBundleDigest"], facts["candidateSetDigest"])
        if digests == (plan["reconciliation_bundle_digest"], plan["candidate_set_digest"]):
            take_step(actor, secret_store, plan, APPLY, progress)
            return Planned(
                status="created",
                project=actor.project_id,
                plan_id=plan["plan_id"],
                rows=plan["source_row_count"],
                active=plan["active_row_count"],
                preserved=plan["disabled_row_count"],
                variables=plan["effective_binding_count"],
            )
    except Refusal as refusal:
        if refusal.code not in _STALE:
            raise
    return None
