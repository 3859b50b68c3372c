-- The schedulers, and how they start, renew, stop and finish runs. Each routine works on a set.

create view run_queue as
-- This view says what is to be done with each queued run that cannot wait: the oldest, a node's
-- own, and those of a task that is running. The rest of a long queue is not judged at every start.
select
    run.run_id, run.task_key, run.node, task.project_id, task.revision,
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
from runs as run indexed by live_runs
left join tasks as head using (task_key)
left join task_revisions as task
    on task.task_key = head.task_key and task.revision = head.revision
   and exists (select 1 from startable_runs where run_id = run.run_id)
where run.state = 'queued' and run.finished_at_ms is null
  and coalesce(run.delayed_until_ms, 0) <= (select now_ms from clock) and (
    run.run_id in (
        select run_id from runs indexed by live_runs
        where state = 'queued' and finished_at_ms is null
          and coalesce(delayed_until_ms, 0) <= (select now_ms from clock)
        order by run_id limit 256
    ) or run.node is not null or run.task_key in (
        select task_key from runs where state = 'running' and finished_at_ms is null
    ) or run.run_id in (select run_id from oldest_runs_of_projects)
);

-- This view lists the Projects that have the setting `concurrency`.
create view concurrency_limits as
select project_id, cast(value as integer) as most
from current_settings where name = 'concurrency' and is_set;

create view oldest_runs_of_projects as
-- This view lists the oldest queued runs of each Project, if one has a limit. The long queue of a
-- Project that is at its limit must not hide the runs of the others.
select run_id from (
    select run_id, row_number() over (partition by project_id order by run_id) as place
    from (select 1 from concurrency_limits where (select count(*) from projects) > 1 limit 1)
    cross join runs indexed by live_runs cross join tasks using (task_key)
    where state = 'queued' and finished_at_ms is null
      and coalesce(delayed_until_ms, 0) <= (select now_ms from clock)
)
where place <= 64;

create view lease (lease_until_ms) as
-- This view gives the time at which a lease taken now would end. A node renews it every few
-- seconds. When it ends, the node is taken for dead.
select now_ms + 30000 from clock;

create view start_runs (node, most, shared, by_settings) as
-- This routine settles the queue, and gives the node its own runs and, if it shares the work,
-- anyone's. With by_settings, the node runs no more of a Project's at once than its setting
-- `concurrency`.
select null, null, null, null where false;

create trigger start_runs_body instead of insert on start_runs
begin
    -- A node that was only kept out of the store finds this at once, and has time to stop the run.
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null,
        may_live_until_ms
            = iif(state = 'running', max(lease_until_ms + 30000, now_ms + 15000), null)
    from clock
    where finished_at_ms is null and lease_until_ms < now_ms and node <> new.node;

    update runs
    set state = iif(verdict = 'cancel', 'cancelled', 'skipped'),
        reason = iif(verdict = 'cancel', 'task_not_runnable', 'task_still_running'),
        finished_at_ms = now_ms, lease_until_ms = null
    from run_queue, clock
    where runs.run_id = run_queue.run_id and verdict in ('cancel', 'skip');
    update runs set stop_requested = true
    where state = 'running' and finished_at_ms is null and not stop_requested
      and iif(  -- each look at the queue judges all of it again, and this one is seldom needed
          exists (
              select 1 from runs as waiting indexed by live_runs
              where task_key = runs.task_key and state = 'queued' and finished_at_ms is null
          ),
          task_key in (select task_key from run_queue where verdict = 'replace'), false
      );

    update runs
    set state = 'running', node = new.node, started_at_ms = now_ms, task_revision = chosen.revision,
        lease_until_ms = lease.lease_until_ms,
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        ),
        sandbox = (
            select sandbox from task_sandboxes
            where task_key = runs.task_key and revision = chosen.revision
        )
    from clock, lease, (
        select run_id, project_id, revision
        from (
            select
                min(run_id) as run_id, project_id, revision,
                row_number() over (partition by project_id order by min(run_id)) as place
            from run_queue
            where verdict = 'start' and coalesce(node = new.node, new.shared)
            group by task_key
        )
        left join (
            select project_id, most - (
                select count(*) from runs indexed by live_runs cross join tasks using (task_key)
                where finished_at_ms is null and state = 'running' and node = new.node
                  and project_id = limits.project_id
            ) as room
            from concurrency_limits as limits where new.by_settings
            limit -1  -- so that it is worked out once
        ) using (project_id)
        where place <= coalesce(room, place)
        order by 1 limit max(new.most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id;
end;

-- This routine extends the lease of each unfinished run that the node holds. One that was told
-- to stop has until its lease ends.
create view renew_leases (node) as
select null where false;

create trigger renew_leases_body instead of insert on renew_leases
begin
    update runs set lease_until_ms = (select lease_until_ms from lease)
    where finished_at_ms is null and node = new.node and not stop_requested;
end;

create view finish_run (run_id, node, state, reason, exit_code) as
-- This routine records how a run ended, if the run is still this node's.
select null, null, null, null, null where false;

create trigger finish_run_body instead of insert on finish_run
begin
    update runs
    set state = new.state, reason = new.reason, exit_code = new.exit_code,
        finished_at_ms = (select now_ms from clock), lease_until_ms = null
    where run_id = new.run_id and node = new.node and finished_at_ms is null;
end;

create view stop_run (event_id, subject_id, project_id, run_id) as
-- This routine cancels a queued run. A running one is flagged, for its node to act on.
select null, null, null, null where false;

create trigger stop_run_body instead of insert on stop_run
begin
    insert into record_decision
    values (new.event_id, 'run.stop', new.project_id, new.subject_id, new.run_id);
    insert into require_own_tasks select json_array(task_key) from runs where run_id = new.run_id;
    insert into note_tasks select json_array(task_key) from runs where run_id = new.run_id;
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'stopped', null),
        finished_at_ms = iif(state = 'queued', now_ms, null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    from current_authority join tasks using (project_id), clock
    where run_id = new.run_id and runs.task_key = tasks.task_key;
end;

create view startable_runs as
-- This view lists the runs whose task may start: it is enabled, or was asked for while disabled and
-- has not changed since.
select run.run_id, head.task_key, head.project_id, head.revision, task.execution_key
from runs as run
cross join tasks as head using (task_key)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
where exists (select 1 from runnable_tasks where task_key = head.task_key) or (
    run.audit_key is not null and run.task_revision = head.revision
    and (select status from projects where project_id = head.project_id) = 'active'
    and (select sealed from batches where audit_key = task.audit_key)
    and (select obstacle from task_obstacles where task_key = head.task_key) is null
);

create view stop_tasks (event_id, subject_id, project_id, target, task_keys_json) as
-- This routine does to each live run of these tasks what stop_run does to one.
select null, null, null, null, null where false;

create trigger stop_tasks_body instead of insert on stop_tasks
begin
    insert into record_decision
    values (new.event_id, 'task.stop', new.project_id, new.subject_id, new.target);
    insert into require_own_tasks values (new.task_keys_json);
    insert into note_tasks values (new.task_keys_json);
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'stopped', null),
        finished_at_ms = iif(state = 'queued', (select now_ms from clock), null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    where finished_at_ms is null and task_key in (select value from json_each(new.task_keys_json))
      and (select project_id from tasks where task_key = runs.task_key)
          = (select project_id from current_authority);
end;
