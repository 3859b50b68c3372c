-- Subscriptions and their pulls.

-- name: subscription_overview
select * from subscription_overview where project_id = :project_id order by subscription_id;

-- name: subscription_summaries
-- The columns have the names and the order of the commands' JSON. A null id is any.
select
    subscription_id as id, spec_json, coalesce(tasks, 0) as tasks,
    coalesce(live_tasks, 0) as live_tasks, is_pulled as pulling, adds_tasks, archives_tasks,
    gives_default_schedule, needs_review as review, is_held as held, commit_id as "commit",
    script_count as scripts, pulled_at_ms, waiting_commit, activity, last_state, last_error
from subscription_overview left join (
    select subscription_id, count(*) as tasks, count(*) filter (where not archived) as live_tasks
    from subscription_members where project_id = :project_id group by subscription_id
) as counted using (subscription_id)
where project_id = :project_id
  and subscription_id = coalesce(cast(:subscription_id as bigint), subscription_id)
order by subscription_id;

-- name: subscription_task_keys
select task_key from subscription_members
where project_id = :project_id and subscription_id = :subscription_id;

-- name: removed_subscriptions
select * from removed_subscriptions where project_id = :project_id order by subscription_id desc;

-- name: begin_new_subscription
select * from begin_new_subscription(:event_id, :project_id, :operation);

-- name: pull_schedules
select * from pull_schedules;

-- name: pull_schedule
select * from pull_schedules where project_id = :project_id and subscription_id = :subscription_id;

-- name: started_attempts
select * from attempt_history
where project_id = :project_id and subscription_id = :subscription_id and started_at_ms is not null
order by attempt_id desc;

-- name: attempt_to_stop
select attempt_id from attempt_history where attempt_id = :attempt_id and stop_requested;

-- name: pull_history
select
    pull_no as pull, commit_id as "commit", pulled_by, pulled_at_ms, script_count as scripts, added,
    retired, restored
from pull_history where project_id = :project_id and subscription_id = :subscription_id
order by pull_no desc limit :most;

-- name: pulled_commits
select commit_id from pull_history where project_id = :project_id and subscription_id = :subscription_id
group by commit_id order by max(pull_no) desc;

-- name: earlier_commit
-- What ran before this commit was first pulled, so that each rollback goes further back.
select commit_id from pull_history
where project_id = :project_id and subscription_id = :subscription_id and pull_no < (
    select min(pull_no) from pull_history
    where project_id = :project_id and subscription_id = :subscription_id and commit_id = :commit_id
)
order by pull_no desc limit 1;

-- name: pull_changes
select change, script, task_id from pull_change_history
where project_id = :project_id and subscription_id = :subscription_id and pull_no = :pull_no
order by change, script;

-- name: pull_moves
select old_path as old, new_path as new from pull_move_history
where project_id = :project_id and subscription_id = :subscription_id and pull_no = :pull_no
order by old_path;

-- name: pending_moves
-- In the order in which a path passes through them.
select * from pull_move_history
where project_id = :project_id and subscription_id = :subscription_id and is_pending
order by pull_no, is_folder desc, old_path;

-- name: subscription_sandbox
select sandbox, place from subscription_sandboxes
where project_id = :project_id and subscription_id = :subscription_id;

-- name: checkouts
select * from checkouts where project_id = :project_id order by place;

-- name: places_in_use
select place from subscription_sandboxes where project_id = :project_id
union
select place from checkouts where project_id = :project_id and not is_removed;

-- name: running_attempts
select * from attempt_history where state = 'running';

-- name: ql_filters
select * from ql_filters where project_id = :project_id and subscription_id = :subscription_id
order by revision desc;

-- name: ql_lines
select * from ql_lines where project_id = :project_id;

-- name: unscheduled_scripts
select script from script_history
where project_id = :project_id and subscription_id = :subscription_id and last_pull_no = :pull_no
  and schedule is null
order by script;

-- name: pull_schedule_history
select * from pull_schedule_history
where project_id = :project_id and subscription_id = :subscription_id
order by script;

-- name: stand_in_schedules
select live_script as script, schedule_from, expression from stand_in_schedules
where project_id = :project_id and subscription_id = :subscription_id and live_script is not null
order by live_script;

-- name: files_that_were_pulled
-- Of these [path, digest] pairs. By any subscription, since two may share a folder.
select distinct path from pulled_file_history
where project_id = :project_id and (path, digest) in (
    select value ->> 0, value ->> 1 from jsonb_array_elements(:files_json::jsonb)
);

-- name: paths_that_were_pulled
select distinct path from pulled_file_history
where project_id = :project_id and path in (select value from jsonb_array_elements_text(:paths_json::jsonb));

-- name: files_pulled_by_it_alone
select distinct path from pulled_file_history
where project_id = :project_id and subscription_id = :subscription_id and path not in (
    select path
    from pulled_file_history join subscription_overview using (project_id, subscription_id)
    where project_id = :project_id and subscription_id <> :subscription_id
);

-- name: scripts_to_remove
select distinct script from scripts_to_remove
where project_id = :project_id and subscription_id = :subscription_id;

-- name: runs_whose_logs_stay
select run_id from runs_whose_logs_stay where project_id = :project_id;

-- name: put_subscription
select put_subscription(
    :subscription_id, :after_revision, :legacy_created_at, :spec_json, :options_json
);

-- name: request_pulls
select * from request_pulls(
    :event_id, :project_id, :operation,
    array(select value::bigint from jsonb_array_elements(:ids_json::jsonb))
);

-- name: begin_pull
select begin_pull(:project_id, :subscription_id, :node, :after_attempt_id, :may_be_retried);
select * from attempt_history where node = :node and state = 'running';

-- name: finish_pull
select finish_pull(:node, :state, :commit_id, :error);

-- name: reconcile_pull
select reconcile_pull(
    :attempt_id, :commit_id, :folder, :content_digest, :scripts_json, :files_json
);

-- name: subscriptions_named
-- An id wins over a name or an alias.
select * from (
    select *, rank() over (order by cast(subscription_id as text) <> :name) as choice
    from subscription_overview
    where project_id = :project_id and :name in (cast(subscription_id as text), name, alias)
) as found
where choice = 1 order by subscription_id;

-- name: pull_rules
select * from pull_rules where project_id = :project_id and subscription_id = :subscription_id;

-- name: subscription_names
-- Oldest first, and also of those that have been removed.
select subscription_id, coalesce(name, alias) as name from subscription_history
where project_id = :project_id and coalesce(name, alias) is not null order by revision;
