-- Generated from schema/ by `make generated`. Edit the subject files, not this one.

drop trigger begin_secret_change_body;
drop trigger expire_runs_body;
drop trigger prune_runs_body;
drop trigger put_setting_body;
drop trigger put_subscription_body;
drop trigger revise_task_body;
drop trigger revise_trigger_body;
drop trigger runs_guard;
drop trigger runs_tell_of_failure;
drop trigger seal_task_edit_body;
drop trigger secret_envelopes_guard;
drop trigger task_edits_guard;
drop trigger begin_pruning_body;
drop view begin_pruning;
drop view changes_due;
drop view expire_runs;
drop view project_health;
drop view project_problems;
drop view prune_runs;
drop view put_setting;
drop view recent_failures;
drop view revise_task;
drop view revise_trigger;
drop view seal_task_edit;
drop view startable_runs;
drop view task_activity;
drop view task_board;
drop view task_overview;
drop view task_to_revise;

create view readable_audit_events as
-- For each reader: the events of their Projects, and their own outside any Project. Whoever may
-- list the users sees all of the latter, and the refusals that name a Project which is not there.
select reader.subject_id as reader_id, event.*
from subjects as reader cross join audit_events as event
where case
    when event.project_id in (select project_id from projects)
        then (reader.subject_id, event.project_id) in (
            select subject_id, project_id from policy_decisions
            where operation = 'audit.read' and outcome = 'allowed'
        )
    else event.subject_id = reader.subject_id or reader.subject_id in (
        select subject_id from policy_decisions
        where operation = 'user.list' and outcome = 'allowed'
    )
end;

-- This view says what keeps a task from starting even by hand, or null. Being disabled does not.
create view task_obstacles as
select head.task_key, case
    when archived then 'task_is_archived'
    when exists (select 1 from held_tasks where task_key = head.task_key) then 'task_is_held'
end as obstacle
from tasks as head cross join task_states using (task_key, revision);

create view begin_pruning (event_id, subject_id, project_id) as
-- Audits run.prune. Then call prune_listed_runs, in as many transactions as it takes.
select null, null, null where false;

create view startable_runs as
-- A task must be enabled, unless it was asked for as it is now, disabled.
select run.run_id, head.task_key, head.project_id, head.revision, task.execution_key
from runs as run
cross join tasks as head using (task_key)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
where exists (select 1 from runnable_tasks where task_key = head.task_key) or (
    run.cause = 'manual' and run.task_revision = head.revision
    and (select status from projects where project_id = head.project_id) = 'active'
    and (select sealed from batches where audit_key = task.audit_key)
    and (select obstacle from task_obstacles where task_key = head.task_key) is null
);

-- This view sorts the states of a run into kinds. It is the one definition of a failure.
create view run_states (state, kind) as
values
    ('queued', 'active'), ('running', 'active'),
    ('succeeded', 'succeeded'),
    ('failed', 'failed'), ('timed_out', 'failed'), ('lost', 'failed'),
    ('cancelled', 'unfinished'), ('skipped', 'unfinished'), ('missed', 'unfinished');

-- This view lists the states that count as a failure.
create view failed_states as
select state from run_states where kind = 'failed';

create view put_setting (name, value, after_revision) as
-- In the open change set. A null value unsets, and what is so already is not written again.
-- after_revision is the one that the caller read, or null if a newer one is no conflict.
select null, null, null where false;

-- This view says how each subscription is pulled: by its own choices, or else by the settings.
create view pull_rules as
select
    project_id, subscription_id,
    coalesce(adds_tasks, setting.adds = 'true') as adds,
    coalesce(archives_tasks, setting.archives = 'true') as archives,
    coalesce(nullif(head.extensions, ''), setting.extensions) as extensions,
    default_schedule, cast(time_limit_ms as bigint) as time_limit_ms
from subscription_heads as head
join (
    select
        project_id,
        max(value) filter (where name = 'pull-adds-tasks') as adds,
        max(value) filter (where name = 'pull-archives-tasks') as archives,
        max(value) filter (where name = 'pull-extensions') as extensions,
        max(value) filter (where name = 'default-schedule') as default_schedule,
        max(value) filter (where name = 'pull-time-limit') as time_limit_ms
    from current_settings group by project_id
) as setting using (project_id);

create view changes_due as
-- What the open pull is to do. A task that is there keeps its name, schedule and all else.
with pull as materialized (
    select project_id, subscription_id, pull_no, folder, adds, archives
    from open_pull join pull_rules using (project_id, subscription_id)
),
task as materialized (
    select
        task.*, task.subscription_id is pull.subscription_id as is_ours,
        listed.last_pull_no is pull_no as is_present,
        listed.last_pull_no is pull_no - 1 as has_just_gone,
        -- A shell's word that has no extension, or a variable, may be only a part of a path.
        substr(task.script, 1, length(folder) + 1) = folder || '/' and (
            kind = 'direct' or substr(task.script, length(folder) + 1) glob '*.*'
                and task.script not glob '*[$*\]*'
        ) as is_in_folder
    from pull
    cross join task_scripts as task using (project_id)
    left join subscription_scripts as listed
        on listed.project_id = pull.project_id and listed.subscription_id = pull.subscription_id
       and listed.script = task.script
),
line as materialized (
    select words from pull, task
    where instr(words, iif(folder = '', 'raw_', folder)) > 0 and (is_ours or not is_retired)
)
select 'add' as change, script, task_id
from pull cross join subscription_scripts using (project_id, subscription_id)
where adds and last_pull_no = pull_no and schedule is not null
  -- One that the owner archived counts as there, so that it stays so.
  and script not in (select script from task where is_ours or not is_retired)
  and script not in (select linked_script from task where is_ours and linked_script is not null)
  and not exists (select 1 from line where instr(words, ' ' || script || ' ') > 0)
union all
select 'archive', script, task_id from pull, task
where archives and not archived and not is_present and case
    when is_ours then coalesce(script = linked_script, is_in_folder or has_just_gone)
    else task.subscription_id is null and has_just_gone
end
union all
select 'restore', script, task_id from pull, task
where adds and is_ours and is_retired and is_present
union all
-- A task that was there before its subscription, as one of `ql repo` in the panel.
select 'recognise', script, min(task_id) from task
where is_present and subscription_id is null and not archived
  and script not in (select script from task where is_ours)
group by script;

-- This routine begins the change set of a new subscription, whose id it chooses as the target.
create view begin_new_subscription (event_id, subject_id, project_id, operation) as
select null, null, null, null where false;

-- This view shows what the panel tells tasks apart by: the name, the line and the first schedule.
create view task_identities as
select
    task_key, revision, audit_key, project_id, archived, name,
    (select line from execution_lines where execution_key = task.execution_key) as line,
    coalesce((
        select coalesce(expression, '@boot') from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision and enabled
        order by trigger_no limit 1
    ), '@once') as schedule
from task_states as task;

-- This view gives each execution's line as a person would type it. Lists show and search this line.
create view execution_lines as
select execution_key, iif(kind = 'shell', command, 'task ' || case
    when timeout_ms is null then ''
    when timeout_ms % 86400000 = 0 then printf('-m %dd ', timeout_ms / 86400000)
    when timeout_ms % 3600000 = 0 then printf('-m %dh ', timeout_ms / 3600000)
    when timeout_ms % 60000 = 0 then printf('-m %dm ', timeout_ms / 60000)
    when timeout_ms % 1000 = 0 then printf('-m %ds ', timeout_ms / 1000)
    else '-m ' || (timeout_ms / 1000.0) || 's '
end || (
    select group_concat(iif(
        word = '' or word glob '*[ |&;<>()$`*?[{#~"''' || char(9, 10, 92) || ']*',
        '''' || replace(word, '''', '''"''"''') || '''', word
    ), ' ')
    from (
        select '--' as word where command glob '-*'
        union all select command
        union all select mode where mode <> 'plain'
        union all select account_variable where account_variable is not null
        union all select value
            from json_each('[' || replace(json_quote(account_list), ' ', '","') || ']')
            where account_list is not null
        union all select '--' from json_each('["js", "mjs", "py", "pyc", "ts", "sh"]')
            where args_json <> '[]' and command glob '*.' || value
        union all select value from json_each(args_json)
    )
)) as line
from execution_revisions;

-- This view shows every task with all that a list filters, sorts or shows. A column is worked out
-- only if it is used.
create view task_overview as
select
    head.task_key, head.project_id, head.task_id, number, head.revision, name, enabled, archived,
    labels_json, spec_json, lower(hex(task.content_digest)) as content_digest,
    labels_json ->> '$."qinglong.io/legacy-pinned"' is 'true' as pinned,
    (select line from execution_lines where execution_key = task.execution_key) as line,
    (select handle from task_handles where task_key = head.task_key) as handle,
    exists (select 1 from held_tasks where task_key = head.task_key) as held,
    exists (select 1 from runnable_tasks where task_key = head.task_key) as runnable,
    (select obstacle from task_obstacles where task_key = head.task_key) as obstacle,
    (select subscription_id from task_subscriptions where task_key = head.task_key)
        as subscription_id,
    -- Each as [expression, zone].
    (
        select json_group_array(json_array(expression, timezone))
        from (
            select expression, timezone
            from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = head.task_key and enabled order by trigger_no
        )
    ) as schedules_json,
    iif(enabled, (select min(due_at_ms) from triggers where task_key = head.task_key), null)
        as due_at_ms,
    coalesce((
        select max(state) from runs indexed by live_runs  -- running sorts after queued
        where task_key = head.task_key and finished_at_ms is null
    ), 'idle') as activity,
    (
        select state from runs where task_key = head.task_key and state <> 'skipped'
        order by run_id desc limit 1
    ) as last_state,
    -- It is enabled, and has failed since it last succeeded.
    enabled and (
        select state from runs
        where task_key = head.task_key and (state = 'succeeded' or state in failed_states)
        order by run_id desc limit 1
    ) <> 'succeeded' is true as failing,
    (
        select json_group_array(json_array(run_id, state, state in failed_states)) from (
            select run_id, state from runs where task_key = head.task_key and state <> 'skipped'
            order by run_id desc limit 10
        )
    ) as recent_runs_json,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = head.task_key and revision = 1
    ) as added_at_ms,
    (select occurred_at_ms from audit_events where audit_key = task.audit_key) as revised_at_ms,
    -- Of its last run that started.
    last.run_id, last.started_at_ms, last.finished_at_ms
from task_numbers as numbered
cross join tasks as head using (task_key, project_id)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
cross join execution_revisions using (execution_key)
left join runs as last on last.run_id = (
    select run_id from runs where task_key = head.task_key and started_at_ms is not null
    order by run_id desc limit 1
)
-- A first revision has a number only once it is sealed.
where head.revision = 1 or (select sealed from batches where audit_key = task.audit_key);

create view project_problems (project_id, problem, count, since_ms, subject, code) as
-- What keeps work from being done. Empty when all is well. The subject is the subscription or the
-- channel that fails, and the code says why.
select project_id, 'triggers_late', count(*), min(due_at_ms), null, null
from schedules cross join tasks using (task_key)
where due_at_ms < (select now_ms - 10000 from clock) and armed
group by project_id
union all
select project_id, 'runs_waiting', count(*), min(admitted_at_ms), null, null
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and state = 'queued'
  and coalesce(delayed_until_ms, admitted_at_ms) < (select now_ms - 30000 from clock)
group by project_id
union all
select project_id, 'runs_abandoned', count(*), min(lease_until_ms), null, null
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null and lease_until_ms < (select now_ms from clock)
group by project_id
union all
select project_id, 'tasks_held', count(*), null, null, null
from held_tasks join tasks using (task_key) group by project_id
union all
select project_id, 'batch_not_sealed', count(*), null, null, null from batches where not sealed
group by project_id
union all
select project_id, 'channel_failing', 1, tried_at_ms, name, error
from channel_overview where error is not null
union all
select project_id, 'pull_failing', 1, finished_at_ms, cast(subscription_id as text), error
from subscription_heads join last_attempts using (project_id, subscription_id)
where enabled and error is not null;

-- This view lists the Projects in which something is scheduled or queued.
create view projects_needing_a_scheduler as
select project_id from projects as project
where exists (select 1 from live_run_counts where project_id = project.project_id and state = 'queued')
   or exists (
       select 1 from tasks cross join schedules using (task_key)
       where project_id = project.project_id and armed
   );

create view project_health as
-- One row for each Project. The queue's age is of its oldest run, after any random delay.
with live as (
    select
        project_id, count(*) filter (where state = 'queued') as queued_runs,
        count(*) filter (where state = 'running') as running_runs,
        count(*) filter (where lease_until_ms < now_ms) as abandoned_runs,
        min(coalesce(delayed_until_ms, admitted_at_ms)) filter (where state = 'queued') as since_ms
    from clock, runs indexed by live_runs cross join tasks using (task_key)
    where finished_at_ms is null group by project_id
),
ended as (
    select
        project_id, count(*) filter (where started_at_ms is not null) as runs,
        count(*) filter (where state in failed_states) as failures
    from runs indexed by runs_by_end cross join tasks using (task_key)
    where finished_at_ms > (select now_ms - 3600000 from clock) group by project_id
),
outbox as (
    select
        project_id, count(*) filter (where state = 'queued') as queued,
        min(queued_at_ms) filter (where state = 'queued') as since_ms,
        count(*) filter (where state = 'given_up') as given_up
    from notifications group by project_id
)
select
    project_id, status,
    (
        select count(*) from tasks as head cross join task_revisions using (task_key, revision)
        where head.project_id = project.project_id and enabled
    ) as enabled_tasks,
    coalesce(queued_runs, 0) as queued_runs, coalesce(running_runs, 0) as running_runs,
    coalesce(abandoned_runs, 0) as abandoned_runs,
    coalesce(max(0, now_ms - live.since_ms), 0) as queue_age_ms,
    (
        select count(*) from schedules cross join tasks using (task_key)
        where due_at_ms < now_ms - 10000 and armed and project_id = project.project_id
    ) as late_triggers,
    coalesce(ended.runs, 0) as runs_in_last_hour,
    coalesce(ended.failures, 0) as failures_in_last_hour,
    coalesce(outbox.queued, 0) as queued_notifications,
    coalesce(max(0, now_ms - outbox.since_ms), 0) as outbox_age_ms,
    coalesce(outbox.given_up, 0) as given_up_notifications
from projects as project
cross join clock
left join live using (project_id)
left join ended using (project_id)
left join outbox using (project_id);

create view recent_failures as
-- Of the last 24 hours.
select project_id, number as task_number, run_id, state, reason, exit_code, node, finished_at_ms
from runs indexed by runs_by_end cross join task_numbers using (task_key)
where state in failed_states
  and finished_at_ms > (select now_ms - 86400000 from clock);

create trigger secret_envelopes_guard before insert on secret_envelopes
begin
    select raise(abort, 'secret_versions_are_consecutive')
    where new.version <> (select coalesce(max(version), 0) + 1 from secret_envelopes);
    select raise(abort, 'secret_ref_is_unique')
    where exists (select 1 from secret_envelopes where secret_ref = new.secret_ref);
    -- A plan brings its secret, and its steps bring none.
    select raise(abort, 'secret_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id
          and (operation = 'env.plan'
               or revises in ('environment', 'hook', 'channel', 'source', 'retirement')
               and batch_kind is null)
    );
end;

create trigger secret_revisions_guard before insert on secret_revisions
begin
    select raise(abort, 'secret_revisions_are_consecutive')
    where new.revision <> (
        select count(*) + 1 from secret_revisions
        where project_id = new.project_id and kind = new.kind and name = new.name
    );
    -- A rotation only writes again what is there.
    select raise(abort, 'secret_revision_is_authorized')
    where not exists (
        select 1 from current_authority join operations using (operation)
        where audit_key = new.audit_key and project_id = new.project_id and case
            when operation = 'env.rotate' then (new.project_id, new.kind, new.name)
                in (select project_id, kind, name from current_secrets)
            else revises = new.kind
        end and (operation = new.kind || '.remove') = (new.secret_ref is null)
    );
    select raise(abort, 'secret_revision_has_its_own_secret')
    where new.secret_ref is not null and (
        not exists (
            select 1 from secret_envelopes
            where secret_ref = new.secret_ref and audit_key = new.audit_key
        ) or new.secret_ref in (select secret_ref from secret_revisions)
        or new.secret_ref in (select secret_ref from environments)
    );
end;

create trigger secret_revisions_no_update before update on secret_revisions
begin select raise(abort, 'secret_revisions_append_only'); end;

create trigger secret_revisions_no_delete before delete on secret_revisions
begin select raise(abort, 'secret_revisions_append_only'); end;

create trigger begin_secret_change_body instead of insert on begin_secret_change
begin
    select raise(abort, 'secret_revision_is_authorized')
    where new.operation not glob 'hook.*' and new.operation not glob 'retirement.*'
      and new.operation
          not in ('env.rotate', 'channel.set', 'channel.remove', 'source.set', 'source.keep');
    insert into record_decision
    values (new.event_id, new.operation, new.project_id, new.subject_id, new.target);
end;

-- A migration that adds rows drops this trigger, and makes it again.
create trigger operations_guard before insert on operations
begin select raise(abort, 'operations_come_from_migrations'); end;

create trigger runs_tell_of_failure after update of state on runs
when new.state in failed_states
begin
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
    )
    select
        project_id, channel, 'task_' || new.state, task_key, new.run_id,
        coalesce(new.reason, 'exit code ' || new.exit_code), now_ms, now_ms
    from task_channels as task, clock
    where task_key = new.task_key and not exists (
        select 1 from alerts
        where topic = 'task' and project_id = task.project_id and subject = task.task_id
    );
    insert into alerts
    select distinct 'task', project_id, task_id from task_channels as task
    where task_key = new.task_key and not exists (
        select 1 from alerts
        where topic = 'task' and project_id = task.project_id and subject = task.task_id
    );
end;

create trigger secret_revisions_end_channel after insert on secret_revisions
when new.kind = 'channel' and new.secret_ref is null
begin
    update notifications
    set state = 'given_up', claim = null, error = 'channel_removed', due_at_ms = now_ms + kept_ms,
        title = null, content = null
    from clock, outbox_limits
    where project_id = new.project_id and channel = new.name and state = 'queued';
end;

create trigger begin_pruning_body instead of insert on begin_pruning
begin
    insert into record_decision
    values (new.event_id, 'run.prune', new.project_id, new.subject_id, null);
end;

create trigger runs_guard before insert on runs
begin
    select raise(abort, 'run_id_is_unique') from runs where run_id = new.run_id;
    select raise(abort, 'occurrence_is_admitted_once')
    from runs
    where cause = 'schedule' and new.cause = 'schedule' and task_key = new.task_key
      and trigger_no = new.trigger_no and scheduled_at_ms = new.scheduled_at_ms;
    select raise(abort, 'time_is_the_databases')
    from clock
    where new.admitted_at_ms <> now_ms or new.finished_at_ms <> now_ms
       or new.scheduled_at_ms > now_ms;
    select raise(abort, 'run_follows_its_states')
    where new.state <> 'queued' and new.state <> 'missed' and new.state <> 'skipped'
       or new.cause <> 'manual' and new.node is not null;
    select raise(abort, 'run_is_due')
    where new.cause <> 'manual' and not exists (
        select 1 from schedules
        where task_key = new.task_key and trigger_no = new.trigger_no and armed
          and revision = new.trigger_revision and task_revision = new.task_revision
          and iif(new.cause = 'boot', kind = 'boot', due_at_ms = new.scheduled_at_ms)
    );
    select raise(abort, 'run_is_authorized')
    where new.cause = 'manual' and (
        exists (select 1 from runs where task_key = new.task_key and audit_key = new.audit_key)
        or not exists (
            select 1 from current_authority join tasks using (project_id)
            where audit_key = new.audit_key and task_key = new.task_key
              and revision = new.task_revision and iif(
                  new.node is null,
                  operation = 'task.start', operation = 'task.run' and task_id = target
              )
        )
    );
    select raise(abort, 'requested_task_may_run') from task_obstacles
    where new.cause = 'manual' and task_key = new.task_key and obstacle is not null;
    select raise(abort, 'queued_runs_merge')
    from runs
    where new.state = 'queued' and new.node is null
      and task_key = new.task_key and state = 'queued' and finished_at_ms is null and node is null;
end;

create trigger put_setting_body instead of insert on put_setting
begin
    select raise(abort, 'write_is_in_open_batch') where not exists (select 1 from open_batch);
    select raise(abort, 'setting_is_known') where new.name not in (select name from known_settings);
    select raise(abort, 'setting_revisions_are_consecutive')
    from open_batch join current_settings using (project_id)
    where name = new.name and revision <> new.after_revision;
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
        -- Turning review on or off clears an approval, which could otherwise count again.
        iif(options ->> 'is_held' is true or not exists (
            select 1 from subscription_revisions
            where project_id = open_batch.project_id and subscription_id = new.subscription_id
              and revision = new.after_revision
              and needs_review <> (options ->> 'needs_review' is true)
        ), options ->> 'pinned_commit', null)
    from (select new.spec_json as spec, new.options_json as options), open_batch;
    select raise(abort, 'routine_writes_every_row') where changes() = 0;
end;

create trigger begin_new_subscription_body instead of insert on begin_new_subscription
begin
    insert into begin_change_set values (
        new.event_id, new.subject_id, new.project_id, new.operation,
        (
            select cast(subscription_id as text) from next_subscription_ids
            where project_id = new.project_id
        )
    );
end;

create trigger task_edits_no_insert before insert on task_edits
begin select raise(abort, 'task_edits_append_only'); end;

create trigger change_sets_add_no_twin before insert on change_sets
-- The panel's clients count on its refusal to add a task twice. A user may.
when exists (
    select 1 from newest_write
    where task_change in ('add', 'edit') and (subject_id glob 'app/*' or subject_id glob 'run/*')
)
begin
    select raise(abort, 'task_row_is_unique')
    from task_identities as task
    where audit_key = new.audit_key and case
        -- Twins that a user made can still be pinned or labelled.
        when (name, line, schedule) = (
            select name, line, schedule from task_identities
            where task_key = task.task_key and revision = task.revision - 1
        ) then false
        else exists (
            select 1 from tasks as head cross join task_identities as twin using (task_key, revision)
            where head.project_id = task.project_id and head.task_key <> task.task_key
              and twin.name = task.name and not twin.archived
              and twin.line = task.line and twin.schedule = task.schedule
        )
    end;
end;
