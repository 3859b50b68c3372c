-- What is done with a frozen plan: it is applied, and then rolled back or completed.
--
--   To take a step: begin_env_step, rebind_items by ranges, seal_env_step
--
-- Plans and steps are SERIALIZABLE. A secret's version comes from next_secret_version, and its
-- file must be on the disk before the transaction commits.

create table env_receipts (
    audit_key  bigint  not null,
    task_key   bigint  not null,
    trigger_no integer not null,
    revision   integer not null,
    constraint item_has_one_receipt primary key (audit_key, task_key, trigger_no)
);
comment on table env_receipts is 'Each row names the revision that a step appended to an item.';

create function env_receipts_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('write_is_in_open_batch') from added
    where audit_key is distinct from (select audit_key from open_env_step);
    return null;
end $$;
comment on function env_receipts_guard is
    'This guard lets receipts be written only in the open step of a plan.';

create trigger guard after insert on env_receipts referencing new table as added
execute function env_receipts_guard();

create trigger append_only before update or delete or truncate on env_receipts
execute function refuse_change();

create table env_steps (
    audit_key     bigint  not null,
    plan_key      bigint  not null,
    operation     text    not null,
    task_count    integer not null,
    trigger_count integer not null,
    created_at_ms bigint  not null,
    constraint step_is_sealed_once primary key (audit_key),
    constraint plan_takes_a_step_once unique (plan_key, operation),
    constraint plan_is_frozen foreign key (plan_key) references env_plan_freezes
);
comment on table env_steps is
    'Each row seals an application, a rollback or a completion, and decides whether a call is a '
    'replay.';

create function env_steps_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off
set enable_nestloop = off set work_mem = '32MB' as $$
declare
    step  record;
    items bigint := new.task_count + new.trigger_count;
begin
    perform refuse('step_is_sealed_once') from env_steps where audit_key = new.audit_key;
    select * into step from open_env_step
    where (audit_key, plan_key, operation) = (new.audit_key, new.plan_key, new.operation);
    perform refuse('step_seals_open_batch') where not found;
    perform check_env_step(new.plan_key, new.operation);
    perform refuse('time_is_the_databases') from clock where new.created_at_ms <> now_ms;

    perform refuse('step_counts_its_batch') from batch_contents(new.audit_key) as held
    where (held.task_count, held.trigger_count) <> (new.task_count, new.trigger_count);
    perform refuse('each_revision_has_a_true_receipt')
    where items <> (select count(*) from env_receipts where audit_key = new.audit_key)
       or items <> (
           select count(*) from true_receipts
           where audit_key = new.audit_key
             and coalesce(recipe_key = step.recipe_key, trigger_no > 0)
       );
    perform refuse('step_covers_its_items')
    where case new.operation
        when 'env.apply' then
            (new.task_count, new.trigger_count) <> (step.task_count, step.trigger_count)
            or items <> (
                select count(*)
                from env_plan_items as item
                join env_receipts as receipt using (task_key, trigger_no)
                where plan_key = new.plan_key and audit_key = new.audit_key
                  and receipt.revision = item.revision + 1
            )
        when 'env.rollback' then
            exists (
                select from tasks join task_revisions using (task_key, revision, project_id)
                where project_id = step.project_id and recipe_key <> 1
            ) or new.trigger_count <> (
                select count(*) from env_receipts as task join triggers using (task_key)
                where task.audit_key = new.audit_key and task.trigger_no = 0
            )
        else new.task_count > 0
    end;
    return new;
end $$;
comment on function env_steps_guard is
    'This guard checks that a step seals the open batch, counts it truly, covers the plan''s '
    'items and has a receipt for each revision.';

create trigger guard before insert on env_steps
for each row execute function env_steps_guard();

create function env_steps_move_environment() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, newest.position + 1,
        case new.operation when 'env.apply' then plan.secret_ref else (
            select secret_ref from environments
            where project_id = plan.project_id and position = plan.base_position
        ) end,
        case new.operation when 'env.apply' then (
            select recipe_key from context_recipes where secret_ref = plan.secret_ref
        ) else 1 end,
        new.audit_key
    from env_plans as plan join current_environments as newest using (project_id)
    where plan_key = new.plan_key;
    return null;
end $$;
comment on function env_steps_move_environment is
    'This trigger appends a version of the Envs when a plan is applied or rolled back.';

create trigger move_environment after insert on env_steps
for each row when (new.operation <> 'env.complete') execute function env_steps_move_environment();

create trigger append_only before update or delete or truncate on env_steps
execute function refuse_change();

create view open_env_step as
select
    event.audit_key, event.event_id as mutation_id, event.operation, event.project_id,
    plan.plan_key, plan.secret_ref, plan.base_position, plan.task_count, plan.trigger_count,
    recipe.recipe_key, recipe.recipe_json
from current_authority as event
join env_plans as plan on plan.plan_id = event.target and plan.project_id = event.project_id
left join context_recipes as recipe
    on recipe.secret_ref
        is not distinct from case event.operation when 'env.apply' then plan.secret_ref end
where event.operation in ('env.apply', 'env.rollback', 'env.complete')
  and event.audit_key not in (select audit_key from env_steps);
comment on view open_env_step is
    'This view shows the open batch, if it is a step of a frozen plan, and the recipe that it '
    'gives each task.';

create function check_env_step(plan_key bigint, operation text) returns void
language sql set search_path = ql3, pg_temp as $$
    select refuse(broken)
    from env_plans as plan
    join current_environments as newest using (project_id),
    lateral (values (case
        when operation = 'env.apply' and state <> 'planned' then 'plan_takes_a_step_once'
        when operation = 'env.apply' then
            case when newest.position <> plan.base_position then 'plan_environment_is_unmoved' end
        when state = 'planned' then 'plan_is_applied_first'
        when state = 'completed' then 'completion_is_final'
        when state = 'rolled_back' then 'rollback_is_final'
    end)) as judged (broken)
    where plan.plan_key = $1 and broken is not null;
$$;
comment on function check_env_step is
    'This routine checks that a plan may take this step now. It is called before the work, and '
    'again at its seal.';

create view true_receipts as
select receipt.*, task.recipe_key
from env_receipts as receipt
join task_revisions as task using (task_key, revision, audit_key)
join task_revisions as before
    on before.task_key = task.task_key and before.revision = task.revision - 1
where receipt.trigger_no = 0
  and (task.name, task.labels_json, task.enabled, task.execution_key)
    = (before.name, before.labels_json, before.enabled, before.execution_key)
union all
select receipt.*, null
from env_receipts as receipt
join trigger_revisions as pinning using (task_key, trigger_no, revision)
join trigger_revisions as before
    on before.task_key = pinning.task_key and before.trigger_no = pinning.trigger_no
   and before.revision = pinning.revision - 1
join env_receipts as pinned
    on pinned.audit_key = receipt.audit_key and pinned.task_key = receipt.task_key
   and pinned.trigger_no = 0 and pinned.revision = pinning.task_revision
where (pinning.spec_json, pinning.enabled) = (before.spec_json, before.enabled);
comment on view true_receipts is
    'This view lists the receipts whose revision is of their own batch, and differs from the one '
    'before only in its recipe or in the task revision that it pins.';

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
    'This routine opens env.apply, env.rollback or env.complete, and returns its event. A replay '
    'returns none.';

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
    'This routine appends a revision and a receipt for each item of the open step in a range of '
    'tasks.';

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
comment on function seal_env_step is
    'This routine seals the open step of a plan, with the counts of its receipts.';
