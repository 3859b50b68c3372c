-- Scheduling and running.

-- name: due_schedules
select task_key, trigger_no, fence, cursor_ms, due_at_ms, expression, timezone
from schedules where due_at_ms <= :now_ms order by due_at_ms limit :most;

-- name: unplanned_schedules
-- In key order first, so that a page judges no trigger beyond its end.
select task_key, trigger_no, fence, cursor_ms, due_at_ms, expression, timezone
from (
    select task_key, trigger_no from triggers
    where (task_key, trigger_no) > (:task_key, :trigger_no) and due_at_ms is null
    order by task_key, trigger_no offset 0
) as head, lateral (
    select fence, cursor_ms, due_at_ms, expression, timezone from schedules
    where task_key = head.task_key and trigger_no = head.trigger_no and kind = 'cron' and armed
    offset 0
) as schedule
order by task_key, trigger_no limit :most;

-- name: runs
-- The newest first.
select
    run_id as id, task_id as task, state, reason, cause, exit_code, scheduled_at_ms, admitted_at_ms,
    started_at_ms, finished_at_ms, node, stop_requested, task_revision,
    trigger_no, trigger_revision, secret_ref
from run_history
where project_id = :project_id and task_id = coalesce(:task_id, task_id)
order by run_id desc;

-- name: run
select * from run_history where run_id = :run_id and project_id = :project_id;

-- name: requested_run
select * from run_history where audit_key = :audit_key and task_key = :task_key;

-- name: limit_waits
-- A node that waits cannot stop its tasks. It gives up, looks after them, and tries again.
set lock_timeout = '2s';

-- name: join_schedulers
select join_schedulers() as since_ms;

-- name: pulse
select * from scheduler_pulse;

-- name: admit_runs
select admit_runs(:claims_json, :since_ms) as settled;

-- name: admit_boot_runs
select admit_boot_runs();

-- name: request_run
select * from request_run(:event_id, :project_id, :task_id, :node);

-- name: start_runs
select start_runs(:node, :most, :shared);

-- name: runs_of_node
select * from runs_of_node(:node);

-- name: renew_leases
select renew_leases(:node);

-- name: finish_run
select finish_run(:run_id, :node, :state, :reason, :exit_code);

-- name: stop_run
select * from stop_run(:event_id, :project_id, :run_id);

-- name: expire_runs
select expire_runs(null, :age_ms);

-- name: prune_runs
select * from prune_runs(:event_id, :project_id, :age_ms);
