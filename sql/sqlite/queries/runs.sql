-- Scheduling, running and pruning.

-- name: due_schedules
select task_key, trigger_no, fence, cursor_ms, due_at_ms, expression, timezone
from schedules where due_at_ms <= :now_ms order by due_at_ms limit :most;

-- name: unplanned_schedules
select task_key, trigger_no, fence, cursor_ms, due_at_ms, expression, timezone
from schedules
where (task_key, trigger_no) > (:task_key, :trigger_no)
  and due_at_ms is null and kind = 'cron' and armed
order by task_key, trigger_no limit :most;

-- name: runs
-- A page, the newest first. Null is no filter.
select
    run_id as id, task_id as task, state, reason, cause, exit_code, scheduled_at_ms, admitted_at_ms,
    started_at_ms, finished_at_ms, node, stop_requested, task_revision,
    trigger_no, trigger_revision, secret_ref, task_name, task_handle, delayed_until_ms, passed_over,
    commit_id as "commit", attempt, after_run_id as after_run, missing_kind, missing_library
from run_overview
where project_id = :project_id and run_id < :before_id
  and (:states_json is null or state in (select value from json_each(:states_json)))
  and (:since_ms is null or scheduled_at_ms >= :since_ms)
  and (:has_started is null or (started_at_ms is not null) = :has_started)
order by run_id desc limit :most;

-- name: unsuccessful_runs
-- Apart, since SQLite uses a partial index only where a query repeats its condition.
select
    run_id as id, task_id as task, state, reason, cause, exit_code, scheduled_at_ms, admitted_at_ms,
    started_at_ms, finished_at_ms, node, stop_requested, task_revision,
    trigger_no, trigger_revision, secret_ref, task_name, task_handle, delayed_until_ms, passed_over,
    commit_id as "commit", attempt, after_run_id as after_run, missing_kind, missing_library
from run_overview
where project_id = :project_id and run_id < :before_id
  and state not in ('queued', 'running', 'succeeded')
  and state in (select value from json_each(:states_json))
  and (:since_ms is null or scheduled_at_ms >= :since_ms)
  and (:has_started is null or (started_at_ms is not null) = :has_started)
order by run_id desc limit :most;

-- name: unfinished_runs
select
    run_id as id, task_id as task, state, reason, cause, exit_code, scheduled_at_ms, admitted_at_ms,
    started_at_ms, finished_at_ms, node, stop_requested, task_revision,
    trigger_no, trigger_revision, secret_ref, task_name, task_handle, delayed_until_ms, passed_over,
    commit_id as "commit", attempt, after_run_id as after_run, missing_kind, missing_library
from run_overview
where project_id = :project_id and run_id in (
      select run_id from runs indexed by live_runs
      where finished_at_ms is null and run_id < :before_id
        and state in (select value from json_each(:states_json))
  )
  and (:since_ms is null or scheduled_at_ms >= :since_ms)
  and (:has_started is null or (started_at_ms is not null) = :has_started)
order by run_id desc limit :most;

-- name: runs_by_end
-- Those that ended in a span of time, as count_runs takes it.
select
    run_id as id, task_id as task, state, reason, cause, exit_code, scheduled_at_ms, admitted_at_ms,
    started_at_ms, finished_at_ms, node, stop_requested, task_revision,
    trigger_no, trigger_revision, secret_ref, task_name, task_handle, delayed_until_ms, passed_over,
    commit_id as "commit", attempt, after_run_id as after_run, missing_kind, missing_library
from run_overview
where project_id = :project_id and run_id in (
      select run_id from runs indexed by runs_by_end
      where finished_at_ms >= :ended_from_ms and finished_at_ms < :ended_until_ms
        and run_id < :before_id
        and (:states_json is null or state in (select value from json_each(:states_json)))
  )
  and (:since_ms is null or scheduled_at_ms >= :since_ms)
  and (:has_started is null or (started_at_ms is not null) = :has_started)
order by run_id desc limit :most;

-- name: runs_of_task
-- Apart, so that it is planned on the task's index.
select
    run_id as id, task_id as task, state, reason, cause, exit_code, scheduled_at_ms, admitted_at_ms,
    started_at_ms, finished_at_ms, node, stop_requested, task_revision,
    trigger_no, trigger_revision, secret_ref, task_name, task_handle, delayed_until_ms, passed_over,
    commit_id as "commit", attempt, after_run_id as after_run, missing_kind, missing_library
from run_overview
where project_id = :project_id and task_key = :task_key and run_id < :before_id
  and (:ended_from_ms is null
      or finished_at_ms >= :ended_from_ms and finished_at_ms < :ended_until_ms)
  and (:states_json is null or state in (select value from json_each(:states_json)))
  and (:since_ms is null or scheduled_at_ms >= :since_ms)
  and (:has_started is null or (started_at_ms is not null) = :has_started)
order by run_id desc limit :most;

-- name: run
select * from run_history where run_id = :run_id and project_id = :project_id;

-- name: requested_run
select * from run_history where audit_key = :audit_key and task_key = :task_key;

-- name: limit_waits
-- A node gives up soon, says why, and tries again.
pragma busy_timeout = 2000;

-- name: join_schedulers
-- Here the schedulers are known by their files in the home, so that an idle one writes nothing.
select now_ms / 1000 * 1000 as since_ms from clock;

-- name: data_version
-- It changes when another connection commits.
pragma data_version;

-- name: pulse
-- All that an idle scheduler reads.
select
    now_ms, (select max(audit_key) from audit_events) as edits,
    (select schema_version from pragma_schema_version) as schema_changes,
    (select min(due_at_ms) from triggers where due_at_ms is not null) as due_at_ms,
    exists (
        select 1 from runs indexed by live_runs
        where finished_at_ms is null and (
            state = 'queued' and coalesce(delayed_until_ms, 0) <= now_ms or lease_until_ms < now_ms
        )
    ) as has_queue,
    (
        select min(coalesce(delayed_until_ms, admitted_at_ms)) from runs indexed by live_runs
        where finished_at_ms is null and state = 'queued'
    ) as waiting_since_ms,
    exists (select 1 from clock_fault) as clock_went_back,
    exists (
        select 1 from runs indexed by live_runs
        where finished_at_ms is null and lease_until_ms < now_ms + 5000
    ) as has_ending_lease,
    notification_pulse.*
from clock, notification_pulse;

-- name: admit_runs
-- Unlike on PostgreSQL, no claim is ever passed over because another node has locked it.
insert into admit_runs values (:claims_json, :since_ms);
insert into delay_runs values (:claims_json);
select json_array_length(:claims_json) as settled;

-- name: admit_boot_runs
insert into admit_boot_runs values (:node);

-- name: request_run
insert into request_run values (:event_id, :subject_id, :project_id, :task_id, :node);
select * from audit_events where event_id = :event_id;

-- name: start_runs
insert into start_runs values (:node, :most, :shared, :by_settings);

-- name: runs_of_node
select
    run_id, state, stop_requested, admitted_at_ms, secret_ref, project_id, task_id, spec_json,
    (select number from task_numbers where task_key = run.task_key) as number, sandbox,
    labels_json ->> '$."cronledger/sandbox"' as sandbox_label,
    (
        select pattern from task_patterns
        where task_key = run.task_key and revision = run.task_revision
    ) as fail_on,
    labels_json ->> '$."cronledger/dropped-words"' is not null as had_more_words,
    (
        select is_as_adopted from task_origins
        where task_key = run.task_key and revision = run.task_revision
    ) as is_as_adopted,
    started_at_ms
from runs as run indexed by live_runs
cross join task_revisions as task
    on task.task_key = run.task_key and task.revision = run.task_revision
cross join execution_revisions using (execution_key)
where finished_at_ms is null and node = :node;

-- name: renew_leases
insert into renew_leases values (:node);

-- name: finish_run
insert into finish_run values (:run_id, :node, :state, :reason, :exit_code);

-- name: finish_matched_run
insert into finish_matched_run values (:run_id, :node, :state, :exit_code, :digest, :lines);

-- name: stop_run
insert into stop_run values (:event_id, :subject_id, :project_id, :run_id);
select * from audit_events where event_id = :event_id;

-- name: run_counts
select
    coalesce(sum(count) filter (where state = 'queued'), 0) as queued,
    coalesce(sum(count) filter (where state = 'running'), 0) as running
from live_run_counts where project_id = :project_id;

-- name: start_tasks
insert into start_tasks values (:event_id, :subject_id, :project_id, :target, :task_keys_json);
select * from audit_events where event_id = :event_id;

-- name: overdue_tasks
-- Null keys are any.
select task_key, task_id, handle, name, due_at_ms from overdue_task_overview
where project_id = :project_id
  and (:task_keys_json is null or task_key in (select value from json_each(:task_keys_json)))
order by due_at_ms, task_key limit :most;

-- name: start_missed_tasks
insert into start_missed_tasks values (:event_id, :subject_id, :project_id, :target, :task_keys_json);
select * from audit_events where event_id = :event_id;

-- name: dismiss_missed_tasks
insert into dismiss_missed_tasks values (:event_id, :subject_id, :project_id, :target, :task_keys_json);
select * from audit_events where event_id = :event_id;

-- name: stop_tasks
insert into stop_tasks values (:event_id, :subject_id, :project_id, :target, :task_keys_json);
select * from audit_events where event_id = :event_id;

-- name: live_runs_of_tasks
select run_id, task_key, state, node, audit_key from runs indexed by live_runs
where finished_at_ms is null and task_key in (select value from json_each(:task_keys_json))
order by run_id;

-- name: stopping_tasks
-- Those of these tasks whose live runs have all been told to stop.
select task_key from runs indexed by live_runs
where finished_at_ms is null and task_key in (select value from json_each(:task_keys_json))
group by task_key having min(stop_requested);

-- name: clock_fault
select behind_ms from clock_fault;

-- name: correct_clock
insert into correct_clock values (:event_id);

-- name: note_clock_step
insert into note_clock_step values (:node);

-- name: empty_the_wal
-- It waits for no reader.
pragma busy_timeout = 0;
pragma wal_checkpoint(truncate);

-- name: task_logs
select task_key, number, log_name, program from task_logs where project_id = :project_id;

-- name: run_logs
select * from run_logs where project_id = :project_id and task_key = :task_key
order by run_id desc limit :most;

-- name: run_logs_by_last_digits
-- A log's name has the last three digits of its run's id, so each thousand ids take one lookup.
with recursive candidate (run_id) as (
    select (select min(run_id) from runs where task_key = :task_key) / 1000 * 1000 + :last_digits
    union all
    select run_id + 1000 from candidate
    where run_id + 1000 <= (select max(run_id) from runs where task_key = :task_key)
)
select * from run_logs
where project_id = :project_id and task_key = :task_key and run_id in candidate
order by run_id desc limit :most;

-- name: newest_logs
-- Each run is [id, admitted, started].
select task_key, (
    select json_group_array(json_array(run_id, admitted_at_ms, started_at_ms)) from (
        select run_id, admitted_at_ms, started_at_ms from runs
        where task_key = tasks.task_key and started_at_ms is not null
        order by run_id desc limit :most
    )
) as runs_json
from json_each(:task_keys_json) cross join tasks on task_key = value
where project_id = :project_id;

-- name: runs_to_search
-- A page of those that were running at some time between the two instants, the newest first.
select run_id, project_id, task_id, task_name, task_handle, state, admitted_at_ms, started_at_ms
from run_overview
where project_id = :project_id and run_id <= :last_id
  and started_at_ms < coalesce(:until_ms, started_at_ms + 1)
  and (:since_ms is null or finished_at_ms is null or finished_at_ms >= :since_ms)
order by run_id desc limit :most;

-- name: runs_of_task_to_search
select run_id, project_id, task_id, task_name, task_handle, state, admitted_at_ms, started_at_ms
from run_overview
where project_id = :project_id and task_key = :task_key and run_id <= :last_id
  and started_at_ms < coalesce(:until_ms, started_at_ms + 1)
  and (:since_ms is null or finished_at_ms is null or finished_at_ms >= :since_ms)
order by run_id desc limit :most;

-- name: count_runs
select
    count(*) filter (where state = 'succeeded') as succeeded,
    count(*) filter (where state in failed_states) as failed
from runs indexed by runs_by_end
where finished_at_ms >= :from_ms and finished_at_ms < :until_ms
  and task_key in (select task_key from tasks where project_id = :project_id);

-- name: old_runs
-- A page of a Project's, to prune; or with null, for a scheduler, of every Project's.
-- With no time, each Project's setting gives it.
with expiries as materialized (
    select project_id, coalesce(:ended_by_ms, ended_by_ms) as ended_by_ms from run_expiries
)
select
    run_id, finished_at_ms,
    case
        when finished_at_ms > (select ended_by_ms from expiries where project_id = run.project_id)
            then false
        when :project_id is null and is_among_newest then false
        else is_settled
    end as may_go
from ended_runs as run
where finished_at_ms between :after_ms and (select max(ended_by_ms) from expiries)
  and (finished_at_ms > :after_ms or run_id > :after_run_id)
  and (:project_id is null or project_id = :project_id)
order by finished_at_ms, run_id limit :most;

-- name: known_runs
select run_id from runs where run_id in (select value from json_each(:run_ids_json));

-- name: expire_listed_runs
insert into expire_listed_runs values (:run_ids_json);

-- name: begin_pruning
insert into begin_pruning values (:event_id, :subject_id, :project_id);
select * from audit_events where event_id = :event_id;

-- name: prune_listed_runs
insert into prune_listed_runs values (:event_id, :subject_id, :run_ids_json);
select json_array_length(:run_ids_json) - count(*) as deleted
from runs where run_id in (select value from json_each(:run_ids_json));

-- name: run_states
select state from run_states where kind = :kind;
