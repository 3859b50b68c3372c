-- What is done with a frozen plan: it is applied, and then rolled back or completed.
--
--   To take a step: begin_env_step, rebind_task and rebind_trigger for each item, seal_env_step
--
-- After the first routine, stop unless its audit event is there and was allowed.

-- The revision that a step appended to each item.
create table env_receipts (
    audit_key  integer not null,  -- of the step
    task_key   integer not null,
    trigger_no integer not null,
    revision   integer not null,  -- the one that the step appended
    constraint item_has_one_receipt primary key (audit_key, task_key, trigger_no)
) strict, without rowid;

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
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'env_receipts_append_only'); end;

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

create trigger env_steps_no_update before update on env_steps
begin select raise(abort, 'env_steps_append_only'); end;

create trigger env_steps_no_delete before delete on env_steps
begin select raise(abort, 'env_steps_append_only'); end;

-- After, so that the step's own guard speaks first.
create trigger env_steps_follow_sealed_revisions after insert on env_steps
begin
    select raise(abort, 'change_follows_a_sealed_revision')
    from batches as batch
    cross join task_revisions as task using (audit_key)
    where not sealed and exists (
        select 1 from task_revisions
        where task_key = task.task_key and revision = task.revision + 1
          and audit_key = new.audit_key
    );
end;

create trigger environment_follows_its_step before insert on environments
begin
    select raise(abort, 'environment_is_authorized') from open_batch;
end;

create view moved_items as
-- Frozen items whose head is elsewhere now.
select plan_key, task_key, trigger_no
from env_plan_items as item
where revision is not iif(
    trigger_no = 0,
    (select revision from tasks where task_key = item.task_key),
    (select revision from triggers where task_key = item.task_key and trigger_no = item.trigger_no)
);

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

create view begin_env_step (event_id, subject_id, project_id, plan_id, operation) as
-- The operation is env.apply, env.rollback or env.complete.
select null, null, null, null, null where false;

create trigger begin_env_step_body instead of insert on begin_env_step
begin
    -- A replay ends here, whatever has happened since.
    select raise(ignore)
    from env_plans join env_steps using (plan_key)
    where plan_id = new.plan_id and project_id = new.project_id and operation = new.operation;

    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.plan_id);
    select raise(ignore) where not exists (select 1 from current_authority);

    select raise(abort, 'plan_is_frozen') where not exists (select 1 from open_env_step);
    insert into check_env_step select plan_key, operation from open_env_step;
    select raise(abort, 'plan_heads_are_unmoved')
    from open_env_step cross join moved_items using (plan_key) where operation = 'env.apply';
    insert into context_recipes (secret_ref, recipe_json)
    select secret_ref, json_object('secretRef', secret_ref)
    from open_env_step where recipe_key is null;
end;

create view tasks_to_rebind as
-- The next revision of each task that the open step covers, but for its id and digest.
select
    task.task_key, task.revision + 1 as revision, task.project_id, task.task_id, task.name,
    task.labels_json, task.enabled, task.execution_key, step.recipe_key, step.audit_key,
    step.mutation_id as batch_id, execution.spec_json, step.recipe_json
from (select * from open_env_step limit 1) as step
cross join tasks as head on +head.project_id = step.project_id
cross join task_revisions as task using (task_key, revision)
cross join execution_revisions as execution using (execution_key)
where task.recipe_key <> step.recipe_key and case step.operation
    when 'env.apply' then exists (
        select 1 from env_plan_items
        where plan_key = step.plan_key and task_key = head.task_key and trigger_no = 0
    )
    else step.operation = 'env.rollback'
end;

create view triggers_to_rebind as
-- The same for the triggers of the tasks that it has rebound.
select
    head.task_key, head.trigger_no, head.revision + 1 as revision, task.revision as task_revision,
    pinning.enabled, pinning.kind, pinning.expression, pinning.timezone, pinning.misfire_policy,
    pinning.spec_json, step.audit_key, step.mutation_id as batch_id, step.project_id, task.task_id
from (select * from open_env_step limit 1) as step
cross join env_receipts as receipt on receipt.audit_key = step.audit_key and receipt.trigger_no = 0
cross join tasks as task on task.task_key = receipt.task_key
cross join triggers as head on head.task_key = receipt.task_key
cross join trigger_revisions as pinning
    on pinning.task_key = head.task_key and pinning.trigger_no = head.trigger_no
   and pinning.revision = head.revision
where pinning.task_revision < task.revision;

-- This routine appends a revision and a receipt for one task of the open step.
create view rebind_task (
    task_key, revision, project_id, task_id, name, labels_json, enabled, execution_key, recipe_key,
    mutation_id, content_digest, audit_key
) as
select null, null, null, null, null, null, null, null, null, null, null, null where false;

create trigger rebind_task_body instead of insert on rebind_task
begin
    insert into task_revisions values (
        new.task_key, new.revision, new.project_id, new.task_id, new.name, new.labels_json,
        new.enabled, new.execution_key, new.recipe_key, new.mutation_id, new.content_digest,
        new.audit_key
    );
    insert into env_receipts values (new.audit_key, new.task_key, 0, new.revision);
end;

-- This routine appends a revision and a receipt for one trigger of the open step.
create view rebind_trigger (
    task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
    misfire_policy, spec_json, mutation_id, content_digest, audit_key
) as
select null, null, null, null, null, null, null, null, null, null, null, null, null where false;

create trigger rebind_trigger_body instead of insert on rebind_trigger
begin
    insert into trigger_revisions values (
        new.task_key, new.trigger_no, new.revision, new.task_revision, new.enabled, new.kind,
        new.expression, new.timezone, new.misfire_policy, new.spec_json, new.mutation_id,
        new.content_digest
    );
    insert into env_receipts values (new.audit_key, new.task_key, new.trigger_no, new.revision);
end;

-- This routine seals the open step of a plan, with the counts of its receipts.
create view seal_env_step (event_id) as
select null where false;

create trigger seal_env_step_body instead of insert on seal_env_step
begin
    insert into env_steps
    select step.audit_key, plan_key, operation, receipts.task_count, receipts.trigger_count, now_ms
    from open_env_step as step, clock, (
        select
            count(*) filter (where trigger_no = 0) as task_count,
            count(*) filter (where trigger_no > 0) as trigger_count
        from env_receipts where audit_key = (select audit_key from open_env_step)
    ) as receipts
    where step.mutation_id = new.event_id;
    select raise(abort, 'step_seals_open_batch') where changes() = 0;
end;
