-- Plans to migrate a panel's Envs, and the revisions that each one has frozen.
-- A plan holds digests, counts and one reference, and never an Env's name or value. This is the
-- local plan: PostgreSQL's has another table, schema id and limit.
-- An item is a task (number 0) or one of its triggers. Frozen items and receipts hold keys alone.
--
--   To plan:        publish_env_plan, keep_envelope, freeze_env_items by ranges, freeze_env_plan
--
-- After the first routine, stop unless its audit event is there and was allowed.

-- Each row is a plan to migrate a panel's Envs: digests, counts and one SecretRef.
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

-- The head revision of each item when the plan was made.
create table env_plan_items (
    plan_key   integer not null,  -- the audit_key of the plan's event
    task_key   integer not null,
    trigger_no integer not null,
    revision   integer not null,
    constraint item_is_frozen_once primary key (plan_key, task_key, trigger_no)
) strict, without rowid;

create trigger env_plan_items_guard before insert on env_plan_items
begin
    select raise(abort, 'item_is_frozen_once')
    from env_plan_items
    where plan_key = new.plan_key and task_key = new.task_key and trigger_no = new.trigger_no;
    select raise(abort, 'freeze_is_of_new_plan')
    where new.plan_key <> (select audit_key from newest_write)
       or exists (select 1 from env_plan_freezes where plan_key = new.plan_key);
end;

create trigger env_plan_items_no_update before update on env_plan_items
begin select raise(abort, 'env_plan_items_append_only'); end;

create trigger env_plan_items_no_delete before delete on env_plan_items
begin select raise(abort, 'env_plan_items_append_only'); end;

create table env_plan_freezes (
    -- Written after the plan's items. It counts them, and ends them.
    plan_key      integer not null,
    plan_id       text    not null,
    base_position integer not null,  -- of the environment that the plan's secret builds on
    constraint plan_is_frozen_once primary key (plan_key),
    constraint freeze_is_of_new_plan
        foreign key (plan_id) references local_legacy_env_migration_plans
) strict;

create trigger env_plan_freezes_guard before insert on env_plan_freezes
begin
    select raise(abort, 'plan_is_frozen_once') from env_plan_freezes where plan_key = new.plan_key;
    select raise(abort, 'freeze_is_of_new_plan')
    where (new.plan_key, new.plan_id) not in (select plan_key, plan_id from open_plan);
    select raise(abort, 'envs_are_migrated_once')
    from open_plan join current_environments using (project_id) where is_migrated;
    select raise(abort, 'plan_environment_is_unmoved')
    from open_plan join current_environments using (project_id) where position <> new.base_position;
    select raise(abort, 'environment_is_the_projects_secret')
    from open_plan
    where (secret_ref, project_id) not in (select secret_ref, project_id from secret_envelopes);
    -- Each plus keeps SQLite from building, in memory, an index of every head.
    select raise(abort, 'plan_freezes_every_head')
    from open_plan as plan
    where (task_count, trigger_count) is not (
        select count(*) filter (where trigger_no = 0), count(*) filter (where trigger_no > 0)
        from env_plan_items where plan_key = new.plan_key
    ) or task_count + trigger_count <> (
        select count(*)
        from item_heads cross join env_plan_items using (task_key, trigger_no, revision)
        where +project_id = plan.project_id and plan_key = new.plan_key
    ) or task_count + trigger_count
        <> (select count(*) from item_heads where +project_id = plan.project_id);
end;

create trigger env_plan_freezes_no_update before update on env_plan_freezes
begin select raise(abort, 'env_plan_freezes_append_only'); end;

create trigger env_plan_freezes_no_delete before delete on env_plan_freezes
begin select raise(abort, 'env_plan_freezes_append_only'); end;

-- This view has one row: the most bytes of Envs that a plan may cover.
create view env_plan_limits (total_effective_bytes) as values (1048576);

-- This view shows the plan that was just published and is not yet frozen, if there is one.
create view open_plan as
select audit_key as plan_key, plan.*
from current_authority
join local_legacy_env_migration_plans as plan on plan.plan_id = target
where operation = 'env.plan' and audit_key not in (select plan_key from env_plan_freezes);

create view item_heads as
-- Each item's newest revision.
select project_id, task_key, 0 as trigger_no, revision from tasks
union all
select project_id, task_key, trigger_no, triggers.revision
from tasks cross join triggers using (task_key);

-- This view shows each frozen plan with its state: planned, applied, rolled_back or completed.
create view env_plans as
select
    plan.*, frozen.plan_key, frozen.base_position,
    coalesce((
        select case operation
            when 'env.apply' then 'applied'
            when 'env.rollback' then 'rolled_back'
            else 'completed'
        end
        from env_steps where plan_key = frozen.plan_key order by audit_key desc limit 1
    ), 'planned') as state
from local_legacy_env_migration_plans as plan
join env_plan_freezes as frozen using (plan_id);

create view publish_env_plan (event_id, subject_id, intent_json, plan_digest) as
-- The intent is a plan in canonical JSON, without plannedAtMs and planDigest.
select null, null, null, null where false;

create trigger publish_env_plan_body instead of insert on publish_env_plan
begin
    select iif(
        json_remove(plan_json, '$.plannedAtMs', '$.planDigest') = new.intent_json,
        raise(ignore), raise(abort, 'mutation_conflict')
    )
    from local_legacy_env_migration_plans where mutation_id = new.intent_json ->> 'mutationId';

    insert into record_decision values (
        new.event_id, 'env.plan', new.intent_json ->> 'projectId', new.subject_id,
        new.intent_json ->> 'planId'
    );
    insert into local_legacy_env_migration_plans
    select
        target, intent ->> 'mutationId', project_id, new.plan_digest,
        intent ->> '$.source.reconciliationBundleDigest', intent ->> '$.source.decisionDigest',
        intent ->> '$.source.candidateSetDigest', intent ->> '$.source.sourceRowCount',
        intent ->> '$.source.activeRowCount', intent ->> '$.source.disabledRowCount',
        intent ->> '$.source.effectiveBindingCount', intent ->> '$.target.secretRef',
        intent ->> '$.target.taskRevisionSetDigest', intent ->> '$.target.triggerRevisionSetDigest',
        intent ->> '$.target.taskCount', intent ->> '$.target.triggerCount',
        intent ->> '$.target.totalEffectiveBytes', now_ms,
        -- The two new keys, in their sorted places.
        json_patch(
            json_object(
                'mutationId', '', 'planDigest', new.plan_digest, 'planId', '', 'plannedAtMs', now_ms
            ),
            intent
        )
    from (select new.intent_json as intent), current_authority, clock;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

-- This routine records, for the open plan, the current revisions of a range of tasks and of their
-- triggers.
create view freeze_env_items (first_task_key, last_task_key) as
select null, null where false;

create trigger freeze_env_items_body instead of insert on freeze_env_items
begin
    -- The plus keeps the planner on the range of keys.
    insert into env_plan_items
    select (select plan_key from open_plan), task_key, trigger_no, revision
    from item_heads
    where task_key between new.first_task_key and new.last_task_key
      and +project_id = (select project_id from open_plan)
    order by task_key, trigger_no;
end;

-- This routine ends the freezing of the open plan. The argument is the position of the Envs that
-- the plan starts from.
create view freeze_env_plan (base_position) as
select null where false;

create trigger freeze_env_plan_body instead of insert on freeze_env_plan
begin
    insert into env_plan_freezes select plan_key, plan_id, new.base_position from open_plan;
    select raise(abort, 'freeze_is_of_new_plan') where changes() = 0;
end;

create view env_custodies as
-- Envs that were taken in with no plan, since none was active or there was no task.
select project_id, target as decision_id, secret_ref
from environments join audit_events using (audit_key, project_id) where operation = 'env.keep';

create view task_key_ranges as
-- What a caller cuts into ranges, to work on a Project in bounded chunks.
select project_id, min(task_key) as first_task_key, max(task_key) as last_task_key
from tasks group by project_id;
