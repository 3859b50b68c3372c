-- Scheduling, running and pruning.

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
-- A page, the newest first. Null is no filter.
select
    run_id as id, task_id as task, state, reason, cause, exit_code, scheduled_at_ms, admitted_at_ms,
    started_at_ms, finished_at_ms, node, stop_requested, task_revision,
    trigger_no, trigger_revision, secret_ref, task_name, task_handle, delayed_until_ms, passed_over,
    commit_id as "commit", attempt, after_run_id as after_run, missing_kind, missing_library
from list_runs(
    :project_id, null,
    (select array_agg(state) from jsonb_array_elements_text(:states_json) state),
    :since_ms, :before_id, :most, :has_started, :ended_from_ms, :ended_until_ms
);

-- name: runs_of_task
select
    run_id as id, task_id as task, state, reason, cause, exit_code, scheduled_at_ms, admitted_at_ms,
    started_at_ms, finished_at_ms, node, stop_requested, task_revision,
    trigger_no, trigger_revision, secret_ref, task_name, task_handle, delayed_until_ms, passed_over,
    commit_id as "commit", attempt, after_run_id as after_run, missing_kind, missing_library
from list_runs(
    :project_id, :task_key,
    (select array_agg(state) from jsonb_array_elements_text(:states_json) state),
    :since_ms, :before_id, :most, :has_started, :ended_from_ms, :ended_until_ms
);

-- name: run
select * from run_history where run_id = :run_id and project_id = :project_id;

-- name: requested_run
select * from run_history
where audit_key = :audit_key and task_key = :task_key and cause = 'manual';

-- name: limit_waits
-- A node gives up soon, says why, and tries again.
set lock_timeout = '2s';
-- One that is paused or cut off inside a transaction would keep its locks for hours.
set idle_in_transaction_session_timeout = '10s';

-- name: join_schedulers
select join_schedulers(:node, :troubles) as since_ms;

-- name: leave_schedulers
select leave_schedulers(:node);

-- name: living_schedulers
select node, joined_at_ms, troubles from own_schedulers order by joined_at_ms;

-- name: listen_for_work
listen ql3_work;

-- name: pulse
select * from scheduler_pulse, notification_pulse;

-- name: admit_runs
select settled, delay_runs(:claims_json) from admit_runs(:claims_json, :since_ms) as settled;

-- name: admit_boot_runs
select admit_boot_runs();

-- name: request_run
select * from request_run(:event_id, :project_id, :task_id, :node);

-- name: start_runs
select start_runs(:node, :most, :shared, :by_settings);

-- name: runs_of_node
select * from runs_of_node(:node);

-- name: renew_leases
select renew_leases(:node);

-- name: finish_run
select finish_run(:run_id, :node, :state, :reason, :exit_code);

-- name: finish_matched_run
select finish_matched_run(:run_id, :node, :state, :exit_code, :digest, :lines);

-- name: stop_run
select * from stop_run(:event_id, :project_id, :run_id);

-- name: run_counts
select
    coalesce(sum(count) filter (where state = 'queued'), 0)::bigint as queued,
    coalesce(sum(count) filter (where state = 'running'), 0)::bigint as running
from live_run_counts where project_id = :project_id;

-- name: start_tasks
select * from start_tasks(
    :event_id, :project_id, :target,
    array(select value::bigint from jsonb_array_elements(:task_keys_json::jsonb))
);

-- name: overdue_tasks
-- Null keys are any.
select task_key, task_id, handle, name, due_at_ms from overdue_task_overview
where project_id = :project_id
  and (:task_keys_json::jsonb is null or :task_keys_json::jsonb @> to_jsonb(task_key))
order by due_at_ms, task_key limit :most;

-- name: start_missed_tasks
select * from start_missed_tasks(
    :event_id, :project_id, :target,
    array(select value::bigint from jsonb_array_elements(:task_keys_json::jsonb))
);

-- name: dismiss_missed_tasks
select * from dismiss_missed_tasks(
    :event_id, :project_id, :target,
    array(select value::bigint from jsonb_array_elements(:task_keys_json::jsonb))
);

-- name: stop_tasks
select * from stop_tasks(
    :event_id, :project_id, :target,
    array(select value::bigint from jsonb_array_elements(:task_keys_json::jsonb))
);

-- name: live_runs_of_tasks
select run_id, task_key, state, node, audit_key from run_history
where finished_at_ms is null and task_key = any (
    array(select value::bigint from jsonb_array_elements(:task_keys_json::jsonb))
)
order by run_id;

-- name: stopping_tasks
-- Those of these tasks whose live runs have all been told to stop.
select task_key from run_history
where finished_at_ms is null and task_key = any (
    array(select value::bigint from jsonb_array_elements(:task_keys_json::jsonb))
)
group by task_key having bool_and(stop_requested);

-- name: clock_fault
select behind_ms from own_clock_fault;

-- name: correct_clock
select correct_clock(:event_id);

-- name: note_clock_step
select note_clock_step();

-- name: locked_projects
select project_id from locked_projects() as project_id;

-- name: due_schedules_outside
select task_key, trigger_no, fence, cursor_ms, due_at_ms, expression, timezone
from due_schedules(:project_ids, :most);

-- name: task_logs
select task_key, number, log_name, program from task_logs where project_id = :project_id;

-- name: run_logs
select * from logs_of_tasks(:project_id, array[:task_key::bigint], :most) order by run_id desc;

-- name: run_logs_by_last_digits
select * from logs_of_tasks(:project_id, array[:task_key::bigint], :most, :last_digits)
order by run_id desc;

-- name: newest_logs
-- Each run is [id, admitted, started].
select task_key, to_json(array_agg(array[run_id, admitted_at_ms, started_at_ms]))::text as runs_json
from logs_of_tasks(:project_id, translate(:task_keys_json, '[]', '{}')::bigint[], :most)
group by task_key;

-- name: runs_to_search
select run_id, project_id, task_id, task_name, task_handle, state, admitted_at_ms, started_at_ms
from runs_to_search(:project_id, :task_key, :since_ms, :until_ms, :last_id, :most);

-- name: count_runs
select * from count_runs(:project_id, :from_ms, :until_ms);

-- name: old_runs
select * from old_runs(:project_id, :ended_by_ms, :after_ms, :after_run_id, :most);

-- name: known_runs
select run_id from known_runs(:run_ids_json);

-- name: expire_listed_runs
select expire_listed_runs(:run_ids_json);

-- name: begin_pruning
select * from begin_pruning(:event_id, :project_id);

-- name: prune_listed_runs
select prune_listed_runs(:event_id, :run_ids_json) as deleted;

-- name: run_states
select state from run_states where kind = :kind;
