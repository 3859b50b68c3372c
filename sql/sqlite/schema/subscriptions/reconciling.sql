-- What a pull does to its subscription's tasks: which it adds, archives, restores, moves,
-- recognises or schedules.

-- Each row says what a pull did to one task: add, archive, restore, move, recognise or schedule.
create table pull_changes (
    audit_key     integer not null,
    task_id       text    not null,
    change        text    not null,
    script        text    not null,
    schedule_from text,  -- null if it left the schedule alone, or if release 0.2.0 added the task
    constraint pull_changes_a_task_once primary key (audit_key, task_id),
    constraint pull_change_is_known
        check (change in ('add', 'archive', 'restore', 'recognise', 'move', 'schedule')),
    constraint schedule_source_is_known check (schedule_from in ('header', 'default', 'none'))
) strict, without rowid;

create trigger pull_changes_guard before insert on pull_changes
begin
    select raise(abort, 'pull_changes_a_task_once')
    from pull_changes where audit_key = new.audit_key and task_id = new.task_id;
    select raise(abort, 'write_is_in_open_batch')
    where new.audit_key not in (select audit_key from open_pull);
    -- Only a script that has gone loses its task, and only one that is there gets one.
    select raise(abort, 'pull_change_fits_its_script') from open_pull as pull
    where case new.change
        when 'move' then not exists (select 1 from pull_moves where audit_key = new.audit_key)
        else (new.change = 'archive') = exists (
            select 1 from subscription_scripts
            where project_id = pull.project_id and subscription_id = pull.subscription_id
              and script = new.script and last_pull_no = pull.pull_no
        ) or new.change in ('archive', 'restore', 'recognise', 'schedule') and new.script is not (
            select script from task_scripts
            where project_id = pull.project_id and task_id = new.task_id
        ) and not exists (
            select 1 from pull_moves
            where audit_key = new.audit_key and new_path in (new.script, folder)
        )
    end;
end;

create trigger pull_changes_no_update before update on pull_changes
begin select raise(abort, 'pull_changes_append_only'); end;

create trigger pull_changes_no_delete before delete on pull_changes
when old.audit_key not in (select audit_key from batches_to_discard)
begin select raise(abort, 'pull_changes_append_only'); end;

create trigger change_sets_carry_out_their_pull before insert on change_sets
when exists (select 1 from open_pull)
  or exists (select 1 from open_batch where operation = 'subscription.refresh')
begin
    select raise(abort, 'pull_is_carried_out')
    where not exists (select 1 from open_pull) or new.task_count <> (
        select count(*) from pull_changes where audit_key = new.audit_key and change <> 'recognise'
    ) or new.task_count <> (
        select count(*)
        from task_states as task cross join pull_changes using (audit_key, task_id)
        left join tasks_to_move as moved using (task_id)
        where audit_key = new.audit_key and case
            when change = 'add' then task.revision = 1 and not archived and script
                = (select command from execution_revisions where execution_key = task.execution_key)
            when moved.task_id is not null
            then (moved.name, moved.enabled, moved.labels_json, moved.spec_json) = (
                task.name, task.enabled, task.labels_json,
                (select spec_json from execution_revisions where execution_key = task.execution_key)
            )
            else exists (
                select 1 from task_transitions as due
                where task_key = task.task_key and revision = task.revision - 1
                  and due.change = pull_changes.change
                  and (name, execution_key, next_enabled, next_labels_json)
                      = (task.name, task.execution_key, task.enabled, task.labels_json)
            )
        end
    );
    select raise(abort, 'pull_gives_due_schedules') from undue_schedules;
end;

-- This view gives each task's line as words between spaces, with paths from the scripts folder.
create view task_words as
select *, replace(replace(replace(
    ' ' || spaced || ' ', ' /ql/data/scripts/', ' '), ' /ql/scripts/', ' '), ' ./', ' '
) as words
from (
    select
        head.task_key, head.project_id, head.task_id, link.subscription_id,
        archived, kind, args_json, spec_json,
        -- A pull that moves a task gives it the script's new path.
        case when link.script is not null then coalesce((
            select script from task_revisions cross join pull_changes using (audit_key, task_id)
            where task_key = head.task_key order by revision desc limit 1
        ), link.script) end as linked_script,
        -- By the revision that archived it, since a move may have come after.
        case when archived then (
            select operation like 'subscription.%'
            from task_revisions cross join audit_events using (audit_key)
            where task_key = head.task_key and revision = 1 + (
                select coalesce(max(revision), 0) from task_states
                where task_key = head.task_key and not archived
            )
        ) else false end as is_retired,
        iif(kind = 'direct', command, replace(replace(replace(replace(replace(replace(replace(
            replace(command, char(9), ' '), char(10), ' '), '"', ' '), '''', ' '), ';', ' '),
            '&', ' '), '|', ' '), '>', ' '
        )) as spaced
    from tasks as head
    cross join task_states as task using (task_key, revision)
    cross join execution_revisions using (execution_key)
    cross join task_subscriptions as link on link.task_key = head.task_key
);

-- This view gives the script that each task starts with, and whether it was a subscription that
-- archived it.
create view task_scripts as
select
    task_key, project_id, task_id, subscription_id, linked_script, archived, is_retired, kind,
    spec_json,
    case
        when kind = 'direct' then substr(words, 2, length(words) - 2)
        -- What follows `task` and its -m, in a line that is kept whole.
        when words glob ' task *' then substr(rest, 1, instr(rest, ' ') - 1)
        else ''
    end as script,
    -- Where it may name others, as in `node x.js` or `sleep 9; task x.js`.
    iif(kind = 'direct', replace(replace(replace(
        args_json, '"/ql/data/scripts/', ' '), '"/ql/scripts/', ' '), '"', ' '
    ), words) as words
from (
    select *, ltrim(
        substr(words, iif(words glob ' task -m *', 10 + instr(substr(words, 10), ' '), 7))
    ) as rest
    from task_words
);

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

-- This view lists what the open pull is to do. A task that is there keeps its name and all else,
-- and its schedule unless that is in stand_in_schedules.
create view changes_due as
with pull as materialized (
    select audit_key, project_id, subscription_id, pull_no, folder, adds, archives
    from open_pull join pull_rules using (project_id, subscription_id)
),
placed as materialized (select * from pull_tasks),
task as materialized (
    select
        *, last_pull_no = pull_no as is_present,
        last_pull_no = pull_no - 1 and pull_no > 1 as has_just_gone,
        -- A shell's word that has no extension, or a variable, may be only a part of a path.
        substr(script, 1, length(folder) + 1) = folder || '/' and (
            kind = 'direct' or substr(script, length(folder) + 1) glob '*.*'
                and script not glob '*[$*\]*'
        ) as is_in_folder
    from (
        select *, max(coalesce((
            select last_pull_no from subscription_scripts
            where project_id = placed.project_id and subscription_id = puller_id
              and script = placed.script
        ), 0), coalesce((
            select last_pull_no from subscription_scripts
            where project_id = placed.project_id and subscription_id = puller_id
              and script = old_script and old_script <> placed.script
        ), 0)) as last_pull_no  -- or 0, if it was never listed
        from placed limit -1
    ) as listed
),
line as materialized (
    select words from task
    where instr(words, coalesce(nullif(folder, ''), 'raw_')) > 0 and (is_ours or not is_retired)
),
verdict as materialized (
    select task_key, task_id, script, linked_script, archived, case
        when archives and not archived and not is_present and follows and case
            when is_ours then coalesce(script = linked_script, is_in_folder or has_just_gone)
            else has_just_gone
        end
        -- One that the owner has restored since its script went is theirs.
        and not exists (
            select 1 from task_states as archival
            cross join task_revisions as next
                on next.task_key = archival.task_key and next.revision = archival.revision + 1
            where archival.task_key = task.task_key and archival.archived and next.audit_key > (
                select audit_key from pulls
                where project_id = pull.project_id and subscription_id = pull.subscription_id
                  and pull_no = last_pull_no + 1
            )
        ) then 'archive'
        when adds and is_ours and is_retired and is_present and script not in (
            select script from task where is_ours and not archived and script = linked_script
        ) then 'restore'
        when follows and (
            script <> old_script or linked_script <> old_linked_script
            or instr(replace(replace(spec_json, '"', '/'), ' ', '/'), old_folder || '/') > 0
            or has_words and exists (
                select 1 from pull_moves
                where audit_key = pull.audit_key and not is_folder
                  and instr(words, ' ' || old_path || ' ') > 0
            )
        ) then 'move'
    end as change
    from pull, task
),
due as materialized (select * from schedules_due),
rescheduled as materialized (
    select task_key, due.schedule_from
    from pull join stand_in_schedules as given using (project_id, subscription_id)
    join verdict using (task_key) join due on due.script = verdict.script
    where verdict.script = linked_script and (not archived or change = 'restore')
      and due.schedule_from <> given.schedule_from
)
select 'add' as change, script, schedule_from, task_id || case
    -- The task that was first made for this path may have moved on.
    when exists (select 1 from tasks where project_id = pull.project_id and task_id = listed.task_id)
    then '-' || pull_no else ''
end as task_id
from pull cross join due as listed
where adds and task_id <> ''
  -- One that the owner archived counts as there, so that it stays so.
  and script not in (select script from task where is_ours or not is_retired)
  and script not in (select linked_script from task where is_ours and linked_script is not null)
  and not exists (select 1 from line where instr(words, ' ' || script || ' ') > 0)
  and not exists (
      select 1 from pull_moves where audit_key = pull.audit_key and new_path = script and (
          folder <> '' or exists (select 1 from line where instr(words, ' ' || old_path || ' ') > 0)
              and not is_shared
      )
  )
union all
select
    coalesce(change, 'schedule'),
    case change when 'move' then coalesce(linked_script, script) else script end,
    schedule_from, task_id
from verdict left join rescheduled using (task_key)
where change is not null or schedule_from is not null
union all
-- A task that was there before its subscription, as one of `ql repo` in the panel.
select 'recognise', script, null, min(task_id) from task
where is_present and subscription_id is null and not archived
  and script not in (select script from task where is_ours)
  and task_id not in (select task_id from verdict where change is not null)
group by script;

-- This view shows the tasks that the open pull is to add, for the caller to copy with their ids and
-- digests.
create view tasks_to_add as
select
    pull.project_id, pull_changes.task_id, script, name,
    json_object(
        'accountList', null, 'accountVariable', null, 'afterHook', null, 'args', json_array(),
        'beforeHook', null, 'command', script, 'kind', 'direct', 'logName', null, 'mode', 'plain',
        'overlap', 'skip', 'timeoutMs', null, 'workDir', null
    ) as spec_json
from open_pull as pull
cross join pull_changes using (audit_key)
cross join subscription_scripts using (project_id, subscription_id, script)
where change = 'add';

-- This routine records a pull in the open change set, and plans its changes. A file is [path,
-- digest]. A script is [path, task id, name, schedule], and then, if git takes it for a renamed
-- one, the old path and their likeness in percent. The schedule is empty if the script names none,
-- and null if it cannot be read.
create view plan_pull (attempt_id, commit_id, folder, content_digest, scripts_json, files_json) as
select null, null, null, null, null, null where false;

create trigger plan_pull_body instead of insert on plan_pull
begin
    insert into pulls
    select
        project_id, subscription_id,
        (
            select count(*) + 1 from pulls
            where project_id = attempt.project_id and subscription_id = attempt.subscription_id
        ),
        new.commit_id, new.folder, new.content_digest, json_array_length(new.scripts_json),
        coalesce((select audit_key from open_batch), 0)
    from pull_attempts as attempt, clock
    where attempt_id = new.attempt_id and state = 'running' and lease_until_ms >= now_ms;
    select raise(abort, 'pull_holds_its_lease') where changes() = 0;

    insert into subscription_scripts
    -- As in the panel, those that name no schedule share one.
    with pull as materialized (
        select project_id, subscription_id, pull_no, coalesce(
            default_schedule, abs(random() % 59) || ' ' || abs(random() % 23) || ' * * *'
        ) as usual
        from open_pull left join pull_rules using (project_id, subscription_id)
    )
    select
        project_id, subscription_id, value ->> 0, value ->> 1, value ->> 2,
        iif(value ->> 3 = '', usual, value ->> 3), pull_no, value ->> 3 is ''
    from pull, json_each(new.scripts_json) where true
    on conflict do update
    set task_id = excluded.task_id, name = excluded.name, schedule = excluded.schedule,
        last_pull_no = excluded.last_pull_no, is_default = excluded.is_default;
    insert into pulled_files
    select project_id, subscription_id, value ->> 0, value ->> 1, audit_key
    from open_pull as pull, json_each(new.files_json) as file
    where not exists (
        select 1 from pulled_files
        where project_id = pull.project_id and subscription_id = pull.subscription_id
          and path = file.value ->> 0 and digest = file.value ->> 1
    );
    select raise(abort, 'path_stays_among_the_scripts') from json_each(new.scripts_json)
    where value ->> 0 not in (select value ->> 0 from json_each(new.files_json));

    insert into find_moves values (new.scripts_json);
    insert into pull_changes
    select (select audit_key from open_pull), task_id, change, script, schedule_from
    from changes_due;
    insert into link_task
    select task_id, pull_changes.script
    from open_pull as pull cross join pull_changes using (audit_key)
    cross join tasks using (project_id, task_id)
    where change <> 'move'
      and (select subscription_id from task_subscriptions where task_key = tasks.task_key) is null;
end;

-- This view shows what each pull did to each task.
create view pull_change_history as
select project_id, subscription_id, pull_no, task_id, change, script
from pulls cross join pull_changes using (audit_key)
where audit_key in (select audit_key from change_sets);
