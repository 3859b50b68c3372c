-- Admitting, starting and ending runs. Each routine works on a set, at READ COMMITTED.
--
-- Any number of nodes may call them at once. With no leader, each skips what another has locked.

set local search_path = ql3, pg_temp;

create view lease (lease_until_ms) as
select now_ms + 30000 from clock;
comment on view lease is
    'A node renews it every few seconds. When it ends, the node is taken for dead.';

create function join_schedulers() returns bigint
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    schedulers constant integer := x'716c3373'::integer;
    since      bigint := least((select now_ms / 1000 from clock), (
        select min(objid::bigint) from pg_locks
        where locktype = 'advisory' and classid = schedulers and objsubid = 2
          and database = (select oid from pg_database where datname = current_database())
    ));
begin
    perform pg_advisory_lock_shared(schedulers, since::bit(32)::integer);
    return since * 1000;
end $$;
comment on function join_schedulers is
    'Since when some scheduler has been connected. Each holds that time as a lock, which ends with '
    'its session.';

create view scheduler_pulse as
select
    now_ms,
    (select sum(newest_audit_key) from projects) as edits,
    -- No counter shows a change to the schema, so readiness is also checked every five minutes.
    (select max(position) from schema_migrations) + now_ms / 300000 as schema_changes,
    (select min(due_at_ms) from triggers where due_at_ms is not null) as due_at_ms,
    exists (
        select from runs
        where finished_at_ms is null and (state = 'queued' or lease_until_ms < now_ms)
    ) as has_queue
from clock;
comment on view scheduler_pulse is 'All that an idle scheduler reads.';

create function lock_tasks(task_keys bigint[]) returns bigint[]
language sql set search_path = ql3, pg_temp set enable_seqscan = off as $$
    -- With its Project, so that an archiving, an edit or an Env step is wholly before or after.
    select array(
        select task_key from tasks
        where task_key = any (task_keys)
          and project_id = any (array(select project_id from projects for share skip locked))
        for no key update skip locked
    );
$$;
comment on function lock_tasks is 'Those that nobody else is working on.';

create type settled_claim as (
    task_key bigint, trigger_no integer, revision integer, task_revision integer,
    due_at_ms bigint, armed boolean, missed boolean, next_ms bigint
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
    claims := array(
        select row(
            task_key, trigger_no, revision, task_revision, due_at_ms, armed,
            due_at_ms < serving_since_ms and misfire_policy = 'skip', (claim ->> 3)::bigint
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
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        case when missed or merged then now_ms end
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
    return settled;
end $$;
comment on function admit_runs is
    'A claim is [task key, trigger number, the fence as read, the next occurrence]. One whose '
    'fence has moved is ignored. What fell due before serving_since_ms fell in downtime.';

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
      and task_key not in (select task_key from runs where finished_at_ms is null);
$$;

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
comment on function request_run is 'Queues a run that only this node will start.';

create function start_runs(node text, most integer, shared boolean) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
    locked bigint[];
begin
    perform refuse('run_is_authorized')
    where shared and not pg_has_role(session_user, 'ql3_runtime', 'member')
      and not pg_has_role(session_user, 'ql3_owner', 'member');
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null
    where run_id in (
        select run_id from runs
        where finished_at_ms is null and lease_until_ms < now_ms and node <> $1
        for update skip locked
    );

    locked := lock_tasks(array(
        (select task_key from run_queue where verdict <> 'start')
        union
        (
            select task_key from run_queue
            where verdict = 'start' and coalesce(node = $1, shared)
            order by run_id limit greatest(most, 0) * 4  -- some will be locked by other nodes
        )
    ));
    update runs
    set state = case verdict when 'cancel' then 'cancelled' else 'skipped' end,
        reason = case verdict when 'cancel' then 'task_not_runnable' else 'task_still_running' end,
        finished_at_ms = now_ms, lease_until_ms = null
    from run_queue as queued
    where runs.run_id = queued.run_id and runs.state = 'queued'
      and queued.task_key = any (locked) and verdict in ('cancel', 'skip');
    update runs set stop_requested = true
    where state = 'running' and finished_at_ms is null and not stop_requested and task_key in (
        select task_key from run_queue where task_key = any (locked) and verdict = 'replace'
    );

    update runs
    set state = 'running', node = $1, node_login = session_user, started_at_ms = now_ms,
        task_revision = chosen.revision, lease_until_ms = (table lease),
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        )
    from (
        select min(run_id) as run_id, project_id, revision from run_queue
        where task_key = any (locked) and verdict = 'start'
          and coalesce(node = $1 and node_login = session_user, shared)
        group by task_key, project_id, revision order by 1 limit greatest(most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id and runs.state = 'queued';
end $$;
comment on function start_runs is
    'Settles the queue, and gives the node its own runs and, if it shares the work, anyone''s.';

create function runs_of_node(node text)
returns table (
    run_id bigint, state text, stop_requested boolean, admitted_at_ms bigint, secret_ref text,
    project_id text, task_id text, spec_json text
)
language sql stable security definer set search_path = ql3, pg_temp as $$
    select run_id, state, stop_requested, admitted_at_ms, secret_ref, project_id, task_id, spec_json
    from runs as run
    join task_revisions as task
        on task.task_key = run.task_key and task.revision = run.task_revision
    join execution_revisions using (execution_key)
    where finished_at_ms is null and run.node = $1 and node_login = session_user;
$$;

create function renew_leases(node text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update runs set lease_until_ms = (table lease)
    where run_id in (
        select run_id from runs
        where finished_at_ms is null and node = $1 and node_login = session_user
        for update skip locked
    );
$$;

create function finish_run(run_id bigint, node text, state text, reason text, exit_code integer)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update runs
    set state = $3, reason = $4, exit_code = $5,
        finished_at_ms = (table clock), lease_until_ms = null
    where run_id = $1 and node = $2 and node_login = session_user and finished_at_ms is null;
$$;
comment on function finish_run is 'Does nothing unless the run is still this node''s.';

create function stop_run(event_id uuid, project_id text, run_id bigint) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'run.stop', project_id, run_id::text);
    update runs
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        reason = case state when 'queued' then 'stopped' end,
        finished_at_ms = case state when 'queued' then now_ms end,
        lease_until_ms = case when state <> 'queued' then lease_until_ms end
    from current_authority join tasks using (project_id), clock
    where run_id = $3 and runs.task_key = tasks.task_key;
    select * from audit_events where event_id = stop_run.event_id;
$$;
comment on function stop_run is
    'A queued run is cancelled. A running one is flagged, for its node to act on.';

create function expire_runs(project_id text, age_ms bigint) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    delete from runs
    where run_id in (
        select run_id from runs
        where finished_at_ms <= (table clock) - age_ms
          and ($1 is null or task_key in (select task_key from tasks where project_id = $1))
        for update skip locked
    );
$$;
comment on function expire_runs is
    'Deletes the runs that ended longer ago than this, in one Project or, with null, in all.';

create function prune_runs(event_id uuid, project_id text, age_ms bigint) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'run.prune', project_id, null);
    select expire_runs(project_id, age_ms) from current_authority;
    select * from audit_events where event_id = prune_runs.event_id;
$$;
