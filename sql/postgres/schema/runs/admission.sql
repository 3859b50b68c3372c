-- Schedules, and how a run is queued: when it is due, at boot, or on request.
-- A run may be asked for with no node, and any scheduler then takes it.
-- A run waits out its random delay in the queue, where it holds no process and no slot.

create view runnable_tasks as
select head.task_key, head.project_id, head.revision, task.execution_key
from tasks as head
join task_revisions as task using (task_key, revision)
where task.enabled
  and head.project_id = any (array(select project_id from projects where status = 'active'))
  and not (
      -- held_tasks, asked only in a Project that can have any
      head.project_id = any (array(
          select project_id from legacy_adoptions join current_environments using (project_id)
          where awaits_envs and not is_migrated
      )) and exists (select from held_tasks where task_key = head.task_key offset 0)
  );
comment on view runnable_tasks is
    'This view lists the tasks that may run: those that are enabled, in an active Project, and '
    'not waiting for their Envs.';

create view task_obstacles as
select head.task_key, case
    when archived then 'task_is_archived'
    when exists (select from held_tasks where task_key = head.task_key offset 0)
        then 'task_is_held'
end as obstacle
from tasks as head join task_states using (task_key, revision);
comment on view task_obstacles is
    'This view says what keeps a task from starting even by hand, or null. Being disabled does not.';

create view schedules as
select
    head.*, pinning.task_revision, pinning.kind, pinning.expression, pinning.timezone,
    pinning.misfire_policy,
    pinning.enabled and exists (
        select from runnable_tasks
        where task_key = head.task_key and revision = pinning.task_revision offset 0
    ) as armed
from triggers as head
join trigger_revisions as pinning using (task_key, trigger_no, revision);
comment on view schedules is
    'This view shows each trigger''s schedule, and whether it is armed. A trigger is armed if it '
    'may fire: it is enabled, and pins the head of a task that may run.';

create function queue_for_projects(project_ids text[]) returns void
language plpgsql set search_path = ql3, pg_temp set lock_timeout = '200ms' as $$
begin
    perform from projects where project_id = any (project_ids) order by project_id for share;
exception when lock_not_available then
    null;  -- a long write, which the caller skips
end $$;
comment on function queue_for_projects is
    'This routine waits briefly for its turn at the Projects. A node that only skipped what is '
    'locked would never get in between a stream of short writes.';

create function lock_tasks(task_keys bigint[]) returns bigint[]
language plpgsql set search_path = ql3, pg_temp set enable_seqscan = off as $$
#variable_conflict use_column
begin
    perform queue_for_projects(
        array(select distinct project_id::text from tasks where task_key = any (task_keys))
    );
    -- With its Project, so that an archiving, an edit or an Env step is wholly before or after.
    return array(
        select task_key from tasks
        where task_key = any (task_keys)
          and project_id = any (array(select project_id from projects for share skip locked))
        for no key update skip locked
    );
end $$;
comment on function lock_tasks is
    'This routine locks those of the given tasks that nobody else has locked, and returns their '
    'keys.';

create type settled_claim as (
    task_key bigint, trigger_no integer, revision integer, task_revision integer,
    due_at_ms bigint, armed boolean, missed boolean, next_ms bigint, passed_over integer
);

create function admit_runs(claims_json jsonb, serving_since_ms bigint) returns bigint
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_custom_plan as $$
declare
    now_ms  bigint := (table clock);
    locked  bigint[] := lock_tasks(array(
        select (claim -> 0)::bigint from jsonb_array_elements(claims_json) as claim
    ));
    claims  settled_claim[];
    settled bigint;
begin
    -- A claim may go on with the occurrence, its minute of the hour, and how many are passed over.
    claims := array(
        select row(
            task_key, trigger_no, revision, task_revision, due_at_ms, armed,
            case when due_at_ms < serving_since_ms and misfire_policy = 'skip'
                then not catches_up(task_key) else false
            end,
            (claim ->> 3)::bigint, nullif((claim ->> 6)::integer, 0)
        )::settled_claim
        from jsonb_array_elements(claims_json) as claim, lateral (
            select * from schedules
            where task_key = (claim -> 0)::bigint and trigger_no = (claim -> 1)::integer offset 0
        ) as schedule
        where task_key = any (locked) and fence = (claim -> 2)::bigint
          and coalesce(due_at_ms, 0) <= now_ms
    );

    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms, passed_over
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        case when missed or merged then now_ms end, passed_over
    from (
        select
            *, row_number() over (partition by task_key, missed order by due_at_ms) > 1 or exists (
                select from runs
                where task_key = due.task_key and state = 'queued' and node is null offset 0
            ) as merged
        from unnest(claims) as due where armed and due_at_ms is not null
    ) as due
    on conflict (task_key, trigger_no, scheduled_at_ms) where cause = 'schedule' do nothing;

    -- A trigger with no due time gets its first here. One that is not armed is left with none.
    update triggers as head
    set fence = fence + 1, due_at_ms = case when claim.armed then claim.next_ms end,
        cursor_ms = coalesce(head.due_at_ms, greatest(cursor_ms, least(now_ms, claim.next_ms - 1)))
    from unnest(claims) as claim
    where head.task_key = claim.task_key and head.trigger_no = claim.trigger_no;
    get diagnostics settled = row_count;
    update clock_mark set latest_ms = now_ms
    where exists (select from clock_mark where latest_ms < now_ms - 1000 for update skip locked);
    return settled;
end $$;
comment on function admit_runs is
    'This routine queues the due runs of a list of claims, and advances their triggers. A claim is '
    '[task key, trigger number, the fence as read, the next occurrence]. One whose fence has moved '
    'is ignored. What fell due before serving_since_ms fell in downtime.';

create function admit_boot_runs() returns void
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select from tasks where task_key in (select task_key from schedules where kind = 'boot')
    order by task_key for no key update;
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state
    )
    select distinct on (task_key)
        task_key, task_revision, 'boot', trigger_no, revision, now_ms, now_ms, 'queued'
    from schedules, clock
    where kind = 'boot' and armed
      and task_key not in (
          select task_key from runs
          where finished_at_ms is null and coalesce(lease_until_ms >= now_ms, true)
      );
    select count(hurry_retry(task_key)::text) from waiting_retries join schedules using (task_key)
    where kind = 'boot' and armed;
$$;
comment on function admit_boot_runs is
    'This routine queues a run of each task that has an armed boot trigger and no live run. A '
    'waiting retry starts in its place.';

create function request_run(event_id uuid, project_id text, task_id text, node text)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'task.run', project_id, task_id);
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state,
        node, node_login, lease_until_ms
    )
    select
        task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued',
        node, session_user, lease_until_ms
    from current_authority join tasks using (project_id), clock, lease
    where task_id = target;
    select * from audit_events where event_id = request_run.event_id;
$$;
comment on function request_run is 'This routine queues a run that only this node will start.';

create function start_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
begin
    perform record_decision(event_id, 'task.start', project_id, target);
    perform require_own_tasks(task_keys), require_own_followers(task_keys);
    -- Or a scheduler that queues the same task's boot run would fail.
    perform from current_authority join tasks using (project_id)
    where task_key = any (task_keys) order by task_key for no key update of tasks;
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued'
    from current_authority join tasks using (project_id), clock
    where task_key = any (task_keys)
    order by task_key
    on conflict (task_key) where state = 'queued' and node is null
    -- Not null, or the time that it has waited would look like a stalled queue.
    do update set delayed_until_ms = (table clock) where runs.delayed_until_ms > (table clock);
    perform note_tasks(event_id, task_keys);
    return (select event from audit_events as event where event_id = $1);
end $$;
comment on function start_tasks is
    'This routine queues a run of each task, or ends the delay of the one that is waiting.';

create view delayable_executions as
select execution_key, case kind
    when 'direct' then command
    else substring(command from '^task +([^ ]+) *(?:$|[|&;<>#]|[0-9]>|-- )')
end as script
from execution_revisions where mode = 'plain' and args_json = '[]';
comment on view delayable_executions is
    'This view says which executions a random delay may apply to: those that begin with a script '
    'and have no word after it, such as `now`.';

create view random_delays as
select
    project_id, (max(value) filter (where name = 'random-delay'))::bigint as longest_ms,
    string_to_array(max(value) filter (where name = 'random-delay-extensions'), ',') as extensions,
    string_to_array(max(value) filter (where name = 'random-delay-ignored-minutes'), ',')
        as ignored_minutes
from current_settings
group by project_id having count(value) filter (where name = 'random-delay') > 0;
comment on view random_delays is 'This view shows the random delay of each Project that has one.';

create function delay_runs(claims_json jsonb) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
begin
    if not exists (select from random_delays) then
        return;
    end if;
    update runs
    set delayed_until_ms = least(
        admitted_at_ms + 1 + floor(random() * drawn.longest_ms), drawn.next_ms - 1000
    )
    from (
        select run_id, longest_ms, (claim ->> 3)::bigint as next_ms
        from jsonb_array_elements(claims_json) as claim, lateral (
            select run_id, project_id, substring(script from '\.(m?js|pyc?|ts|sh)$') as extension
            from runs as run
            join task_revisions as task
                on task.task_key = run.task_key and task.revision = run.task_revision
            join delayable_executions using (execution_key)
            where cause = 'schedule' and run.task_key = (claim ->> 0)::bigint
              and trigger_no = (claim ->> 1)::integer and scheduled_at_ms = (claim ->> 4)::bigint
              and admitted_at_ms = (table clock)
            offset 0
        ) as admitted
        join random_delays using (project_id)
        where coalesce(extension = any (extensions), extension is not null)
          and (claim ->> 5 = any (ignored_minutes)) is not true
    ) as drawn
    where runs.run_id = drawn.run_id and state = 'queued' and delayed_until_ms is null;
end $$;
comment on function delay_runs is
    'This routine gives random delays to the runs that admit_runs has queued in this transaction. '
    'Each claim goes on with the occurrence, and its minute of the hour. A delay ends before the '
    'trigger''s next occurrence.';

create function locked_projects() returns setof text
language sql security definer set search_path = ql3, pg_temp as $$
    select queue_for_projects(array(select project_id::text from projects));
    select project_id from projects
    where project_id <> all (array(select project_id from projects for share skip locked));
$$;
comment on function locked_projects is
    'This function lists the Projects whose rows another transaction has locked for a write.';

create function due_schedules(outside_projects text[], most integer) returns setof schedules
language sql stable security definer set search_path = ql3, pg_temp as $$
    select * from schedules
    where due_at_ms <= (table clock)
      and (select project_id from tasks where task_key = schedules.task_key) <> all ($1)
    order by due_at_ms limit most;
$$;
comment on function due_schedules is
    'This function lists the due schedules outside the given Projects, so that a locked '
    'Project''s backlog holds up no other.';
