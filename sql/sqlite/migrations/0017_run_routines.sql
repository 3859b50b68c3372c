-- Admitting, starting and ending runs. Each routine is one statement, and works on a set.

create view lease (lease_until_ms) as
-- A node renews it every few seconds. When it ends, the node is taken for dead.
select now_ms + 30000 from clock;

create view admit_runs (claims_json, serving_since_ms) as
-- A claim is [task key, trigger number, the fence that was read, the next occurrence]. One whose
-- fence has moved is ignored. What fell due before serving_since_ms fell in downtime.
select null, null where false;

create trigger admit_runs_body instead of insert on admit_runs
begin
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        iif(missed or merged, now_ms, null)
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
                due_at_ms < new.serving_since_ms and misfire_policy = 'skip' as missed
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
end;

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
      and task_key not in (select task_key from runs where finished_at_ms is null)
    group by task_key;
end;

create view request_run (event_id, subject_id, project_id, task_id, node) as
-- Queues a run that only this node will start.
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

create view start_runs (node, most, shared) as
-- Settles the queue, and gives the node its own runs and, if it shares the work, anyone's.
select null, null, null where false;

create trigger start_runs_body instead of insert on start_runs
begin
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null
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
      and task_key in (select task_key from run_queue where verdict = 'replace');

    update runs
    set state = 'running', node = new.node, started_at_ms = now_ms, task_revision = chosen.revision,
        lease_until_ms = lease.lease_until_ms,
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        )
    from clock, lease, (
        select min(run_id) as run_id, project_id, revision from run_queue
        where verdict = 'start' and coalesce(node = new.node, new.shared)
        group by task_key order by 1 limit max(new.most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id;
end;

create view renew_leases (node) as
select null where false;

create trigger renew_leases_body instead of insert on renew_leases
begin
    update runs set lease_until_ms = (select lease_until_ms from lease)
    where finished_at_ms is null and node = new.node;
end;

create view finish_run (run_id, node, state, reason, exit_code) as
-- Does nothing unless the run is still this node's.
select null, null, null, null, null where false;

create trigger finish_run_body instead of insert on finish_run
begin
    update runs
    set state = new.state, reason = new.reason, exit_code = new.exit_code,
        finished_at_ms = (select now_ms from clock), lease_until_ms = null
    where run_id = new.run_id and node = new.node and finished_at_ms is null;
end;

create view stop_run (event_id, subject_id, project_id, run_id) as
-- A queued run is cancelled. A running one is flagged, for its node to act on.
select null, null, null, null where false;

create trigger stop_run_body instead of insert on stop_run
begin
    insert into record_decision
    values (new.event_id, 'run.stop', new.project_id, new.subject_id, new.run_id);
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'stopped', null),
        finished_at_ms = iif(state = 'queued', now_ms, null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    from current_authority join tasks using (project_id), clock
    where run_id = new.run_id and runs.task_key = tasks.task_key;
end;

create view expire_runs (project_id, age_ms) as
-- Deletes the runs that ended longer ago than this, in one Project or, with null, in all.
select null, null where false;

create trigger expire_runs_body instead of insert on expire_runs
begin
    delete from runs
    where finished_at_ms <= (select now_ms - new.age_ms from clock)
      and (
          new.project_id is null
          or task_key in (select task_key from tasks where project_id = new.project_id)
      );
end;

create view prune_runs (event_id, subject_id, project_id, age_ms) as
select null, null, null, null where false;

create trigger prune_runs_body instead of insert on prune_runs
begin
    insert into record_decision
    values (new.event_id, 'run.prune', new.project_id, new.subject_id, null);
    insert into expire_runs select project_id, new.age_ms from current_authority;
end;
