-- A run may be asked for with no node, and any scheduler takes it. One event may start or stop
-- many tasks.

set local search_path = ql3, pg_temp;

alter table runs
    add column delayed_until_ms bigint,
    add column passed_over integer,
    add column may_live_until_ms bigint,
    add column commit_id text,
    add constraint run_waits_out_its_delay check (
        delayed_until_ms is null or cause = 'schedule' and started_at_ms >= delayed_until_ms
    ),
    drop constraint run_fields_match_cause,
    add constraint run_fields_match_cause check (
        case cause
            when 'manual' then trigger_no is null and audit_key is not null
            else cause in ('schedule', 'boot') and trigger_no is not null
                and trigger_revision is not null and audit_key is null
        end
    );
comment on column runs.delayed_until_ms is 'It stays queued until then.';
comment on column runs.passed_over is 'How many occurrences after it got no row.';
comment on column runs.may_live_until_ms is 'Of a lost run: by then its node has stopped it.';
comment on column runs.commit_id is 'Of its subscription, when it started.';
comment on column runs.audit_key is 'Of the request, for a run that was asked for.';

drop index run_is_authorized;
create unique index run_is_authorized on runs (audit_key, task_key) where audit_key is not null;
create index runs_by_end on runs (finished_at_ms) where finished_at_ms is not null;
create index lost_runs on runs (may_live_until_ms) where may_live_until_ms is not null;

create view runs_alive as
select task_key, lease_until_ms < now_ms as is_in_doubt from runs, clock
where state = 'running' and finished_at_ms is null
union all
select task_key, true from runs, clock where may_live_until_ms between now_ms and now_ms + 30000;
comment on view runs_alive is
    'The runs whose processes may exist. Once its lease has ended, a run is in doubt.';

create view startable_runs as
select run.run_id, head.task_key, head.project_id, head.revision, task.execution_key
from runs as run
join tasks as head using (task_key)
join task_states as task on task.task_key = head.task_key and task.revision = head.revision
where exists (select from runnable_tasks where task_key = head.task_key offset 0) or (
    run.cause = 'manual' and run.node is null and run.task_revision = head.revision
    and not task.archived
    and (select status from projects where project_id = head.project_id) = 'active'
    and not exists (select from held_tasks where task_key = head.task_key offset 0)
);
comment on view startable_runs is
    'A task must be enabled, unless it was asked for as it is now, disabled.';

create or replace function runs_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    perform refuse('time_is_the_databases') from added, clock
    where admitted_at_ms <> now_ms or finished_at_ms <> now_ms or scheduled_at_ms > now_ms;
    perform refuse('run_follows_its_states') from added
    where state not in ('queued', 'missed', 'skipped') or cause <> 'manual' and node is not null;
    perform refuse('run_is_due') from added
    where cause <> 'manual' and not exists (
        select from schedules
        where task_key = added.task_key and trigger_no = added.trigger_no and armed
          and revision = added.trigger_revision and task_revision = added.task_revision
          and case added.cause
              when 'boot' then kind = 'boot' else due_at_ms = added.scheduled_at_ms
          end
        offset 0
    );
    perform refuse('run_is_authorized') from added
    where cause = 'manual' and not exists (
        select from current_authority join tasks using (project_id)
        where audit_key = added.audit_key and task_key = added.task_key
          and revision = added.task_revision and case
              when added.node is null then operation = 'task.start'
              else operation = 'task.run' and task_id = target
          end
        offset 0
    );
    return null;
end $$;

create function start_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select record_decision(event_id, 'task.start', project_id, target);
    -- Or a scheduler that queues the same task's boot run would fail.
    select from current_authority join tasks using (project_id)
    where task_key = any (task_keys) order by task_key for no key update of tasks;
    insert into runs (
        task_key, task_revision, cause, audit_key, scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, revision, 'manual', audit_key, now_ms, now_ms, 'queued'
    from current_authority join tasks using (project_id), clock
    where task_key = any (task_keys)
    order by task_key
    on conflict (task_key) where state = 'queued' and node is null
    do update set delayed_until_ms = null where runs.delayed_until_ms is not null;
    select * from audit_events where event_id = start_tasks.event_id;
$$;
comment on function start_tasks is
    'Queues a run of each task, or ends the delay of the one that is waiting.';

create function stop_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select record_decision(event_id, 'task.stop', project_id, target);
    update runs
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        reason = case state when 'queued' then 'stopped' end,
        finished_at_ms = case state when 'queued' then now_ms end,
        lease_until_ms = case when state <> 'queued' then lease_until_ms end
    from current_authority join tasks using (project_id), clock
    where finished_at_ms is null and runs.task_key = tasks.task_key
      and tasks.task_key = any (task_keys);
    select * from audit_events where event_id = stop_tasks.event_id;
$$;
comment on function stop_tasks is 'Does to each live run of these tasks what stop_run does to one.';

create or replace function expire_runs(project_id text, age_ms bigint) returns void
language plpgsql security definer set search_path = ql3, pg_temp
set plan_cache_mode = force_custom_plan as $$
declare
    -- Known before the planning, so that it costs what it deletes, and not what it keeps.
    ended_by_ms bigint := (table clock) - age_ms;
begin
    delete from runs
    where run_id in (
        select run_id from runs
        where finished_at_ms <= ended_by_ms
          and ($1 is null or task_key in (select task_key from tasks where tasks.project_id = $1))
        for update skip locked
    );
end $$;

-- SQLite has no such table: its schedulers share a home, and write nothing while they are idle.
create table schedulers (
    node             text   not null,
    node_login       text   not null,
    serving_since_ms bigint not null,
    joined_at_ms     bigint not null,
    seen_at_ms       bigint not null,
    troubles         text   not null,
    constraint scheduler_is_unique primary key (node, node_login)
);
comment on table schedulers is 'Each `serve` that has joined, and has not left.';
comment on column schedulers.troubles is 'What the node has found wrong, as a list of codes.';
comment on column schedulers.serving_since_ms is
    'Since when some scheduler has been there without a break. What fell due before was downtime.';

create view living_schedulers as
select node, serving_since_ms, joined_at_ms, seen_at_ms, troubles
from schedulers where seen_at_ms >= (table clock) - 15000;
comment on view living_schedulers is 'Each one calls join_schedulers every five seconds.';

drop function join_schedulers;
create function join_schedulers(node text default null, troubles text default '') returns bigint
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
    since  bigint := least(
        now_ms / 1000 * 1000, (select min(serving_since_ms) from living_schedulers)
    );
begin
    delete from schedulers where ctid = any (array(
        select ctid from schedulers where seen_at_ms < now_ms - 86400000 for update skip locked
    ));
    insert into schedulers
    values (coalesce($1, 'backend ' || pg_backend_pid()), session_user, since, now_ms, now_ms, $2)
    on conflict (node, node_login)
    do update set serving_since_ms = since, seen_at_ms = now_ms, troubles = $2;
    return since;
end $$;
comment on function join_schedulers is
    'Says that the node is there, and returns since when some scheduler has been.';

create function leave_schedulers(node text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    delete from schedulers where node = $1 and node_login = session_user;
$$;
