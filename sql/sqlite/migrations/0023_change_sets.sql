-- Change sets: the one path of daily writes. One audit event, any number of revisions, and a seal
-- that counts them. In one BEGIN IMMEDIATE transaction, call:
--
--   begin_change_set        once. Stop unless its audit event was allowed.
--   put_task, put_trigger   to add or edit a task, with each of its triggers
--   put_subscription, link_task, put_setting
--   seal_change_set         once
--
-- To enable, disable, archive or restore, copy rows of tasks_to_change into task_revisions, and
-- then triggers_to_repin into trigger_revisions. The caller adds the ids and digests.

create table change_sets (
    audit_key          integer not null,
    task_count         integer not null,
    trigger_count      integer not null,
    subscription_count integer not null,
    setting_count      integer not null,
    constraint change_set_is_sealed_once primary key (audit_key),
    constraint change_set_tasks_within_limit check (task_count <= 100000)
) strict;

insert into change_sets
select
    audit_key, 1,
    (
        select count(*) from trigger_revisions
        where task_key = edit.task_key and task_revision = edit.revision
    ),
    0, 0
from task_edits as edit;

create index task_revisions_of_batch on task_revisions (audit_key);

drop view batches;
create view batches as
select
    audit_key, event_id as mutation_id, operation, project_id, target,
    case batch_kind
        when 'adoption'
            then exists (select 1 from legacy_adoptions where audit_key = event.audit_key)
        when 'env_step' then exists (select 1 from env_steps where audit_key = event.audit_key)
        else exists (select 1 from change_sets where audit_key = event.audit_key)
    end as sealed,
    batch_kind, task_change
from audit_events as event
cross join operations using (operation)
where outcome = 'allowed' and batch_kind is not null;

drop view open_batch;
create view open_batch as
-- The one batch that takes rows, if any. As in current_authority, a newer write ends it.
select audit_key, mutation_id, operation, project_id, target, batch_kind, task_change
from batches
where audit_key = (select audit_key from newest_write) and not sealed;

-- What the states of a task mean.

create view task_states as
-- An archived task is a disabled one with the label cronledger/archived, which its digest covers.
select *, labels_json ->> '$."cronledger/archived"' is 'true' as archived from task_revisions;

create view task_transitions as
-- What each change of state makes of each revision. It leaves the rest as it is.
select
    task.*, asked.change,
    case asked.change
        when 'enable' then true
        when 'restore' then coalesce((
            select enabled from task_states
            where task_key = task.task_key and revision <= task.revision and not archived
            order by revision desc limit 1
        ), false)
        else false
    end as next_enabled,
    case
        when asked.change = 'archive' then (
            select json_group_object(key, value) from (
                select key, value
                from json_each(json_set(task.labels_json, '$."cronledger/archived"', 'true'))
                order by key
            )
        )
        when asked.change = 'restore' and task.archived
            then json_remove(task.labels_json, '$."cronledger/archived"')
        else task.labels_json
    end as next_labels_json
from task_states as task
cross join (
    select task_change as change from operations
    where operation in ('task.enable', 'task.disable', 'task.archive', 'task.restore')
) as asked;

-- Guards.

create trigger task_revisions_fit_their_change_set after insert on task_revisions
when exists (select 1 from open_batch where batch_kind = 'change_set')
begin
    select case
        when before.audit_key = new.audit_key then raise(abort, 'change_set_revises_a_task_once')
        -- Or a batch that was never checked could be brought into force by the next.
        when not (select sealed from batches where audit_key = before.audit_key)
            then raise(abort, 'change_follows_a_sealed_revision')
        when new.revision = 1 and new.task_id glob 'legacy-cron:*'
            then raise(abort, 'legacy_ids_are_reserved')
        when new.recipe_key <> coalesce(before.recipe_key, newest.recipe_key)
            then raise(abort, 'edit_keeps_the_environment')
        when task.archived and new.enabled
            or before.archived and (task.archived or task_change not in ('restore', 'reconcile'))
            then raise(abort, 'archived_task_is_final')
        when not case task_change
            when 'add' then new.revision = 1 and not task.archived
            when 'edit' then new.revision > 1 and not task.archived
            when 'reconcile' then true
            else exists (
                select 1 from task_transitions
                where task_key = new.task_key and revision = new.revision - 1
                  and change = task_change and (name, execution_key, next_enabled, next_labels_json)
                      = (new.name, new.execution_key, new.enabled, new.labels_json)
            )
        end then raise(abort, 'change_fits_its_operation')
    end
    from open_batch
    cross join current_environments as newest using (project_id)
    cross join task_states as task on task.task_key = new.task_key and task.revision = new.revision
    left join task_states as before
        on before.task_key = new.task_key and before.revision = new.revision - 1;
end;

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

create view change_set_contents as
-- What each change set really holds. Its seal and store_faults compare the counts with it.
select
    audit_key, task_count, trigger_count, subscription_count,
    (select count(*) from setting_revisions where audit_key = held.audit_key) as setting_count
from batch_contents as held;

create trigger change_sets_guard before insert on change_sets
begin
    select raise(abort, 'change_set_is_sealed_once')
    from change_sets where audit_key = new.audit_key;
    select raise(abort, 'change_set_seals_open_batch')
    where new.audit_key not in (select audit_key from open_batch where batch_kind = 'change_set');
    select raise(abort, 'change_set_tasks_within_limit') where new.task_count > 100000;
    select raise(abort, 'change_set_counts_its_batch')
    from change_set_contents
    where audit_key = new.audit_key
      and (task_count, trigger_count, subscription_count, setting_count)
          <> (new.task_count, new.trigger_count, new.subscription_count, new.setting_count);

    select raise(abort, 'edit_repins_every_trigger') from triggers_to_repin;
    -- A change of state leaves each trigger as it was, and adds none.
    select raise(abort, 'change_fits_its_operation')
    from open_batch
    cross join task_revisions as task using (audit_key)
    cross join trigger_revisions as pinning
        on pinning.task_key = task.task_key and pinning.task_revision = task.revision
    where task_change not in ('add', 'edit', 'reconcile') and not exists (
        select 1 from trigger_revisions
        where task_key = pinning.task_key and trigger_no = pinning.trigger_no
          and revision = pinning.revision - 1
          and spec_json = pinning.spec_json and enabled = pinning.enabled
    );

    select raise(abort, 'subscription_changes_its_own_tasks')
    from open_batch as batch join operations using (operation)
    where revises = 'subscription' and (
        not exists (
            select 1 from subscription_revisions
            where project_id = batch.project_id and cast(subscription_id as text) = batch.target
        ) or exists (
            select 1 from task_revisions cross join task_subscriptions using (task_key)
            where audit_key = new.audit_key and cast(subscription_id as text) is not batch.target
        )
    );
    -- A removal leaves its subscription removed, and nothing else does.
    select raise(abort, 'change_fits_its_operation')
    from open_batch as batch join operations using (operation)
    where revises = 'subscription' and (operation = 'subscription.remove') <> (
        select removed from subscription_revisions
        where project_id = batch.project_id and subscription_id = cast(batch.target as integer)
        order by revision desc limit 1
    );
end;

create trigger change_sets_no_update before update on change_sets
begin select raise(abort, 'change_sets_append_only'); end;

create trigger change_sets_no_delete before delete on change_sets
begin select raise(abort, 'change_sets_append_only'); end;

-- Routines.

create view begin_change_set (event_id, subject_id, project_id, operation, target) as
-- The target is the id of the one task or subscription, or says how several were chosen.
select null, null, null, null, null where false;

create trigger begin_change_set_body instead of insert on begin_change_set
begin
    select raise(abort, 'operation_opens_a_change_set')
    where not exists (
        select 1 from operations where operation = new.operation and batch_kind = 'change_set'
    );
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

create view put_task (
    task_id, after_revision, name, enabled, labels_json, spec_json, mutation_id, content_digest
) as
-- after_revision is the one that the caller read, or 0 for a new task. A new task has the next
-- key, and its Project's recipe.
select null, null, null, null, null, null, null, null where false;

create trigger put_task_body instead of insert on put_task
begin
    select raise(abort, 'write_is_in_open_batch')
    where not exists (select 1 from open_batch where batch_kind = 'change_set');
    select raise(abort, 'task_id_is_unique')
    from open_batch join tasks using (project_id)
    where task_id = new.task_id and new.after_revision = 0;

    insert into execution_revisions (
        kind, command, args_json, mode, account_variable, account_list, timeout_ms,
        before_hook, after_hook, work_dir, log_name, overlap, spec_json
    )
    select
        spec ->> 'kind', spec ->> 'command', spec -> 'args', spec ->> 'mode',
        spec ->> 'accountVariable', spec ->> 'accountList', spec ->> 'timeoutMs',
        spec ->> 'beforeHook', spec ->> 'afterHook', spec ->> 'workDir', spec ->> 'logName',
        spec ->> 'overlap', spec
    from (select new.spec_json as spec)
    where spec is not (
        select spec_json
        from open_batch
        cross join tasks as head using (project_id)
        cross join task_revisions using (task_key, revision)
        cross join execution_revisions using (execution_key)
        where head.task_id = new.task_id
    );

    insert into task_revisions
    select
        coalesce(head.task_key, (select coalesce(max(task_key), 0) + 1 from tasks)),
        new.after_revision + 1, batch.project_id, new.task_id,
        new.name, new.labels_json, new.enabled,
        (
            -- The one that it had, or else the one just written.
            select min(execution_key) from execution_revisions
            where execution_key
                in (before.execution_key, (select max(execution_key) from execution_revisions))
              and spec_json = new.spec_json
        ),
        coalesce(before.recipe_key, newest.recipe_key),
        new.mutation_id, new.content_digest, batch.audit_key
    from open_batch as batch
    join current_environments as newest using (project_id)
    left join tasks as head on head.project_id = batch.project_id and head.task_id = new.task_id
    left join task_revisions as before using (task_key, revision);
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create view put_trigger (task_id, trigger_no, enabled, spec_json, mutation_id, content_digest) as
select null, null, null, null, null, null where false;

create trigger put_trigger_body instead of insert on put_trigger
begin
    insert into trigger_revisions
    select
        task_key, new.trigger_no,
        1 + coalesce((
            select revision from triggers
            where task_key = task.task_key and trigger_no = new.trigger_no
        ), 0),
        revision, new.enabled, new.spec_json ->> 'kind', new.spec_json ->> 'expression',
        new.spec_json ->> 'timezone', new.spec_json ->> 'misfirePolicy', new.spec_json,
        new.mutation_id, new.content_digest
    from open_batch join tasks as task using (project_id) where task_id = new.task_id;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create view tasks_to_change as
-- For each change of state, the next revision of each task that it would make a difference to.
select
    task.change, task.task_key, task.revision + 1 as revision, task.project_id, task.task_id,
    task.name, task.next_labels_json as labels_json, task.next_enabled as enabled,
    task.execution_key, task.recipe_key, execution.spec_json, recipe.recipe_json
from tasks as head
cross join task_transitions as task using (task_key, revision)
cross join execution_revisions as execution using (execution_key)
cross join context_recipes as recipe using (recipe_key)
where (task.next_enabled, task.next_labels_json) <> (task.enabled, task.labels_json);

create view triggers_to_repin as
-- The next revision of each trigger whose task the open batch has revised.
select
    head.task_key, head.trigger_no, head.revision + 1 as revision, task.revision as task_revision,
    pinning.enabled, pinning.kind, pinning.expression, pinning.timezone, pinning.misfire_policy,
    pinning.spec_json, task.project_id, task.task_id
from task_revisions as task
cross join triggers as head using (task_key)
cross join trigger_revisions as pinning
    on pinning.task_key = head.task_key and pinning.trigger_no = head.trigger_no
   and pinning.revision = head.revision
where task.audit_key = (select audit_key from open_batch) and pinning.task_revision < task.revision;

create view seal_change_set (event_id) as
select null where false;

create trigger seal_change_set_body instead of insert on seal_change_set
begin
    insert into change_sets
    select * from change_set_contents
    where audit_key = (select audit_key from open_batch where mutation_id = new.event_id);
    select raise(abort, 'change_set_seals_open_batch') where changes() = 0;
end;

-- The routines for one task take the same path. A row of task_edits seals a change set that holds
-- the one task that its event names.

drop trigger revise_task_body;
create trigger revise_task_body instead of insert on revise_task
begin
    select raise(abort, 'edit_seals_one_revision')
    from open_batch
    where (operation = 'task.add') <> (new.after_revision = 0)
       or exists (select 1 from task_revisions where audit_key = open_batch.audit_key);
    insert into put_task values (
        (select target from open_batch), new.after_revision, new.name, new.enabled,
        new.labels_json, new.spec_json, new.mutation_id, new.content_digest
    );
end;

drop trigger revise_trigger_body;
create trigger revise_trigger_body instead of insert on revise_trigger
begin
    insert into put_trigger values (
        (select target from open_batch), new.trigger_no, new.enabled, new.spec_json,
        new.mutation_id, new.content_digest
    );
end;

drop trigger seal_task_edit_body;
create trigger seal_task_edit_body instead of insert on seal_task_edit
-- After a refusal there is nothing to seal.
when not exists (select 1 from audit_events where event_id = new.event_id and outcome <> 'allowed')
begin
    insert into task_edits
    select audit_key, task_key, revision from task_to_revise where batch_id = new.event_id;
    select raise(abort, 'change_set_seals_open_batch') where changes() = 0;
end;

drop trigger task_edits_guard;
create trigger task_edits_guard before insert on task_edits
begin
    select raise(abort, 'edit_is_sealed_once') from task_edits where audit_key = new.audit_key;
    select raise(abort, 'edit_seals_one_revision')
    where (select count(*) from task_revisions where audit_key = new.audit_key) <> 1
       or not exists (
           select 1 from open_batch join task_revisions using (audit_key)
           where audit_key = new.audit_key and task_key = new.task_key and revision = new.revision
             and task_id = target and batch_kind = 'change_set'
       );
    insert into seal_change_set select mutation_id from open_batch;
end;
