-- Plans to migrate a panel's Envs, and the revisions that each one has frozen.
--
-- A plan holds digests, counts and one reference, and never an Env's name or value. This is the
-- local plan: PostgreSQL's has another table, schema id and limit.

create table local_legacy_env_migration_plans (
    plan_id                      text    not null,
    mutation_id                  text    not null,
    project_id                   text    not null,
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
    planned_at_ms                integer not null,
    plan_json                    text    not null,
    constraint plan_id_is_unique primary key (plan_id),
    constraint plan_mutation_id_is_unique unique (mutation_id),
    constraint plan_digests_are_sha256 check (
        length(plan_digest) = 64 and length(reconciliation_bundle_digest) = 64
        and length(decision_digest) = 64 and length(candidate_set_digest) = 64
        and length(task_revision_set_digest) = 64 and length(trigger_revision_set_digest) = 64
        and plan_digest || reconciliation_bundle_digest || decision_digest || candidate_set_digest
            || task_revision_set_digest || trigger_revision_set_digest not glob '*[^0-9a-f]*'
    ),
    constraint plan_conserves_rows check (
        disabled_row_count >= 0 and source_row_count = active_row_count + disabled_row_count
        and effective_binding_count between 1 and active_row_count
    ),
    constraint plan_is_within_limits check (
        source_row_count <= 100000 and total_effective_bytes between 1 and 1048576
        and task_count between 1 and 100000 and trigger_count between 0 and 500000
        and length(cast(plan_json as blob)) <= 8192
    ),
    constraint plan_json_is_canonical check (
        plan_json = json_object(
            'mutationId', mutation_id, 'planDigest', plan_digest, 'planId', plan_id,
            'plannedAtMs', planned_at_ms, 'projectId', project_id,
            'schema', 'cronledger/local-legacy-env-migration-plan@v1',
            'source', json_object(
                'activeRowCount', active_row_count, 'candidateSetDigest', candidate_set_digest,
                'decisionDigest', decision_digest, 'disabledRowCount', disabled_row_count,
                'effectiveBindingCount', effective_binding_count,
                'reconciliationBundleDigest', reconciliation_bundle_digest,
                'sourceRowCount', source_row_count
            ),
            'target', json_object(
                'secretRef', secret_ref, 'taskCount', task_count,
                'taskRevisionSetDigest', task_revision_set_digest,
                'totalEffectiveBytes', total_effective_bytes, 'triggerCount', trigger_count,
                'triggerRevisionSetDigest', trigger_revision_set_digest
            )
        )
    )
) strict, without rowid;

create view env_plan_limits (total_effective_bytes) as values (1048576);

create trigger env_plans_guard before insert on local_legacy_env_migration_plans
begin
    select raise(abort, 'plan_id_is_unique')
    where exists (select 1 from local_legacy_env_migration_plans where plan_id = new.plan_id);
    select raise(abort, 'plan_mutation_id_is_unique')
    from local_legacy_env_migration_plans where mutation_id = new.mutation_id;
    select raise(abort, 'time_is_the_databases')
    where new.planned_at_ms <> (select now_ms from clock);
    select raise(abort, 'plan_is_authorized')
    where not exists (
        select 1 from current_authority
        where operation = 'env.plan' and project_id = new.project_id and target = new.plan_id
    );
end;

create trigger env_plans_no_update before update on local_legacy_env_migration_plans
begin select raise(abort, 'env_plans_append_only'); end;

create trigger env_plans_no_delete before delete on local_legacy_env_migration_plans
begin select raise(abort, 'env_plans_append_only'); end;
