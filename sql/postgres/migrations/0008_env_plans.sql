-- The Env plan ledger: what a migration of a panel's Envs will do, frozen before it is done.
--
-- A plan holds digests, counts and one reference. It never holds an Env's name or value, a
-- ciphertext or a key id.

set local search_path = ql3, pg_temp;

create function env_plan_digest(plan jsonb) returns text
stable parallel safe
return encode(digest('env-plan', concat_ws(
    E'\n', plan ->> 'schema', plan ->> 'planId', plan ->> 'mutationId', plan ->> 'projectId',
    plan ->> 'plannedAtMs',
    plan #>> '{source,reconciliationBundleDigest}', plan #>> '{source,decisionDigest}',
    plan #>> '{source,candidateSetDigest}', plan #>> '{source,sourceRowCount}',
    plan #>> '{source,activeRowCount}', plan #>> '{source,disabledRowCount}',
    plan #>> '{source,effectiveBindingCount}',
    plan #>> '{target,secretRef}', plan #>> '{target,taskRevisionSetDigest}',
    plan #>> '{target,triggerRevisionSetDigest}', plan #>> '{target,taskCount}',
    plan #>> '{target,triggerCount}', plan #>> '{target,totalEffectiveBytes}'
)), 'hex');

create table cluster_legacy_env_migration_plans (
    plan_id                      text    not null,
    mutation_id                  text    not null,
    project_id                   text    collate "C" not null,
    plan_digest                  text    not null,
    reconciliation_bundle_digest text    not null,
    decision_digest              text    not null,
    candidate_set_digest         text    not null,
    source_row_count             integer not null,
    active_row_count             integer not null,
    disabled_row_count           integer not null,
    effective_binding_count      integer not null,
    secret_ref                   text    not null,
    task_revision_set_digest     text    not null,
    trigger_revision_set_digest  text    not null,
    task_count                   integer not null,
    trigger_count                integer not null,
    total_effective_bytes        integer not null,
    planned_at_ms                bigint  not null,
    plan_json                    jsonb   not null,
    constraint plan_id_is_unique primary key (plan_id),
    constraint plan_mutation_id_is_unique unique (mutation_id),
    constraint plan_digest_is_unique unique (plan_digest),
    constraint plan_project_exists foreign key (project_id) references projects
        on delete restrict on update restrict,
    constraint ql3_cluster_legacy_env_plan_identity_check check (
        plan_id ~ '^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$'
        and mutation_id ~ '^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$'
    ),
    -- The guard recomputes plan_digest, and fails by this name too. Here it would come first, and
    -- hide which of the other groups a row broke.
    constraint ql3_cluster_legacy_env_plan_digest_check check (
        plan_digest ~ '^[0-9a-f]{64}$' and reconciliation_bundle_digest ~ '^[0-9a-f]{64}$'
        and decision_digest ~ '^[0-9a-f]{64}$' and candidate_set_digest ~ '^[0-9a-f]{64}$'
        and task_revision_set_digest ~ '^[0-9a-f]{64}$'
        and trigger_revision_set_digest ~ '^[0-9a-f]{64}$'
    ),
    constraint ql3_cluster_legacy_env_plan_source_check check (
        source_row_count <= 100000 and disabled_row_count >= 0
        and source_row_count = active_row_count::bigint + disabled_row_count
        and effective_binding_count between 1 and active_row_count
    ),
    constraint ql3_cluster_legacy_env_plan_target_check check (
        project_of_secret_ref(secret_ref) is not distinct from project_id
        and task_count between 1 and 100000 and trigger_count between 0 and 500000
        and total_effective_bytes between 1 and 65536
    ),
    constraint ql3_cluster_legacy_env_plan_time_check check (planned_at_ms >= 0),
    -- As text, since jsonb equality takes 1.0 for 1.
    constraint ql3_cluster_legacy_env_plan_json_check check (
        octet_length(plan_json::text) <= 8192
        and plan_json::text = jsonb_build_object(
            'schema', 'qinglong/cluster-legacy-env-migration-plan@v1',
            'planId', plan_id, 'mutationId', mutation_id, 'projectId', project_id,
            'plannedAtMs', planned_at_ms, 'planDigest', plan_digest,
            'source', jsonb_build_object(
                'reconciliationBundleDigest', reconciliation_bundle_digest,
                'decisionDigest', decision_digest, 'candidateSetDigest', candidate_set_digest,
                'sourceRowCount', source_row_count, 'activeRowCount', active_row_count,
                'disabledRowCount', disabled_row_count,
                'effectiveBindingCount', effective_binding_count
            ),
            'target', jsonb_build_object(
                'secretRef', secret_ref, 'taskRevisionSetDigest', task_revision_set_digest,
                'triggerRevisionSetDigest', trigger_revision_set_digest,
                'taskCount', task_count, 'triggerCount', trigger_count,
                'totalEffectiveBytes', total_effective_bytes
            )
        )::text
    )
);
comment on table cluster_legacy_env_migration_plans is
    'Plans to migrate Envs: digests, counts and one SecretRef. Inserting one audits it.';

create view env_plan_limits (total_effective_bytes) as values (65536);

create function env_plans_guard() returns trigger
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    if new.plan_digest <> env_plan_digest(new.plan_json) then
        raise check_violation using
            message = 'ql3_cluster_legacy_env_plan_digest_check',
            constraint = 'ql3_cluster_legacy_env_plan_digest_check';
    end if;
    perform refuse('time_is_the_databases') from clock where new.planned_at_ms <> now_ms;
    perform require_serializable();
    -- A plain read. A plan that commits beside an archiving comes before it in the serial order.
    perform refuse('plan_project_is_active')
    from projects where project_id = new.project_id and status <> 'active';
    perform refuse('plan_is_authorized')
    from record_decision(gen_random_uuid(), 'env.plan', new.project_id, new.plan_id)
    where outcome <> 'allowed';
    return null;
end $$;

create trigger guard after insert on cluster_legacy_env_migration_plans
for each row execute function env_plans_guard();
create trigger append_only before update or delete or truncate on cluster_legacy_env_migration_plans
execute function refuse_change('env_plans_append_only');
