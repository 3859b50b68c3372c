-- Plans to migrate a panel's Envs, and the revisions that each one has frozen.
-- A plan holds digests, counts and one reference. It never holds an Env's name or value, a
-- ciphertext or a key id.
-- An item is a task (number 0) or one of its triggers. Frozen items and receipts hold keys alone.
--
--   To plan:        publish_env_plan, freeze_env_items by ranges, freeze_env_plan
--
-- Plans and steps are SERIALIZABLE. A secret's version comes from next_secret_version, and its
-- file must be on the disk before the transaction commits.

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
    'Each row is a plan to migrate Envs, with digests, counts and one SecretRef. Inserting one '
    'audits it.';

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
comment on function env_plans_guard is
    'This guard checks a new plan''s digest and time, and that its Project is active. It also '
    'asks the policy for env.plan, and audits the answer.';

create trigger guard after insert on cluster_legacy_env_migration_plans
for each row execute function env_plans_guard();

create trigger append_only before update or delete or truncate on cluster_legacy_env_migration_plans
execute function refuse_change('env_plans_append_only');

create function new_plans_guard() returns trigger
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform limit_plan_waits();
    perform refuse('plan_id_is_unique') from local_legacy_env_migration_plans
    where plan_id = new.plan_id;
    return new;
end $$;
comment on function new_plans_guard is
    'This guard sets the timeouts for publishing a plan, and refuses an id that a copied plan '
    'already has.';

create trigger new_guard before insert on cluster_legacy_env_migration_plans
for each row execute function new_plans_guard();

create table env_plan_items (
    plan_key   bigint  not null,
    task_key   bigint  not null,
    trigger_no integer not null,
    revision   integer not null,
    constraint item_is_frozen_once primary key (plan_key, task_key, trigger_no)
);
comment on table env_plan_items is
    'Each row is the head revision that an item had when its plan was made.';
comment on column env_plan_items.plan_key is 'The audit_key of the plan''s event.';

create function env_plan_items_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('freeze_is_of_new_plan') from added
    where plan_key is distinct from (select plan_key from open_plan);
    return null;
end $$;
comment on function env_plan_items_guard is
    'This guard lets items be frozen only for the open plan.';

create trigger guard after insert on env_plan_items referencing new table as added
execute function env_plan_items_guard();

create trigger append_only before update or delete or truncate on env_plan_items
execute function refuse_change();

create table env_plan_freezes (
    plan_key      bigint  not null,
    plan_id       text    not null,
    base_position integer not null,
    constraint plan_is_frozen_once primary key (plan_key)
);
comment on table env_plan_freezes is
    'Each row marks a plan as frozen. It is written after the plan''s items, and no item may '
    'follow it.';
comment on column env_plan_freezes.base_position is
    'This is the position of the Envs that the plan''s secret builds on.';

create function env_plan_freezes_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off
set enable_nestloop = off set work_mem = '32MB' as $$
declare
    plan record;
begin
    perform refuse('plan_is_frozen_once') from env_plan_freezes where plan_key = new.plan_key;
    select * into plan from open_plan where plan_key = new.plan_key and plan_id = new.plan_id;
    perform refuse('freeze_is_of_new_plan') where not found;
    perform refuse(case
        when is_migrated then 'envs_are_migrated_once' else 'plan_environment_is_unmoved'
    end)
    from current_environments
    where project_id = plan.project_id and (is_migrated or position <> new.base_position);

    perform refuse('plan_freezes_every_head')
    from (select * from item_heads where project_id = plan.project_id) as head
    full join (select * from env_plan_items where plan_key = new.plan_key) as item
        using (task_key, trigger_no, revision)
    where head.project_id is null or item.plan_key is null;
    perform refuse('plan_freezes_every_head') from planned_revisions(plan.project_id) as due
    where (due.task_count, due.task_set_digest, due.trigger_count, due.trigger_set_digest) <> (
        plan.task_count, plan.task_revision_set_digest,
        plan.trigger_count, plan.trigger_revision_set_digest
    );
    perform require_known_key();
    return new;
end $$;
comment on function env_plan_freezes_guard is
    'This guard checks that a plan is frozen once, that the Project''s Envs have not moved, and '
    'that its items are exactly the current tasks and triggers.';

create trigger guard before insert on env_plan_freezes
for each row execute function env_plan_freezes_guard();

create trigger append_only before update or delete or truncate on env_plan_freezes
execute function refuse_change();

-- The plans that came with a SQLite store, under `db copy`. Their digests cover their schema's name.
create table local_legacy_env_migration_plans (
    like cluster_legacy_env_migration_plans,
    constraint local_plans_are_only_copied primary key (plan_id)
);
comment on table local_legacy_env_migration_plans is
    'This table holds the Env plans that `db copy` brought from a SQLite store.';

create trigger closed before insert or update or delete or truncate
on local_legacy_env_migration_plans execute function refuse_change('local_plans_are_only_copied');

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
comment on function env_plan_digest is
    'This function computes the digest of an Env plan, in hex, from its JSON.';

create view env_plan_limits (total_effective_bytes) as values (65536);
comment on view env_plan_limits is
    'This view has one row: the most bytes of Envs that a plan may cover.';

create view open_plan as
select audit_key as plan_key, plan.*
from current_authority
join cluster_legacy_env_migration_plans as plan on plan.plan_id = target
where operation = 'env.plan' and audit_key not in (select plan_key from env_plan_freezes);
comment on view open_plan is
    'This view shows the plan that was just published and is not yet frozen, if there is one.';

create view item_heads as
select project_id, task_key, 0 as trigger_no, revision from tasks
union all
select project_id, task_key, trigger_no, triggers.revision
from tasks join triggers using (task_key);
comment on view item_heads is
    'This view shows the current revision of each task (as trigger number 0) and of each trigger.';

create function planned_revisions(
    project_id text,
    out task_count bigint, out task_set_digest text,
    out trigger_count bigint, out trigger_set_digest text
)
language sql stable security definer set search_path = ql3, pg_temp set jit = off
set enable_nestloop = off set work_mem = '32MB' as $$
    select *
    from (
        select
            count(*),
            encode(digest('task-set', encode(sha256(
                coalesce(string_agg(content_digest, '' order by task_key), '')
            ), 'hex')), 'hex')
        from tasks as head join task_revisions using (task_key, revision)
        where head.project_id = $1
    ) as tasks, (
        select
            count(*),
            encode(digest('trigger-set', encode(sha256(
                coalesce(string_agg(content_digest, '' order by task_key, trigger_no), '')
            ), 'hex')), 'hex')
        from triggers join trigger_revisions using (task_key, trigger_no, revision)
        join tasks as task using (task_key)
        where task.project_id = $1
    ) as triggers
    where $1 in (table readable_projects);
$$;
comment on function planned_revisions is
    'This function returns the counts and digests that a plan made now must state.';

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
from (
    table cluster_legacy_env_migration_plans union all table local_legacy_env_migration_plans
) as plan
join env_plan_freezes as frozen using (plan_id);
comment on view env_plans is
    'This view shows each frozen plan with its state: planned, applied, rolled_back or completed.';

create function begin_env_custody(event_id uuid, project_id text, decision_id uuid)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'env.keep', project_id, decision_id::text);
$$;
comment on function begin_env_custody is
    'This routine audits the taking in of a panel''s Envs that need no plan, because none is '
    'active or there is no task.';

create function freeze_env_items(first_task_key bigint, last_task_key bigint) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set enable_seqscan = off set enable_nestloop = off set enable_mergejoin = off as $$
declare
    plan record;
begin
    select * into plan from open_plan;
    insert into env_plan_items
    with task as materialized (
        select * from tasks where task_key between first_task_key and last_task_key
    )
    select plan.plan_key, task_key, 0, revision from task where project_id = plan.project_id
    union all
    select plan.plan_key, task_key, trigger_no, head.revision
    from task join triggers as head using (task_key)
    where project_id = plan.project_id and head.task_key between first_task_key and last_task_key
    order by 2, 3;
end $$;
comment on function freeze_env_items is
    'This routine records, for the open plan, the current revisions of a range of tasks and of '
    'their triggers.';

create function freeze_env_plan(base_position integer) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('freeze_is_of_new_plan') where not exists (select from open_plan);
    insert into env_plan_freezes select plan_key, plan_id, base_position from open_plan;
$$;
comment on function freeze_env_plan is
    'This routine ends the freezing of the open plan. The argument is the position of the Envs '
    'that the plan starts from.';

create view env_custodies with (security_barrier) as
select project_id, target as decision_id, secret_ref
from environments join audit_events using (audit_key, project_id)
where operation = 'env.keep' and project_id = any (array(table own_projects));
comment on view env_custodies is
    'This view lists the Envs that were taken in with no plan, since none was active or there was '
    'no task.';

create view task_key_ranges with (security_barrier) as
select project_id, min(task_key) as first_task_key, max(task_key) as last_task_key
from tasks where project_id = any (array(table own_projects)) group by project_id;
comment on view task_key_ranges is
    'This view shows the range of each Project''s task keys, so that a caller can work in bounded '
    'chunks.';

create function limit_plan_waits() returns void
language sql as $$
    set local statement_timeout = '30s';  -- from the next statement on
    set local lock_timeout = '2s';
    set local idle_in_transaction_session_timeout = '30s';
$$;
comment on function limit_plan_waits is
    'This routine sets the statement, lock and idle timeouts under which a plan is published, '
    'until the transaction ends.';

create function append_env_plan(intent jsonb, out status text, out plan_json jsonb)
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    source jsonb := intent -> 'source';
    target jsonb := intent -> 'target';
    plan   jsonb := intent || jsonb_build_object('plannedAtMs', (select now_ms from clock));
begin
    perform require_serializable();
    select 'existing', stored.plan_json into status, plan_json
    from cluster_legacy_env_migration_plans as stored where mutation_id = intent ->> 'mutationId';
    if found then
        perform refuse('mutation_conflict')
        where plan_json - 'plannedAtMs' - 'planDigest' <> intent;
        return;
    end if;

    select reason into status
    from record_refusal(gen_random_uuid(), 'env.plan', intent ->> 'projectId');
    if found then
        return;
    end if;

    status := 'created';
    plan_json := plan || jsonb_build_object('planDigest', env_plan_digest(plan));
    insert into cluster_legacy_env_migration_plans values (
        plan ->> 'planId', plan ->> 'mutationId', plan ->> 'projectId', plan_json ->> 'planDigest',
        source ->> 'reconciliationBundleDigest', source ->> 'decisionDigest',
        source ->> 'candidateSetDigest', (source -> 'sourceRowCount')::integer,
        (source -> 'activeRowCount')::integer, (source -> 'disabledRowCount')::integer,
        (source -> 'effectiveBindingCount')::integer,
        target ->> 'secretRef', target ->> 'taskRevisionSetDigest',
        target ->> 'triggerRevisionSetDigest', (target -> 'taskCount')::integer,
        (target -> 'triggerCount')::integer, (target -> 'totalEffectiveBytes')::integer,
        (plan -> 'plannedAtMs')::bigint, plan_json
    )
    -- A row that this snapshot cannot see is then a serialization failure, and a retry replays.
    on conflict do nothing;
    perform refuse('plan_id_is_unique') where not found;
end $$;
comment on function append_env_plan is 'This routine does the work of publish_env_plan.';

create function publish_env_plan(intent jsonb, out status text, out plan_json jsonb)
language plpgsql security definer set search_path = ql3, pg_temp as $$
begin
    perform limit_plan_waits();
    select * into status, plan_json from append_env_plan(intent);
end $$;
comment on function publish_env_plan is
    'This routine publishes a plan to migrate Envs. The intent is a plan without plannedAtMs and '
    'planDigest. The status is created, existing, or the reason of a refusal by the policy, which '
    'is audited.';
