-- Daily writes: subscriptions and settings that can be revised, the change sets that revise them
-- and the tasks, and the tasks' numbers.

-- -------------------------------------------------------------------------------------------------
-- Subscriptions that can be revised, and the tasks that belong to each.
--
-- An adoption writes a first revision. Any other is in a change set whose target is the
-- subscription's id, and which may also revise its tasks.

-- SQLite cannot drop a CHECK, so the table is made anew. With this pragma the views and the other
-- tables' triggers stay with the name, and do not follow the old table.
pragma legacy_alter_table = on;
alter table subscription_revisions rename to former_subscription_revisions;
pragma legacy_alter_table = off;

create table subscription_revisions (
    -- Where scripts come from, without anything that may hold a credential.
    project_id        text    not null,
    subscription_id   integer not null,  -- the panel's, if it was adopted
    revision          integer not null,
    legacy_created_at text,
    name              text,
    alias             text,
    kind              text,
    url               text,
    branch            text,
    whitelist         text,
    blacklist         text,
    dependences       text,
    extensions        text,
    schedule          text,
    enabled           integer not null,
    spec_json         text    not null,
    audit_key         integer not null,
    removed           integer not null default false,  -- until a later revision brings it back
    adds_tasks        integer,                         -- null leaves these two to the settings
    archives_tasks    integer,
    is_pulled         integer not null default false,  -- the owner's consent to its schedule
    needs_review      integer not null default false,
    is_held           integer not null default false,
    pinned_commit     text,                            -- that was approved, or that it is held at
    constraint held_subscription_names_a_commit check (pinned_commit is not null or not is_held),
    constraint subscription_id_is_unique primary key (project_id, subscription_id, revision),
    constraint subscription_url_has_no_credential check (
        -- No query, and no @ before the first slash of the path.
        url not glob '*[?#]*'
        and instr(replace(url, '://', '') || '/', '/') < instr(replace(url, '://', '') || '/@', '@')
    ),
    constraint subscription_json_is_canonical check (
        spec_json = json_object(
            'alias', alias, 'blacklist', blacklist, 'branch', branch, 'dependences', dependences,
            'enabled', json(iif(enabled, 'true', 'false')), 'extensions', extensions, 'kind', kind,
            'name', name, 'schedule', schedule, 'url', url, 'whitelist', whitelist
        )
    )
) strict, without rowid;

insert into subscription_revisions
select *, false, null, null, false, false, false, null from former_subscription_revisions;
drop table former_subscription_revisions;

create index subscription_revisions_of_batch on subscription_revisions (audit_key);

create trigger subscription_revisions_guard before insert on subscription_revisions
begin
    select raise(abort, 'subscription_id_is_unique')
    from subscription_revisions
    where project_id = new.project_id and subscription_id = new.subscription_id
      and revision = new.revision;
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and (
            operation = 'task.adopt'
            or revises = 'subscription' and target = cast(new.subscription_id as text)
        )
    );
    select raise(abort, 'adoption_only_creates')
    from open_batch where operation = 'task.adopt' and new.revision <> 1;
    select raise(abort, 'subscription_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from subscription_revisions
        where project_id = new.project_id and subscription_id = new.subscription_id
    );
    select raise(abort, 'change_fits_its_operation')
    from open_batch
    where (new.revision = 1) <> (operation in ('task.adopt', 'subscription.add'))
          and operation <> 'subscription.keep'
       or new.removed <> (operation = 'subscription.remove');
end;

create trigger subscription_revisions_no_update before update on subscription_revisions
begin select raise(abort, 'subscription_revisions_append_only'); end;

create trigger subscription_revisions_no_delete before delete on subscription_revisions
begin select raise(abort, 'subscription_revisions_append_only'); end;

create table subscription_tasks (
    -- The script of a subscription that a task stands for.
    task_key        integer not null,
    subscription_id integer not null,
    script          text    not null,
    audit_key       integer not null,
    constraint task_has_one_subscription primary key (task_key),
    constraint key_is_positive check (task_key >= 1),
    constraint script_length_in_range check (length(cast(script as blob)) between 1 and 4096)
) strict;

create view task_subscriptions as
-- Each task's subscription, or null. An adopted task has the one that the panel gave it.
select
    task.task_key, task.project_id,
    coalesce(link.subscription_id, origin.subscription_id) as subscription_id, link.script
from tasks as task
-- Unlike PostgreSQL, SQLite can commit a link whose batch was given up.
left join subscription_tasks as link on link.task_key = task.task_key and (
    (select sealed from batches where audit_key = link.audit_key)
    or link.audit_key = (select audit_key from newest_write)
)
left join legacy_adoption_tasks as origin on origin.task_key = task.task_key;

create trigger subscription_tasks_guard before insert on subscription_tasks
begin
    select raise(abort, 'task_has_one_subscription')
    where exists (select 1 from subscription_tasks where task_key = new.task_key) or exists (
        select 1 from legacy_adoption_tasks
        where task_key = new.task_key and subscription_id <> new.subscription_id
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join operations using (operation) join tasks using (project_id)
        where audit_key = new.audit_key and task_key = new.task_key
          and revises = 'subscription' and target = cast(new.subscription_id as text)
    );
end;

create trigger subscription_tasks_no_update before update on subscription_tasks
begin select raise(abort, 'subscription_tasks_append_only'); end;

create trigger subscription_tasks_no_delete before delete on subscription_tasks
begin select raise(abort, 'subscription_tasks_append_only'); end;

create view put_subscription (
    subscription_id, after_revision, legacy_created_at, spec_json, options_json
) as
-- In the open batch. after_revision is the one that the caller read, or 0 for a new subscription.
select null, null, null, null, null where false;

create trigger put_subscription_body instead of insert on put_subscription
begin
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    insert into subscription_revisions
    select
        project_id, new.subscription_id, new.after_revision + 1, new.legacy_created_at,
        spec ->> 'name', spec ->> 'alias', spec ->> 'kind', spec ->> 'url', spec ->> 'branch',
        spec ->> 'whitelist', spec ->> 'blacklist', spec ->> 'dependences', spec ->> 'extensions',
        spec ->> 'schedule', spec ->> 'enabled', spec, audit_key, operation = 'subscription.remove',
        options ->> 'adds_tasks', options ->> 'archives_tasks', options ->> 'is_pulled' is true,
        options ->> 'needs_review' is true, options ->> 'is_held' is true,
        options ->> 'pinned_commit'
    from (select new.spec_json as spec, new.options_json as options), open_batch;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

drop trigger adopt_subscription_body;
create trigger adopt_subscription_body instead of insert on adopt_subscription
begin
    insert into put_subscription
    values (new.subscription_id, 0, new.legacy_created_at, new.spec_json, null);
end;

create view link_task (task_id, script) as
-- Makes a task stand for a script of the open change set's subscription.
select null, null where false;

create trigger link_task_body instead of insert on link_task
begin
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join tasks using (project_id) where task_id = new.task_id
    );
    insert into subscription_tasks
    select task_key, cast(target as integer), new.script, audit_key
    from open_batch join tasks using (project_id) where task_id = new.task_id;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

-- -------------------------------------------------------------------------------------------------
-- A Project's settings. Each has a line of revisions, written in change sets. None is a secret.

create view known_scopes (scope) as
-- What an app or a run can be let at, by the panel's names.
values
    ('configs'), ('crons'), ('dashboard'), ('dependencies'), ('envs'),
    ('logs'), ('metrics'), ('scripts'), ('subscriptions'), ('system');

create view known_settings (name, kind, default_value, meaning) as
-- A duration is in ms, a size in bytes; commas join a list.
values
    ('timezone', 'timezone', null, 'Of new schedules, of tasks'' clocks and of tables.'),
    ('time-limit', 'duration', null, 'For a task with no -m, unless it is a .sh.'),
    ('log-limit', 'size', '10485760', 'For a run''s log, whose start and end are kept.'),
    ('random-delay', 'duration', null, 'The longest wait of a scheduled script.'),
    ('random-delay-extensions', 'words', null, 'Only these scripts wait, such as js,py.'),
    ('random-delay-ignored-minutes', 'minutes', null, 'No wait at these minutes, such as 0,30.'),
    ('default-schedule', 'schedule', null, 'For a pulled script that names none.'),
    ('pull-extensions', 'words', 'js,py', 'The files that a pull takes.'),
    ('pull-adds-tasks', 'switch', 'true', 'Whether a new script gets a task.'),
    ('pull-archives-tasks', 'switch', 'true', 'Whether a vanished script loses its task.'),
    ('pull-time-limit', 'duration', '600000', 'For a pull, with its hooks.'),
    ('script-scopes', 'scopes', 'envs,system', 'What the token of a run may do.');

create view check_scopes (scopes) as
select null where false;

create trigger check_scopes_body instead of insert on check_scopes
begin
    -- Each known one is counted once, so a repeated or an unknown word leaves text over.
    select raise(abort, 'scopes_are_known')
    where new.scopes <> '' and length(cast(new.scopes as blob)) + 1 <> (
        select total(length(scope) + 1) from known_scopes
        where instr(',' || new.scopes || ',', ',' || scope || ',')
    );
end;

create table setting_revisions (
    project_id text    not null,
    name       text    not null,
    revision   integer not null,
    value      text,              -- null goes back to the default
    audit_key  integer not null,
    constraint setting_revisions_are_consecutive primary key (project_id, name, revision),
    constraint setting_length_in_range check (length(cast(value as blob)) <= 1024)
) strict, without rowid;

create index setting_revisions_of_batch on setting_revisions (audit_key);

create trigger setting_revisions_guard before insert on setting_revisions
begin
    select raise(abort, 'setting_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from setting_revisions
        where project_id = new.project_id and name = new.name
    );
    select raise(abort, 'write_is_in_open_batch')
    where not exists (
        select 1 from open_batch join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and revises = 'setting'
    );
    select raise(abort, 'setting_is_known') where new.name not in (select name from known_settings);
    select raise(abort, 'setting_fits_its_kind')
    from known_settings
    where name = new.name and (length(cast(new.value as blob)) <> length(new.value) or not case kind
        when 'timezone' then new.value not glob '*[^A-Za-z0-9/_+-]*' and new.value <> ''
        when 'duration' then new.value glob '[1-9]*' and new.value not glob '*[^0-9]*'
            and length(new.value) <= 15
        when 'size' then new.value glob '[1-9]*' and new.value not glob '*[^0-9]*'
            and length(new.value) between 4 and 15
        when 'words' then new.value not glob '*[^A-Za-z0-9,]*' and new.value <> ''
        when 'minutes' then new.value not glob '*[^0-9,]*' and instr(',' || new.value || ',', ',,') = 0
            and new.value not glob '*[6-9][0-9]*' and new.value not glob '*[0-9][0-9][0-9]*'
        when 'schedule' then new.value not glob '*[^ -~]*' and new.value <> ''
        when 'switch' then new.value in ('true', 'false')
        else true
    end);
    insert into check_scopes
    select new.value from known_settings where name = new.name and kind = 'scopes';
end;

create trigger setting_revisions_no_update before update on setting_revisions
begin select raise(abort, 'setting_revisions_append_only'); end;

create trigger setting_revisions_no_delete before delete on setting_revisions
begin select raise(abort, 'setting_revisions_append_only'); end;

create view current_settings as
-- One row for each Project and setting, at revision 0 while it has never been set.
select
    project.project_id, known.name, known.kind, coalesce(own.value, known.default_value) as value,
    own.value is not null as is_set, coalesce(own.revision, 0) as revision, known.meaning
from projects as project
cross join known_settings as known
left join setting_revisions as own
    on own.project_id = project.project_id and own.name = known.name and own.revision = (
        select max(revision) from setting_revisions as line
        where project_id = project.project_id and name = known.name
          and (select sealed from batches where audit_key = line.audit_key)
    );

create view put_setting (name, value) as
-- In the open change set. A null value unsets, and what is so already is not written again.
select null, null where false;

create trigger put_setting_body instead of insert on put_setting
begin
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    select raise(abort, 'setting_is_known') where new.name not in (select name from known_settings);
    -- Not by current_settings, which does not show what this batch has written.
    select raise(ignore)
    from open_batch as batch
    where new.value is (
        select value from setting_revisions as line
        where project_id = batch.project_id and name = new.name and (
            audit_key = batch.audit_key
            or (select sealed from batches where audit_key = line.audit_key)
        )
        order by revision desc limit 1
    );
    insert into setting_revisions
    select
        project_id, new.name,
        (
            select count(*) + 1 from setting_revisions
            where project_id = batch.project_id and name = new.name
        ),
        new.value, audit_key
    from open_batch as batch;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

-- -------------------------------------------------------------------------------------------------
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
select audit_key, event_id as mutation_id, operation, project_id, target, batch_kind, task_change
from newest_write as event
where outcome = 'allowed' and not case batch_kind
    when 'adoption' then exists (select 1 from legacy_adoptions where audit_key = event.audit_key)
    when 'env_step' then exists (select 1 from env_steps where audit_key = event.audit_key)
    when 'change_set' then exists (select 1 from change_sets where audit_key = event.audit_key)
    else true
end;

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
-- The row's batch is the open one by now.
when (select batch_kind from newest_write) = 'change_set'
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

-- -------------------------------------------------------------------------------------------------
-- Every task has a number: stable, and never used again in its Project. A batch's seal hands them
-- out, since only then is it known which of the panel's ids the batch itself needs.

create table task_numbers (
    task_key   integer not null,
    project_id text    not null,
    number     integer not null,
    constraint task_is_numbered_once primary key (task_key),
    constraint task_number_is_unique unique (project_id, number),
    constraint task_number_is_positive check (number >= 1)
) strict;

create trigger task_numbers_guard before insert on task_numbers
begin
    select raise(abort, 'task_is_numbered_once') from task_numbers where task_key = new.task_key;
    select raise(abort, 'task_number_is_unique')
    from task_numbers where project_id = new.project_id and number = new.number;
    -- A seal numbers all its tasks, so this leaves none for anyone else to number.
    select raise(abort, 'numbered_task_exists')
    where not exists (
        select 1 from task_revisions as task
        where task_key = new.task_key and revision = 1 and project_id = new.project_id and (
            exists (select 1 from legacy_adoptions where audit_key = task.audit_key)
            or exists (select 1 from change_sets where audit_key = task.audit_key)
        )
    );
end;

create trigger task_numbers_no_update before update on task_numbers
begin select raise(abort, 'task_numbers_append_only'); end;

create trigger task_numbers_no_delete before delete on task_numbers
begin select raise(abort, 'task_numbers_append_only'); end;

create view last_task_numbers as
-- A row that was left in the panel keeps its id free, for a later batch. The panel's ids end at
-- 2^53, as JavaScript's integers do.
select project_id, max(
    coalesce((select max(number) from task_numbers where project_id = project.project_id), 0),
    coalesce((
        select max(last_legacy_id) from legacy_adoptions
        where project_id = project.project_id and last_legacy_id < 9007199254740992
    ), 0)
) as last_number
from projects as project;

create view number_tasks (audit_key, project_id) as
-- For the seals. An adopted task keeps the panel's id wherever that is free.
select null, null where false;

create trigger number_tasks_body instead of insert on number_tasks
begin
    insert into task_numbers
    select task_key, new.project_id, legacy_id
    from legacy_adoption_tasks
    where audit_key = new.audit_key and legacy_id < 9007199254740992 and not exists (
        select 1 from task_numbers where project_id = new.project_id and number = legacy_id
    );
    insert into task_numbers
    select
        task_key, new.project_id,
        (select last_number from last_task_numbers where project_id = new.project_id)
            + row_number() over (order by task_key)
    from task_revisions as task
    where audit_key = new.audit_key and revision = 1
      and not exists (select 1 from task_numbers where task_key = task.task_key);
end;

-- The tasks that there are: first the adopted ones, then the others.
insert into number_tasks select audit_key, project_id from legacy_adoptions order by audit_key;
insert into number_tasks
select audit_key, project_id from task_edits join tasks using (task_key) order by audit_key;

create trigger legacy_adoptions_number_tasks after insert on legacy_adoptions
begin
    insert into number_tasks values (new.audit_key, new.project_id);
end;

create trigger change_sets_number_tasks after insert on change_sets
begin
    insert into number_tasks
    select audit_key, project_id from audit_events where audit_key = new.audit_key;
end;
