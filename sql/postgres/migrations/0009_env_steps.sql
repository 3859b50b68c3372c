-- What is done with a plan. It is frozen, then applied, and then rolled back or completed.
--
-- An item is a task (number 0) or one of its triggers. Frozen items and receipts hold keys alone.

set local search_path = ql3, pg_temp;

create table env_plan_items (
    plan_key   bigint  not null,
    task_key   bigint  not null,
    trigger_no integer not null,
    revision   integer not null,
    constraint item_is_frozen_once primary key (plan_key, task_key, trigger_no)
);
comment on table env_plan_items is 'The head revision of each item when the plan was made.';
comment on column env_plan_items.plan_key is 'The audit_key of the plan''s event.';

create table env_plan_freezes (
    plan_key      bigint  not null,
    plan_id       text    not null,
    base_position integer not null,
    constraint plan_is_frozen_once primary key (plan_key),
    constraint freeze_is_of_new_plan
        foreign key (plan_id) references cluster_legacy_env_migration_plans
);
comment on table env_plan_freezes is
    'Written after a plan''s items. It counts them, and ends them.';
comment on column env_plan_freezes.base_position is
    'Of the environment that the plan''s secret builds on.';

create view open_plan as
select audit_key as plan_key, plan.*
from current_authority
join cluster_legacy_env_migration_plans as plan on plan.plan_id = target
where operation = 'env.plan' and audit_key not in (select plan_key from env_plan_freezes);

create view item_heads as
select project_id, task_key, 0 as trigger_no, revision from tasks
union all
select project_id, task_key, trigger_no, triggers.revision
from tasks join triggers using (task_key);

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
    ) as triggers;
$$;
comment on function planned_revisions is 'The counts and digests that a plan made now must state.';

create function env_plan_items_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('freeze_is_of_new_plan') from added
    where plan_key is distinct from (select plan_key from open_plan);
    return null;
end $$;

create trigger guard after insert on env_plan_items referencing new table as added
execute function env_plan_items_guard();
create trigger append_only before update or delete or truncate on env_plan_items
execute function refuse_change();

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
    return new;
end $$;

create trigger guard before insert on env_plan_freezes
for each row execute function env_plan_freezes_guard();
create trigger append_only before update or delete or truncate on env_plan_freezes
execute function refuse_change();

create table env_receipts (
    audit_key  bigint  not null,
    task_key   bigint  not null,
    trigger_no integer not null,
    revision   integer not null,
    constraint item_has_one_receipt primary key (audit_key, task_key, trigger_no)
);
comment on table env_receipts is 'The revision that a step appended to each item.';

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
    'Seals an application, a rollback or a completion, and is the authority on replay.';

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
from cluster_legacy_env_migration_plans as plan
join env_plan_freezes as frozen using (plan_id);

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
    'The open batch, if it is a step of a frozen plan, and the recipe that it gives each task.';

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
    'Whether a plan may take this step now. Asked before the work, and again at its seal.';

create function env_receipts_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('write_is_in_open_batch') from added
    where audit_key is distinct from (select audit_key from open_env_step);
    return null;
end $$;

create trigger guard after insert on env_receipts referencing new table as added
execute function env_receipts_guard();
create trigger append_only before update or delete or truncate on env_receipts
execute function refuse_change();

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
    'Receipts for a revision of their own batch, which differs from the one before only in its '
    'recipe, or in the task revision that it pins.';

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

create trigger guard before insert on env_steps
for each row execute function env_steps_guard();
create trigger move_environment after insert on env_steps
for each row when (new.operation <> 'env.complete') execute function env_steps_move_environment();
create trigger append_only before update or delete or truncate on env_steps
execute function refuse_change();
