-- The tasks that missed a run while no scheduler was up: telling of them, starting them, and
-- dismissing them.

-- This view lists the tasks that the setting `misfire` has make up for a missed run. Every trigger
-- says `skip` unless it was told otherwise, so a label marks the tasks that chose to skip.
create view tasks_catching_up as
select task_key
from tasks as head cross join task_revisions using (task_key, revision)
where labels_json ->> '$."cronledger/misfire"' is not 'skip' and 'fire_once' = (
    select value from current_settings where project_id = head.project_id and name = 'misfire'
);

create table missed_tasks (
    -- A task that has missed a run, until it starts or is dismissed. It outlives the run's row.
    task_key      integer not null,
    run_id        integer not null,  -- the first run that it missed
    task_revision integer not null,
    due_at_ms     integer not null,  -- of that run
    noted_at_ms   integer not null,  -- of the last one
    is_told       integer not null default false,
    constraint missed_task_is_listed_once primary key (task_key)
) strict, without rowid;

create index untold_missed_tasks on missed_tasks (noted_at_ms) where not is_told;

create trigger missed_tasks_guard before insert on missed_tasks
begin
    select raise(abort, 'missed_task_is_listed_once') from missed_tasks where task_key = new.task_key;
    select raise(abort, 'missed_task_has_missed_a_run')
    where not exists (
        select 1 from runs
        where run_id = new.run_id and task_key = new.task_key and state = 'missed'
          and scheduled_at_ms = new.due_at_ms
    );
end;

create trigger missed_tasks_keep_their_run
before update of task_key, run_id, task_revision, due_at_ms on missed_tasks
begin select raise(abort, 'missed_task_has_missed_a_run'); end;

-- This view has one row: how long a message waits for more, how many tasks it names, and how long
-- a missed run counts as a problem.
create view missed_run_limits (pause_ms, most_names, kept_ms) as
values (5000, 20, 7 * 86400000);

-- This view lists the missed tasks that may run, have not been disabled since, and missed a run in
-- the last 7 days.
create view lasting_missed_tasks as
select missed.*, task.project_id
from missed_tasks as missed cross join runnable_tasks as task using (task_key)
where noted_at_ms > (select now_ms - kept_ms from clock, missed_run_limits)
  and not exists (
      select 1 from task_revisions
      where task_key = missed.task_key and revision > missed.task_revision and not enabled
  );

-- This view lists the tasks that have missed a run, and have no other waiting or running.
create view overdue_tasks as
select * from lasting_missed_tasks as missed
where not exists (
    select 1 from runs indexed by live_runs
    where task_key = missed.task_key and finished_at_ms is null
      and coalesce(lease_until_ms >= (select now_ms from clock), true)
);

-- This view shows the overdue tasks with their names.
create view overdue_task_overview as
select
    task_key, missed.project_id, head.task_id, task.name, due_at_ms,
    (select handle from task_handles where task_key = missed.task_key) as handle
from overdue_tasks as missed
cross join tasks as head using (task_key)
cross join task_revisions as task using (task_key, revision);

create trigger runs_note_a_miss after insert on runs
when new.state = 'missed'
begin
    delete from missed_tasks
    where task_key = new.task_key
      and not exists (select 1 from lasting_missed_tasks where task_key = new.task_key);
    update missed_tasks set noted_at_ms = new.admitted_at_ms where task_key = new.task_key;
    insert into missed_tasks
    select new.task_key, new.run_id, new.task_revision, new.scheduled_at_ms, new.admitted_at_ms, false
    where not exists (select 1 from missed_tasks where task_key = new.task_key)
      -- It may have been run by hand meanwhile. Occurrences that were passed over may be of just now.
      and iif(new.passed_over is null, new.scheduled_at_ms, new.admitted_at_ms - 60000) > coalesce((
          select started_at_ms from runs indexed by runs_of_task
          where task_key = new.task_key and started_at_ms is not null order by run_id desc limit 1
      ), 0);
end;

create trigger runs_make_up_for_a_miss after update of started_at_ms on runs
when old.started_at_ms is null and new.started_at_ms is not null
begin
    delete from missed_tasks where task_key = new.task_key;
end;

-- What was missed by a clock that ran ahead is still to come.
create trigger clock_mark_forgets_misses after update of latest_ms on clock_mark
when new.latest_ms < old.latest_ms
begin
    delete from missed_tasks where due_at_ms > new.latest_ms;
    update missed_tasks set noted_at_ms = new.latest_ms where noted_at_ms > new.latest_ms;
end;

-- This view lists the Projects whose missed runs are all known. A downtime is settled in many
-- transactions, so until then some trigger is still overdue.
create view projects_with_missed_runs_to_tell as
select project_id
from (
    select project_id, max(noted_at_ms) as last_ms
    from missed_tasks indexed by untold_missed_tasks cross join tasks using (task_key)
    where not is_told group by project_id
) as untold
where last_ms <= (select now_ms - pause_ms from clock, missed_run_limits)
  and not exists (
      select 1 from triggers cross join tasks using (task_key)
      where due_at_ms < last_ms and project_id = untold.project_id
  );

-- This routine queues one message for each such Project. claim_notifications calls it.
create view tell_of_missed_runs (unused) as
select null where false;

create trigger tell_of_missed_runs_body instead of insert on tell_of_missed_runs
when exists (select 1 from projects_with_missed_runs_to_tell)
begin
    insert into notifications (project_id, channel, kind, detail, facts_json, queued_at_ms, due_at_ms)
    select
        project_id, channel, 'runs_missed',
        group_concat(name, ', ') filter (where place <= most_names)
            || iif(count(*) > most_names, ' (+' || (count(*) - most_names) || ')', ''),
        json_object(
            'tasks', json_group_array(name) filter (where place <= most_names), 'count', count(*)
        ),
        now_ms, now_ms
    from (
        select
            project_id, channel, substr(name, 1, 40) as name,
            row_number() over (partition by project_id, channel order by due_at_ms, task_key) as place
        from overdue_task_overview cross join task_channels using (task_key, project_id)
        where project_id in projects_with_missed_runs_to_tell
          and task_key in (select task_key from missed_tasks where not is_told)
        order by project_id, channel, place
    ), clock, missed_run_limits
    group by project_id, channel;
    update missed_tasks set is_told = true
    where not is_told and (
        select project_id from tasks where task_key = missed_tasks.task_key
    ) in projects_with_missed_runs_to_tell;
end;

-- This routine queues one run of each of these tasks that is still overdue.
create view start_missed_tasks (event_id, subject_id, project_id, target, task_keys_json) as
select null, null, null, null, null where false;

create trigger start_missed_tasks_body instead of insert on start_missed_tasks
begin
    insert into start_tasks
    select new.event_id, new.subject_id, new.project_id, new.target, json_group_array(task_key)
    from overdue_tasks where task_key in (select value from json_each(new.task_keys_json));
end;

-- This routine forgets that these tasks have missed a run.
create view dismiss_missed_tasks (event_id, subject_id, project_id, target, task_keys_json) as
select null, null, null, null, null where false;

create trigger dismiss_missed_tasks_body instead of insert on dismiss_missed_tasks
begin
    insert into record_decision
    values (new.event_id, 'task.dismiss', new.project_id, new.subject_id, new.target);
    delete from missed_tasks
    where task_key in (select value from json_each(new.task_keys_json))
      and (select project_id from tasks where task_key = missed_tasks.task_key)
          = (select project_id from current_authority);
end;
