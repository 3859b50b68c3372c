-- Routines for a Project's environment. Each sequence is one transaction.
--
--   To change it:   begin_environment_change or begin_env_custody, append_environment
--   To plan:        publish_env_plan, freeze_env_items by ranges, freeze_env_plan
--   To take a step: begin_env_step, rebind_items by ranges, seal_env_step
--
-- Plans and steps are SERIALIZABLE. A secret's version comes from next_secret_version, and its
-- file must be on the disk before the transaction commits.

set local search_path = ql3, pg_temp;

create function next_secret_version() returns integer
language sql security definer set search_path = ql3, pg_temp as $$
    select nextval('secret_versions');
$$;

create function begin_environment_change(event_id uuid, project_id text, operation text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('environment_is_authorized')
    where operation not in ('env.read', 'env.edit', 'env.rotate');
    select record_decision(event_id, operation, project_id, null);
$$;
comment on function begin_environment_change is
    'Audits an edit, a rotation or a reading of values. The first two lock the Project.';

create function begin_env_custody(event_id uuid, project_id text, decision_id uuid)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'env.keep', project_id, decision_id::text);
$$;
comment on function begin_env_custody is 'For Envs that need no plan: none is active, or no task.';

create function append_environment(after_position integer, secret_ref text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('environment_is_authorized') where not exists (select from current_authority);
    insert into context_recipes (secret_ref, recipe_json)
    select $2, '{"secretRef":' || json_text($2) || '}'
    from current_authority where operation = 'env.keep';
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, after_position + 1, $2,
        case operation
            when 'env.keep' then (select recipe_key from context_recipes where secret_ref = $2)
            else recipe_key
        end,
        audit_key
    from current_authority left join current_environments using (project_id);
$$;
comment on function append_environment is
    'Compares and appends: the line must still end where the caller read it.';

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

create function freeze_env_plan(base_position integer) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('freeze_is_of_new_plan') where not exists (select from open_plan);
    insert into env_plan_freezes select plan_key, plan_id, base_position from open_plan;
$$;

create function begin_env_step(event_id uuid, project_id text, plan_id text, operation text)
returns setof audit_events
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set enable_nestloop = off set work_mem = '32MB' as $$
#variable_conflict use_column
declare
    verdict audit_events;
    step    record;
begin
    perform require_serializable();
    perform refuse('plan_is_frozen') where $4 not in ('env.apply', 'env.rollback', 'env.complete');
    perform lock_project($2, $4);
    -- A replay ends here, whatever has happened since.
    if exists (
        select from env_plans join env_steps using (plan_key)
        where project_id = $2 and plan_id = $3 and operation = $4
    ) then
        return;
    end if;

    verdict := record_decision($1, $4, $2, $3);
    return next verdict;
    if verdict.outcome = 'allowed' then
        select * into step from open_env_step;
        perform refuse('plan_is_frozen') where not found;
        perform check_env_step(step.plan_key, step.operation);
        if step.operation = 'env.apply' then
            perform refuse('plan_heads_are_unmoved')
            from env_plan_items as item
            where plan_key = step.plan_key and not exists (
                select from item_heads as head
                where (head.task_key, head.trigger_no, head.revision)
                    = (item.task_key, item.trigger_no, item.revision)
            );
            insert into context_recipes (secret_ref, recipe_json)
            values (step.secret_ref, '{"secretRef":' || json_text(step.secret_ref) || '}');
        end if;
    end if;
end $$;
comment on function begin_env_step is
    'Opens env.apply, env.rollback or env.complete, and returns its event. A replay returns none.';

create function rebind_items(first_task_key bigint, last_task_key bigint) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set enable_seqscan = off set enable_nestloop = off set enable_mergejoin = off as $$
declare
    step record;
begin
    select *, mutation_id::text as batch_id into step from open_env_step;
    perform refuse('write_is_in_open_batch') where not found;

    with head as materialized (
        select *
        from tasks join task_revisions using (task_key, revision, project_id, task_id)
        where tasks.task_key between $1 and $2 and task_revisions.task_key between $1 and $2
    ),
    appended as (
        insert into task_revisions (
            task_key, revision, project_id, task_id, name, labels_json, enabled,
            execution_key, recipe_key, mutation_id, content_digest, audit_key
        )
        select
            task_key, revision + 1, project_id, task_id, name, labels_json, enabled,
            execution_key, step.recipe_key, revision_mutation_id(step.batch_id, task_key, 0),
            task_digest(
                project_id, task_id, name, enabled, labels_json,
                (
                    select spec_json from execution_revisions
                    where execution_key = head.execution_key
                ),
                step.recipe_json
            ),
            step.audit_key
        from head
        where project_id = step.project_id and recipe_key <> step.recipe_key
          and (step.operation = 'env.rollback' or step.operation = 'env.apply' and task_key in (
              select task_key from env_plan_items
              where plan_key = step.plan_key and task_key between $1 and $2 and trigger_no = 0
          ))
        returning task_key, revision
    )
    insert into env_receipts select step.audit_key, task_key, 0, revision from appended;

    with appended as (
        insert into trigger_revisions
        select
            task_key, trigger_no, pinning.revision + 1, task.revision, pinning.enabled,
            kind, expression, timezone, misfire_policy, spec_json,
            revision_mutation_id(step.batch_id, task_key, trigger_no),
            trigger_digest(
                project_id, task_id, trigger_no, task.revision, pinning.enabled, spec_json
            )
        from triggers as head
        join trigger_revisions as pinning using (task_key, trigger_no, revision)
        join task_revisions as task using (task_key)
        where head.task_key between $1 and $2 and pinning.task_key between $1 and $2
          and task.task_key between $1 and $2
          and task.audit_key = step.audit_key and pinning.task_revision < task.revision
        returning task_key, trigger_no, revision
    )
    insert into env_receipts select step.audit_key, task_key, trigger_no, revision from appended;
end $$;
comment on function rebind_items is
    'Appends a revision and a receipt for each item of the open step in a range of tasks.';

create function seal_env_step(event_id uuid) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    select refuse('step_seals_open_batch')
    where not exists (select from open_env_step where mutation_id = event_id);
    insert into env_steps
    select step.audit_key, plan_key, operation, receipts.task_count, receipts.trigger_count, now_ms
    from open_env_step as step, clock, lateral (
        select
            count(*) filter (where trigger_no = 0) as task_count,
            count(*) filter (where trigger_no > 0) as trigger_count
        from env_receipts where audit_key = step.audit_key
    ) as receipts;
$$;

create function publish_env_plan(intent jsonb, out status text, out plan_json jsonb)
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
comment on function publish_env_plan is
    'The intent is a plan without plannedAtMs and planDigest. The status is created, existing, or '
    'the reason of a refusal by the policy, which is audited.';
