-- The tasks that missed a run while no scheduler was up: telling of them, starting them, and
-- dismissing them.

-- SQLite has the view tasks_catching_up. A view would be planned at each call of admit_runs.
create function catches_up(task_key bigint) returns boolean
language plpgsql stable set search_path = ql3, pg_temp set plan_cache_mode = force_generic_plan as $$
#variable_conflict use_column
begin
    return exists (
        select from tasks as head join task_revisions using (task_key, revision)
        where task_key = $1 and labels_json::jsonb ->> 'cronledger/misfire' is distinct from 'skip'
          and 'fire_once' = (
              select value from current_settings
              where project_id = head.project_id and name = 'misfire'
          )
    );
end $$;
comment on function catches_up is
    'This function says whether the setting `misfire` has a task make up for a missed run. Every '
    'trigger says `skip` unless it was told otherwise, so a label marks the tasks that chose to skip.';

create table missed_tasks (
    task_key      bigint  not null,
    run_id        bigint  not null,
    task_revision integer not null,
    due_at_ms     bigint  not null,
    noted_at_ms   bigint  not null,
    is_told       boolean not null default false,
    constraint missed_task_is_listed_once primary key (task_key)
);
comment on table missed_tasks is
    'Each row is a task that has missed a run, until it starts or is dismissed. It outlives the '
    'run''s row.';
comment on column missed_tasks.run_id is 'This is the first run that the task missed.';
comment on column missed_tasks.due_at_ms is 'The first missed run was due at this time.';
comment on column missed_tasks.noted_at_ms is 'The last missed run was noted at this time.';

create index untold_missed_tasks on missed_tasks (noted_at_ms) where not is_told;

create function missed_tasks_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
begin
    perform refuse('missed_task_has_missed_a_run') from added
    where (
        select task_key = added.task_key and state = 'missed' and scheduled_at_ms = added.due_at_ms
        from runs where run_id = added.run_id
    ) is not true;
    return null;
end $$;
comment on function missed_tasks_guard is
    'This guard checks that a task is listed as missed only with a run that it missed.';

create trigger guard after insert on missed_tasks referencing new table as added
execute function missed_tasks_guard();

create trigger keeps_its_run before update of task_key, run_id, task_revision, due_at_ms on missed_tasks
execute function refuse_change('missed_task_has_missed_a_run');

create view missed_run_limits (pause_ms, most_names, kept_ms) as
values (5000, 20, 7 * 86400000);
comment on view missed_run_limits is
    'This view has one row: how long a message waits for more, how many tasks it names, and how '
    'long a missed run counts as a problem.';

create view lasting_missed_tasks as
select missed.*, task.project_id
from missed_tasks as missed, lateral (
    select project_id from runnable_tasks where task_key = missed.task_key offset 0
) as task
where noted_at_ms > (select now_ms - kept_ms from clock, missed_run_limits)
  and not exists (
      select from task_revisions
      where task_key = missed.task_key and revision > missed.task_revision and not enabled offset 0
  );
comment on view lasting_missed_tasks is
    'This view lists the missed tasks that may run, have not been disabled since, and missed a run '
    'in the last 7 days.';

create view overdue_tasks as
select * from lasting_missed_tasks as missed
where not exists (
    select from runs
    where task_key = missed.task_key and finished_at_ms is null
      and coalesce(lease_until_ms >= (table clock), true)
    offset 0
);
comment on view overdue_tasks is
    'This view lists the tasks that have missed a run, and have no other waiting or running.';

create view overdue_task_overview with (security_barrier) as
select
    task_key, missed.project_id, head.task_id, task.name, due_at_ms,
    (select handle from task_handles where task_key = missed.task_key) as handle
from overdue_tasks as missed
join tasks as head using (task_key)
join task_revisions as task using (task_key, revision)
where missed.project_id = any (array(table readable_projects));
comment on view overdue_task_overview is
    'This view shows the overdue tasks that the caller may read, with their names.';

create function note_misses() returns trigger
-- A plan is kept, and missed_tasks is nearly always empty when it is made.
language plpgsql set search_path = ql3, pg_temp set jit = off set enable_seqscan = off as $$
begin
    if not exists (select from added where state = 'missed') then
        return null;
    end if;
    delete from missed_tasks as missed
    where task_key = any (array(select task_key from added where state = 'missed'))
      and not exists (select from lasting_missed_tasks where task_key = missed.task_key offset 0);
    insert into missed_tasks
    select distinct on (task_key) task_key, run_id, task_revision, scheduled_at_ms, admitted_at_ms
    from added
    where state = 'missed'
      -- It may have been run by hand meanwhile. Occurrences that were passed over may be of just now.
      and case when passed_over is null then scheduled_at_ms else admitted_at_ms - 60000 end
          > coalesce((
              select started_at_ms from runs
              where task_key = added.task_key and started_at_ms is not null
              order by run_id desc limit 1
          ), 0)
    order by task_key, scheduled_at_ms
    on conflict (task_key) do update set noted_at_ms = excluded.noted_at_ms;
    return null;
end $$;
comment on function note_misses is 'This trigger lists the task of each missed run in missed_tasks.';

create trigger note_misses after insert on runs referencing new table as added
execute function note_misses();

create function make_up_for_a_miss() returns trigger
language plpgsql set search_path = ql3, pg_temp set enable_seqscan = off as $$
begin
    delete from missed_tasks where task_key = new.task_key;
    return null;
end $$;
comment on function make_up_for_a_miss is
    'This trigger takes a task out of missed_tasks when a run of it starts.';

create trigger make_up_for_a_miss after update of started_at_ms on runs
for each row when (old.started_at_ms is null and new.started_at_ms is not null)
execute function make_up_for_a_miss();

create function forget_misses() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    delete from missed_tasks where due_at_ms > new.latest_ms;
    update missed_tasks set noted_at_ms = new.latest_ms where noted_at_ms > new.latest_ms;
    return null;
end $$;
comment on function forget_misses is
    'This trigger forgets what was missed by a clock that ran ahead, since that is still to come.';

create trigger forget_misses after update of latest_ms on clock_mark
for each row when (new.latest_ms < old.latest_ms) execute function forget_misses();

create view projects_with_missed_runs_to_tell as
select project_id
from (
    select project_id, max(noted_at_ms) as last_ms
    from missed_tasks join tasks using (task_key) where not is_told group by project_id
) as untold
where last_ms <= (select now_ms - pause_ms from clock, missed_run_limits)
  and not exists (
      select from triggers join tasks using (task_key)
      where due_at_ms < last_ms and project_id = untold.project_id offset 0
  );
comment on view projects_with_missed_runs_to_tell is
    'This view lists the Projects whose missed runs are all known. A downtime is settled in many '
    'transactions, on any node, so until then some trigger is still overdue.';

create function tell_of_missed_runs() returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if not exists (select from missed_tasks where not is_told) then
        return;
    end if;
    with told as (
        update missed_tasks set is_told = true
        where task_key = any (array(
            select task_key from missed_tasks join tasks using (task_key)
            where not is_told and project_id = any (array(table projects_with_missed_runs_to_tell))
            -- One that is locked is being started or dismissed.
            for update of missed_tasks skip locked
        ))
        returning task_key
    )
    insert into notifications (project_id, channel, kind, detail, facts_json, queued_at_ms, due_at_ms)
    select
        project_id, channel, 'runs_missed',
        string_agg(name, ', ' order by place) filter (where place <= most_names)
            || case when count(*) > most_names then ' (+' || count(*) - most_names || ')' else '' end,
        json_build_object(
            'tasks', json_agg(name order by place) filter (where place <= most_names), 'count', count(*)
        )::text,
        now_ms, now_ms
    from (
        select
            project_id, channel, left(name, 40) as name,
            row_number() over (partition by project_id, channel order by due_at_ms, task_key) as place
        from told, lateral (
            select project_id, channel, name, due_at_ms
            from overdue_tasks
            join task_channels using (task_key, project_id)
            join tasks using (task_key, project_id)
            join task_revisions using (task_key, project_id, revision)
            where task_key = told.task_key offset 0
        ) as task
    ) as listed, clock, missed_run_limits
    group by project_id, channel, most_names, now_ms;
end $$;
comment on function tell_of_missed_runs is
    'This routine queues one message for each Project whose missed runs are all known. '
    'claim_notifications calls it, for one node at a time.';

create function start_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    -- First, so that of two requests at once the second sees the runs of the first.
    select lock_project(project_id, 'task.start');
    select * from start_tasks(
        $1, $2, $3, array(select task_key from overdue_tasks where task_key = any (task_keys))
    );
$$;
comment on function start_missed_tasks is
    'This routine queues one run of each of these tasks that is still overdue.';

create function dismiss_missed_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select record_decision(event_id, 'task.dismiss', project_id, target);
    delete from missed_tasks using current_authority join tasks using (project_id)
    where missed_tasks.task_key = tasks.task_key and tasks.task_key = any (task_keys);
    select * from audit_events where event_id = $1;
$$;
comment on function dismiss_missed_tasks is
    'This routine forgets that these tasks have missed a run.';
