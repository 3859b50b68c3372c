-- Schedules, and how a run is queued: when it is due, at boot, or on request.
-- A run may be asked for with no node, and any scheduler then takes it.
-- A run waits out its random delay in the queue, where it holds no process and no slot.

-- This view lists the tasks that may run: those that are enabled, in an active Project, and not
-- waiting for their Envs.
create view runnable_tasks as
select head.task_key, head.project_id, head.revision, task.execution_key
from tasks as head
cross join task_revisions as task using (task_key, revision)
cross join projects as project on project.project_id = head.project_id
where task.enabled and project.status = 'active'
  and (select sealed from batches where audit_key = task.audit_key)
  and not exists (select 1 from held_tasks where task_key = head.task_key);

-- This view says what keeps a task from starting even by hand, or null. Being disabled does not.
create view task_obstacles as
select head.task_key, case
    when archived then 'task_is_archived'
    when exists (select 1 from held_tasks where task_key = head.task_key) then 'task_is_held'
end as obstacle
from tasks as head cross join task_states using (task_key, revision);

create view schedules as
-- This view shows each trigger's schedule, and whether it is armed. A trigger is armed if it may
-- fire: it is enabled, and pins the head of a task that may run.
select
    head.*, pinning.task_revision, pinning.kind, pinning.expression, pinning.timezone,
    pinning.misfire_policy,
    pinning.enabled and exists (
        select 1 from runnable_tasks
        where task_key = head.task_key and revision = pinning.task_revision
    ) as armed
from triggers as head
cross join trigger_revisions as pinning using (task_key, trigger_no, revision);

create view admit_runs (claims_json, serving_since_ms) as
-- This routine queues the due runs of a list of claims, and advances their triggers. A claim is
-- [task key, trigger number, the fence that was read, the next occurrence]. One whose fence has
-- moved is ignored. What fell due before serving_since_ms fell in downtime.
select null, null where false;

create trigger admit_runs_body instead of insert on admit_runs
begin
    -- A claim may go on with the occurrence, its minute of the hour, and how many are passed over.
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms, passed_over
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        iif(missed or merged, now_ms, null), passed_over
    from (
        select
            *, row_number() over (partition by task_key, missed order by due_at_ms) > 1 or exists (
                select 1 from runs
                where task_key = due.task_key and state = 'queued' and finished_at_ms is null
                  and node is null
            ) as merged
        from (
            select
                task_key, trigger_no, revision, task_revision, due_at_ms, now_ms,
                iif(due_at_ms < new.serving_since_ms and misfire_policy = 'skip', not exists (
                    select 1 from tasks_catching_up where task_key = schedules.task_key
                ), false) as missed,
                nullif(claim.value ->> 6, 0) as passed_over
            from clock cross join json_each(new.claims_json) as claim cross join schedules
            where task_key = claim.value ->> 0 and trigger_no = claim.value ->> 1
              and fence = claim.value ->> 2 and due_at_ms <= now_ms and armed
              and not exists (
                  select 1 from runs
                  where cause = 'schedule' and task_key = schedules.task_key
                    and trigger_no = schedules.trigger_no and scheduled_at_ms = due_at_ms
              )
        ) as due
    );
    -- A trigger with no due time gets its first here. One that is not armed is left with none.
    update triggers
    set fence = fence + 1, due_at_ms = iif(claim.armed, claim.next_ms, null),
        cursor_ms = coalesce(
            due_at_ms, max(coalesce(cursor_ms, 0), min(now_ms, claim.next_ms - 1)), cursor_ms
        )
    from (
        select task_key, trigger_no, armed, now_ms, value ->> 3 as next_ms
        from clock cross join json_each(new.claims_json) cross join schedules
        where task_key = value ->> 0 and trigger_no = value ->> 1 and fence = value ->> 2
          and coalesce(due_at_ms, 0) <= now_ms
        limit -1 offset 0  -- or the planner may read every claim again for each trigger
    ) as claim
    where triggers.task_key = claim.task_key and triggers.trigger_no = claim.trigger_no;
    update clock_mark set latest_ms = now_ms from clock where latest_ms < now_ms - 1000;
end;

-- This routine queues a run of each task that has an armed boot trigger and no live run. A
-- waiting retry starts in its place.
create view admit_boot_runs (node) as
select null where false;

create trigger admit_boot_runs_body instead of insert on admit_boot_runs
begin
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, task_revision, 'boot', min(trigger_no), revision, now_ms, now_ms, 'queued'
    from schedules, clock
    where kind = 'boot' and armed
      and task_key not in (
          select task_key from runs
          where finished_at_ms is null and coalesce(lease_until_ms >= now_ms, true)
      )
    group by task_key;
    insert into hurry_retry
    select task_key from waiting_retries cross join schedules using (task_key)
    where kind = 'boot' and armed;
end;

create view request_run (event_id, subject_id, project_id, task_id, node) as
-- This routine queues a run that only this node will start.
select null, null, null, null, null where false;

create trigger request_run_body instead of insert on request_run
begin
    insert into record_decision
    values (new.event_id, 'task.run', new.project_id, new.subject_id, new.task_id);
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state,
        node, lease_until_ms
    )
    select
        task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued', new.node, lease_until_ms
    from current_authority join tasks using (project_id), clock, lease
    where task_id = target;
    select raise(abort, 'routine_writes_every_row') from current_authority where changes() = 0;
end;

create view start_tasks (event_id, subject_id, project_id, target, task_keys_json) as
-- This routine queues a run of each task, or ends the delay of the one that is waiting.
select null, null, null, null, null where false;

create trigger start_tasks_body instead of insert on start_tasks
begin
    insert into record_decision
    values (new.event_id, 'task.start', new.project_id, new.subject_id, new.target);
    insert into require_own_tasks values (new.task_keys_json);
    insert into require_own_followers values (new.task_keys_json);
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued'
    from current_authority cross join clock cross join tasks as task
    where task_key in (select value from json_each(new.task_keys_json))
      and +task.project_id = new.project_id and not exists (
          select 1 from runs
          where task_key = task.task_key and state = 'queued' and finished_at_ms is null
            and node is null
      );
    insert into note_tasks values (new.task_keys_json);
    -- Not null, or the time that it has waited would look like a stalled queue.
    update runs set delayed_until_ms = now_ms from clock
    where finished_at_ms is null and state = 'queued' and delayed_until_ms > now_ms
      and task_key in (select value from json_each(new.task_keys_json))
      and (select project_id from tasks where task_key = runs.task_key)
          = (select project_id from current_authority);
end;

create view delayable_executions as
-- This view lists the executions that a random delay may apply to: those that begin with a script
-- and have no word after it, such as `now`.
select execution_key, script
from (
    select execution_key, mode, args_json, script, ltrim(substr(line, length(script) + 1)) as rest
    from (
        select *, iif(kind = 'direct', line, substr(line, 1, instr(line || ' ', ' ') - 1)) as script
        from (
            select *, iif(kind = 'direct', command, ltrim(substr(command, 6))) as line
            from execution_revisions where kind = 'direct' or command glob 'task *'
        )
    )
)
where mode = 'plain' and args_json = '[]'
  and (rest = '' or rest glob '[|&;<>#]*' or rest glob '[0-9]>*' or rest glob '-- *');

create view random_delays as
-- This view shows the random delay of each Project that has one. A list has a comma at each end, or
-- is null.
select
    project_id, cast(max(iif(name = 'random-delay', value, null)) as integer) as longest_ms,
    ',' || max(iif(name = 'random-delay-extensions', value, null)) || ',' as extensions,
    ',' || max(iif(name = 'random-delay-ignored-minutes', value, null)) || ',' as ignored_minutes
from current_settings group by project_id having longest_ms is not null;

create view delay_runs (claims_json) as
-- This routine gives random delays to the runs that admit_runs has queued in this transaction. Each
-- claim goes on with the occurrence, and its minute of the hour. A delay ends before the trigger's
-- next occurrence.
select null where false;

create trigger delay_runs_body instead of insert on delay_runs
when exists (select 1 from random_delays)
begin
    update runs
    set delayed_until_ms = min(
        admitted_at_ms + 1 + abs(random() % drawn.longest_ms),
        coalesce(drawn.next_ms - 1000, admitted_at_ms + drawn.longest_ms)
    )
    from (
        select run.run_id, delay.longest_ms, claim.value ->> 3 as next_ms
        from random_delays as delay
        cross join json_each(new.claims_json) as claim
        cross join runs as run
            on run.cause = 'schedule' and run.task_key = claim.value ->> 0
           and run.trigger_no = claim.value ->> 1 and run.scheduled_at_ms = claim.value ->> 4
        cross join task_revisions as task
            on task.task_key = run.task_key and task.revision = run.task_revision
        cross join delayable_executions using (execution_key)
        where task.project_id = delay.project_id
          and run.state = 'queued' and run.delayed_until_ms is null
          and not instr(coalesce(ignored_minutes, ''), ',' || (claim.value ->> 5) || ',')
          and exists (
              select 1 from json_each('["js", "mjs", "py", "pyc", "ts", "sh"]') as known
              where script glob '*.' || known.value
                and coalesce(instr(extensions, ',' || known.value || ','), true)
          )
        limit -1 offset 0
    ) as drawn
    where runs.run_id = drawn.run_id;
end;
