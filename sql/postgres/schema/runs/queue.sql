-- The schedulers, and how they start, renew, stop and finish runs. Each routine works on a set.
-- Any number of nodes may call them at once. With no leader, each skips what another has locked.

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
comment on table schedulers is 'Each row is a `serve` process that has joined, and has not left.';
comment on column schedulers.troubles is 'What the node has found wrong, as a list of codes.';
comment on column schedulers.serving_since_ms is
    'Some scheduler has been serving without a break since this time. What fell due earlier fell '
    'in downtime.';

create view run_queue as
select
    run.run_id, run.task_key, run.node, run.node_login, task.project_id, task.revision,
    case
        when task.task_key is null then 'cancel'
        when run.task_key not in (select task_key from runs_alive) then 'start'
        else (
            select case
                when overlap = 'allow' then 'start'
                when run.task_key in (select task_key from runs_alive where is_in_doubt) then 'wait'
                else overlap
            end
            from execution_revisions where execution_key = task.execution_key
        )
    end as verdict
from runs as run
left join lateral (
    select * from startable_runs where run_id = run.run_id offset 0
) as task on true
where run.state = 'queued' and run.finished_at_ms is null
  and coalesce(run.delayed_until_ms, 0) <= (table clock) and (
    run.run_id in (
        select run_id from runs where state = 'queued' and finished_at_ms is null
          and coalesce(delayed_until_ms, 0) <= (table clock)
        order by run_id + 0 limit 256  -- not by the primary key, past every finished run
    ) or run.node is not null or run.task_key in (
        select task_key from runs where state = 'running' and finished_at_ms is null
    ) or run.run_id in (table oldest_runs_of_projects)
);
comment on view run_queue is
    'This view says what is to be done with each queued run that cannot wait: the oldest, a '
    'node''s own, and those of a task that is running. The rest of a long queue is not judged at '
    'every start.';

create view concurrency_limits as
select project_id, value::integer as most
from current_settings where name = 'concurrency' and is_set;
comment on view concurrency_limits is
    'This view lists the Projects that have the setting `concurrency`.';

create view oldest_runs_of_projects as
select run_id from (
    select run_id, row_number() over (partition by project_id order by run_id) as place
    from (
        select run_id, (select project_id from tasks where task_key = runs.task_key) from runs
        where (select count(*) from projects) > 1 and exists (table concurrency_limits)
          and state = 'queued' and finished_at_ms is null
          and coalesce(delayed_until_ms, 0) <= (table clock)
    ) as queued
) as placed
where place <= 64;
comment on view oldest_runs_of_projects is
    'This view lists the oldest queued runs of each Project, if one has a limit. The long queue '
    'of a Project that is at its limit must not hide the runs of the others.';

create view lease (lease_until_ms) as
select now_ms + 30000 from clock;
comment on view lease is
    'This view has one row: when a lease taken now would end. A node that does not renew its '
    'lease in time is taken for dead.';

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
    'This routine says that the node is there, and returns since when some scheduler has been.';

create view scheduler_pulse as
select
    now_ms,
    (select sum(newest_audit_key) from projects) + corrections as edits,
    -- No counter shows a change to the schema, so readiness is also checked every five minutes.
    (select max(position) from schema_migrations) + now_ms / 300000 as schema_changes,
    -- By the statistics of a fresh adoption the index is empty, so min() would read all of it.
    (
        select due_at_ms from triggers where due_at_ms is not null order by due_at_ms limit 1
    ) as due_at_ms,
    exists (
        select from runs
        where finished_at_ms is null and (
            state = 'queued' and coalesce(delayed_until_ms, 0) <= now_ms or lease_until_ms < now_ms
        )
    ) as has_queue,
    (
        select min(coalesce(delayed_until_ms, admitted_at_ms)) from runs
        where finished_at_ms is null and state = 'queued'
    ) as waiting_since_ms,
    exists (table clock_fault) as clock_went_back,
    exists (
        select from runs
        -- The test for null saves working out the time again for each run of a long queue.
        where finished_at_ms is null and lease_until_ms is not null
          and lease_until_ms < now_ms + 5000
    ) as has_ending_lease
from clock, clock_mark;
comment on view scheduler_pulse is 'This view has one row, with all that an idle scheduler reads.';

create function start_runs(
    node text, most integer, shared boolean, by_settings boolean default false
) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
-- Planning takes far longer than the work. A plan that is kept may have been made while `runs` was
-- empty, so it must use the indexes all the same.
set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
    barred bigint[];  -- the tasks that have a run which cannot simply start
    ready  bigint[];
    locked bigint[];
    rooms  jsonb;     -- how many more runs this node may start, of each Project with a limit
begin
    perform refuse('run_is_authorized')
    where shared and not pg_has_role(session_user, 'ql3_runtime', 'member')
      and not pg_has_role(session_user, 'ql3_owner', 'member');
    -- Settling the queue locks and ends others' runs, which is not for a login that has none.
    if not pg_has_role(session_user, 'ql3_runtime', 'member')
        and not pg_has_role(session_user, 'ql3_owner', 'member')
        and not exists (select from runs where finished_at_ms is null and node_login = session_user)
    then
        return;
    end if;

    perform end_requests_of_lost_logins();
    -- After an outage every lease has ended, and the schedulers get 15 seconds to come back.
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null,
        may_live_until_ms = case when state = 'running' then lease_until_ms + 30000 end
    where run_id in (
        select run_id from runs
        where finished_at_ms is null and lease_until_ms < now_ms
          and (node <> $1 or node_login <> session_user) and (
            node not in (select node from schedulers)
            or exists (select from living_schedulers where serving_since_ms <= now_ms - 15000)
        )
        for update skip locked
    );

    if by_settings then
        select jsonb_object_agg(project_id, limits.most - (
            select count(*) from runs
            where finished_at_ms is null and state = 'running' and node = $1
              and (select project_id from tasks where task_key = runs.task_key) = limits.project_id
        ))
        into rooms from concurrency_limits as limits;
    end if;

    select
        array_agg(task_key) filter (where verdict <> 'start'),
        array_agg(task_key order by run_id) filter (where is_ready and place <= coalesce(room * 4, place))
    into barred, ready
    from (
        select *, row_number() over (partition by project_id, is_ready order by run_id) as place
        from (
            select
                run_id, task_key, project_id, verdict, (rooms ->> project_id)::integer as room,
                verdict = 'start' and coalesce(node = $1, shared) as is_ready
            from run_queue
        ) as queued
    ) as placed;
    -- More than are wanted, since some will be locked by other nodes.
    locked := lock_tasks(array(select distinct unnest(barred || ready[:greatest(most, 0) * 4])));

    -- Each look at the queue judges all of it again, and these two are seldom needed.
    if barred is not null then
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
    end if;

    update runs
    set state = 'running', node = $1, node_login = session_user, started_at_ms = now_ms,
        task_revision = chosen.revision, lease_until_ms = (table lease),
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        ),
        sandbox = sandbox_of(runs.task_key, chosen.revision)
    from (
        select run_id, project_id, revision
        from (
            select
                min(run_id) as run_id, project_id, revision,
                row_number() over (partition by project_id order by min(run_id)) as place
            from run_queue
            where task_key = any (locked) and verdict = 'start'
              and coalesce(node = $1 and node_login = session_user, shared)
            group by task_key, project_id, revision
        ) as placed
        where place <= coalesce((rooms ->> project_id)::integer, place)
        order by 1 limit greatest(most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id and runs.state = 'queued';
end $$;
comment on function start_runs is
    'This routine settles the queue, and gives the node its own runs and, if it shares the work, '
    'anyone''s. With by_settings, the node runs no more of a Project''s at once than its setting '
    '`concurrency`.';

create function runs_of_node(node text)
returns table (
    run_id bigint, state text, stop_requested boolean, admitted_at_ms bigint, secret_ref text,
    project_id text, task_id text, spec_json text, number bigint, sandbox text,
    sandbox_label text, fail_on text, had_more_words boolean, is_as_adopted boolean,
    started_at_ms bigint
)
language plpgsql stable security definer set search_path = ql3, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
#variable_conflict use_column
begin
    return query select
        run_id, state, stop_requested, admitted_at_ms, secret_ref, project_id, task_id, spec_json,
        (select number from task_numbers where task_key = run.task_key), sandbox,
        labels_json::jsonb ->> 'cronledger/sandbox',
        (
            select pattern from task_patterns
            where task_key = run.task_key and revision = run.task_revision
        ),
        labels_json::jsonb ->> 'cronledger/dropped-words' is not null,
        (
            select is_as_adopted from task_origins
            where task_key = run.task_key and revision = run.task_revision
        ),
        started_at_ms
    from runs as run
    join task_revisions as task
        on task.task_key = run.task_key and task.revision = run.task_revision
    join execution_revisions using (execution_key)
    where finished_at_ms is null and run.node = $1 and node_login = session_user;
end $$;
comment on function runs_of_node is
    'This function lists the unfinished runs that this login''s node holds, with what it needs to '
    'start them.';

create function renew_leases(node text) returns void
language plpgsql security definer set search_path = ql3, pg_temp
set plan_cache_mode = force_generic_plan set enable_seqscan = off as $$
#variable_conflict use_column
begin
    perform end_requests_of_lost_logins();
    update runs set lease_until_ms = (table lease)
    where run_id in (
        select run_id from runs
        where finished_at_ms is null and node = $1 and node_login = session_user
          and not stop_requested
        for update skip locked
    );
end $$;
comment on function renew_leases is
    'This routine extends the lease of each unfinished run that this login''s node holds. It '
    'skips a run that is locked, and one that was told to stop, which has until its lease ends.';

create function finish_run(run_id bigint, node text, state text, reason text, exit_code integer)
returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
#variable_conflict use_column
begin
    update runs
    set state = $3, reason = $4, exit_code = $5,
        finished_at_ms = (table clock), lease_until_ms = null
    where run_id = $1 and node = $2 and node_login = session_user and finished_at_ms is null;
end $$;
comment on function finish_run is
    'This routine records how a run ended. It does nothing unless the run is still this node''s.';

create function stop_run(event_id uuid, project_id text, run_id bigint) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'run.stop', project_id, run_id::text);
    select require_own_tasks(array[task_key]), note_tasks(event_id, array[task_key])
    from runs where run_id = $3;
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
    'This routine cancels a queued run. A running one is flagged, for its node to act on.';

create view startable_runs as
select run.run_id, head.task_key, head.project_id, head.revision, task.execution_key
from runs as run
join tasks as head using (task_key)
join task_states as task on task.task_key = head.task_key and task.revision = head.revision
where exists (select from runnable_tasks where task_key = head.task_key offset 0) or (
    run.audit_key is not null and run.task_revision = head.revision
    and (select status from projects where project_id = head.project_id) = 'active'
    and (select obstacle from task_obstacles where task_key = head.task_key) is null
);
comment on view startable_runs is
    'This view lists the runs whose task may start: it is enabled, or was asked for while disabled '
    'and has not changed since.';

create function stop_tasks(event_id uuid, project_id text, target text, task_keys bigint[])
returns audit_events
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select record_decision(event_id, 'task.stop', project_id, target);
    select require_own_tasks(task_keys);
    select note_tasks(event_id, task_keys);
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
comment on function stop_tasks is
    'This routine cancels the queued runs of these tasks, and flags the running ones for their '
    'nodes to stop.';

create view living_schedulers as
select
    node, serving_since_ms, joined_at_ms, seen_at_ms, troubles,
    to_timestamp(serving_since_ms / 1000.0) as serving_since,
    to_timestamp(joined_at_ms / 1000.0) as joined_at,
    to_timestamp(seen_at_ms / 1000.0) as seen_at
from schedulers where seen_at_ms >= (table clock) - 15000;
comment on view living_schedulers is
    'This view lists the schedulers that were seen lately. Each calls join_schedulers every five '
    'seconds.';

create function leave_schedulers(node text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    delete from schedulers where node = $1 and node_login = session_user;
$$;
comment on function leave_schedulers is
    'This routine takes this login''s node off the list of schedulers.';

create function acts_as_a_node() returns boolean
stable
return pg_has_role(session_user, 'ql3_runtime', 'member')
   and current_setting('role') <> 'ql3_gateway'
   and coalesce(current_setting('ql3.token', true), '') = '';
comment on function acts_as_a_node is
    'This function says whether the login is a member of ql3_runtime that acts for itself, and '
    'not as the gateway or for a token.';

create view own_schedulers with (security_barrier) as
select * from living_schedulers
where exists (table own_projects) or exists (select from allowed_operations('metrics.read'));
comment on view own_schedulers is
    'This view shows the living schedulers to a user who has a Project, or to whoever may read '
    'metrics.';
