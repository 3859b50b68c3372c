-- Routines for a Project's environment. Each sequence is one BEGIN IMMEDIATE transaction.
--
--   To change it:   begin_environment_change, keep_envelope, append_environment
--   To plan:        publish_env_plan, keep_envelope, freeze_env_items by ranges, freeze_env_plan
--   To take a step: begin_env_step, rebind_task and rebind_trigger for each item, seal_env_step
--
-- After the first routine of each, stop unless its audit event is there and was allowed.

create view begin_environment_change (event_id, subject_id, project_id, operation, target) as
select null, null, null, null, null where false;

create trigger begin_environment_change_body instead of insert on begin_environment_change
begin
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

create view keep_envelope (version, secret_ref, key_id, nonce, ciphertext) as
select null, null, null, null, null where false;

create trigger keep_envelope_body instead of insert on keep_envelope
begin
    insert into secret_envelopes values (
        new.version, (select project_id from current_authority), new.secret_ref,
        new.key_id, new.nonce, new.ciphertext, (select audit_key from current_authority)
    );
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create view append_environment (after_position, secret_ref) as
-- Compares and appends: the line must still end where the caller read it.
select null, null where false;

create trigger append_environment_body instead of insert on append_environment
begin
    insert into context_recipes (secret_ref, recipe_json)
    select new.secret_ref, json_object('secretRef', new.secret_ref)
    from current_authority where operation = 'env.keep';
    insert into environments (project_id, position, secret_ref, recipe_key, audit_key)
    select
        project_id, new.after_position + 1, new.secret_ref,
        iif(operation = 'env.keep', (select max(recipe_key) from context_recipes), recipe_key),
        audit_key
    from current_authority join current_environments using (project_id);
    select raise(abort, 'environment_is_authorized') where changes() = 0;
end;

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

create view freeze_env_plan (base_position) as
select null where false;

create trigger freeze_env_plan_body instead of insert on freeze_env_plan
begin
    insert into env_plan_freezes select plan_key, plan_id, new.base_position from open_plan;
    select raise(abort, 'freeze_is_of_new_plan') where changes() = 0;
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
