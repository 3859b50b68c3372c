-- What is done with a plan. It is frozen, then applied, and then rolled back or completed.
--
-- An item is a task (number 0) or one of its triggers. Frozen items and receipts hold keys alone.

create table env_plan_items (
    plan_key   integer not null,  -- the audit_key of the plan's event
    task_key   integer not null,
    trigger_no integer not null,
    revision   integer not null,
    constraint item_is_frozen_once primary key (plan_key, task_key, trigger_no)
) strict, without rowid;

create table env_plan_freezes (
    -- Written after the plan's items. It counts them, and ends them.
    plan_key      integer not null,
    plan_id       text    not null,
    base_position integer not null,  -- of the environment that the plan's secret builds on
    constraint plan_is_frozen_once primary key (plan_key),
    constraint freeze_is_of_new_plan
        foreign key (plan_id) references local_legacy_env_migration_plans
) strict;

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

create view moved_items as
-- Frozen items whose head is elsewhere now.
select plan_key, task_key, trigger_no
from env_plan_items as item
where revision is not iif(
    trigger_no = 0,
    (select revision from tasks where task_key = item.task_key),
    (select revision from triggers where task_key = item.task_key and trigger_no = item.trigger_no)
);

create trigger env_plan_items_guard before insert on env_plan_items
begin
    select raise(abort, 'item_is_frozen_once')
    from env_plan_items
    where plan_key = new.plan_key and task_key = new.task_key and trigger_no = new.trigger_no;
    select raise(abort, 'freeze_is_of_new_plan')
    where new.plan_key <> (select max(audit_key) from audit_events)
       or exists (select 1 from env_plan_freezes where plan_key = new.plan_key);
end;

create trigger env_plan_items_no_update before update on env_plan_items
begin select raise(abort, 'env_plan_items_append_only'); end;

create trigger env_plan_items_no_delete before delete on env_plan_items
begin select raise(abort, 'env_plan_items_append_only'); end;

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

create table env_receipts (
    audit_key  integer not null,  -- of the step
    task_key   integer not null,
    trigger_no integer not null,
    revision   integer not null,  -- the one that the step appended
    constraint item_has_one_receipt primary key (audit_key, task_key, trigger_no)
) strict, without rowid;

create table env_steps (
    -- Seals an application, a rollback or a completion, and is the authority on replay.
    audit_key     integer not null,
    plan_key      integer not null,
    operation     text    not null,
    task_count    integer not null,
    trigger_count integer not null,
    created_at_ms integer not null,
    constraint step_is_sealed_once primary key (audit_key),
    constraint plan_takes_a_step_once unique (plan_key, operation),
    constraint plan_is_frozen foreign key (plan_key) references env_plan_freezes
) strict;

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

create view open_env_step as
-- The open batch, if it is a step of a frozen plan, and the recipe that it gives each task.
select
    batch.audit_key, batch.mutation_id, batch.operation, batch.project_id,
    plan.plan_key, plan.secret_ref, plan.base_position, plan.task_count, plan.trigger_count,
    recipe.recipe_key, recipe.recipe_json
from open_batch as batch
join env_plans as plan on plan.plan_id = batch.target and plan.project_id = batch.project_id
left join context_recipes as recipe
    on recipe.secret_ref is iif(batch.operation = 'env.apply', plan.secret_ref, null)
where batch.operation in ('env.apply', 'env.rollback', 'env.complete');

create view check_env_step (plan_key, operation) as
-- Whether a plan may take this step now. Asked before the work, and again at its seal.
select null, null where false;

create trigger check_env_step_body instead of insert on check_env_step
begin
    select case
        when new.operation = 'env.apply' then
            iif(state = 'planned', null, raise(abort, 'plan_takes_a_step_once'))
        when state = 'planned' then raise(abort, 'plan_is_applied_first')
        when state = 'completed' then raise(abort, 'completion_is_final')
        when state = 'rolled_back' then raise(abort, 'rollback_is_final')
    end
    from env_plans where plan_key = new.plan_key;
    select raise(abort, 'plan_environment_is_unmoved')
    from env_plans join current_environments using (project_id)
    where plan_key = new.plan_key and new.operation = 'env.apply' and position <> base_position;
end;

create trigger env_receipts_guard before insert on env_receipts
begin
    select raise(abort, 'item_has_one_receipt')
    from env_receipts
    where audit_key = new.audit_key and task_key = new.task_key and trigger_no = new.trigger_no;
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch where audit_key = new.audit_key and operation glob 'env.*'
    );
end;

create trigger env_receipts_no_update before update on env_receipts
begin select raise(abort, 'env_receipts_append_only'); end;

create trigger env_receipts_no_delete before delete on env_receipts
begin select raise(abort, 'env_receipts_append_only'); end;

create view true_receipts as
-- Receipts for a revision of their own batch, which differs from the one before only in its
-- recipe, or in the task revision that it pins.
select
    receipt.*,
    iif(trigger_no = 0, (
        select recipe_key from task_revisions
        where task_key = receipt.task_key and revision = receipt.revision
    ), null) as recipe_key
from env_receipts as receipt
where case trigger_no
    when 0 then exists (
        select 1
        from task_revisions as task
        cross join task_revisions as before
            using (task_key, name, labels_json, enabled, execution_key)
        where task.task_key = receipt.task_key and task.audit_key = receipt.audit_key
          and task.revision = receipt.revision and before.revision = receipt.revision - 1
    )
    else exists (
        select 1
        from trigger_revisions as pinning
        cross join trigger_revisions as before using (task_key, trigger_no, spec_json, enabled)
        cross join env_receipts as pinned using (task_key)
        where pinning.task_key = receipt.task_key and pinning.trigger_no = receipt.trigger_no
          and pinning.revision = receipt.revision and before.revision = receipt.revision - 1
          and pinned.audit_key = receipt.audit_key and pinned.trigger_no = 0
          and pinned.revision = pinning.task_revision
    )
end;

create trigger env_steps_guard before insert on env_steps
begin
    select raise(abort, 'step_is_sealed_once') from env_steps where audit_key = new.audit_key;
    select raise(abort, 'step_seals_open_batch')
    where (new.audit_key, new.plan_key, new.operation)
        not in (select audit_key, plan_key, operation from open_env_step);
    insert into check_env_step values (new.plan_key, new.operation);
    select raise(abort, 'time_is_the_databases')
    where new.created_at_ms <> (select now_ms from clock);

    select raise(abort, 'step_counts_its_batch')
    where (new.task_count, new.trigger_count) is not (
        select task_count, trigger_count from batch_contents where audit_key = new.audit_key
    );
    select raise(abort, 'each_revision_has_a_true_receipt')
    from open_env_step as step
    where new.task_count + new.trigger_count
            <> (select count(*) from env_receipts where audit_key = new.audit_key)
       or new.task_count + new.trigger_count <> (
           select count(*) from true_receipts
           where audit_key = new.audit_key
             and coalesce(recipe_key = step.recipe_key, trigger_no > 0)
       );
    select raise(abort, 'step_covers_its_items')
    from open_env_step as step
    where case new.operation
        when 'env.apply' then
            (new.task_count, new.trigger_count) <> (step.task_count, step.trigger_count)
            or step.task_count + step.trigger_count <> (
                select count(*)
                from env_plan_items as item cross join env_receipts using (task_key, trigger_no)
                where plan_key = new.plan_key and audit_key = new.audit_key
                  and env_receipts.revision = item.revision + 1
            )
        when 'env.rollback' then
            exists (
                select 1 from tasks join task_revisions using (task_key, revision, project_id)
                where project_id = step.project_id and recipe_key <> 1
            ) or new.trigger_count <> (
                select count(*) from env_receipts as task cross join triggers using (task_key)
                where task.audit_key = new.audit_key and task.trigger_no = 0
            )
        else new.task_count > 0
    end;
end;

create trigger env_steps_move_environment after insert on env_steps
when new.operation <> 'env.complete'
begin
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, newest.position + 1,
        iif(new.operation = 'env.apply', plan.secret_ref, (
            select secret_ref from environments
            where project_id = plan.project_id and position = plan.base_position
        )),
        iif(new.operation = 'env.apply', (
            select recipe_key from context_recipes where secret_ref = plan.secret_ref
        ), 1),
        new.audit_key
    from env_plans as plan join current_environments as newest using (project_id)
    where plan_key = new.plan_key;
end;

create trigger environment_follows_its_step before insert on environments
begin
    select raise(abort, 'environment_is_authorized') from open_batch;
end;

create trigger env_steps_no_update before update on env_steps
begin select raise(abort, 'env_steps_append_only'); end;

create trigger env_steps_no_delete before delete on env_steps
begin select raise(abort, 'env_steps_append_only'); end;
