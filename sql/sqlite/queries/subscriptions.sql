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
insert into begin_new_subscription values (:event_id, :subject_id, :project_id, :operation);
select * from audit_events where event_id = :event_id;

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
    select value ->> 0, value ->> 1 from json_each(:files_json)
);

-- name: paths_that_were_pulled
select distinct path from pulled_file_history
where project_id = :project_id and path in (select value from json_each(:paths_json));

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
insert into put_subscription
values (:subscription_id, :after_revision, :legacy_created_at, :spec_json, :options_json);

-- name: request_pulls
insert into request_pulls
values (:event_id, :subject_id, :project_id, :operation, :ids_json);
select * from audit_events where event_id = :event_id;

-- name: begin_pull
insert into begin_pull values (:project_id, :subscription_id, :node, :after_attempt_id, :may_be_retried);
select * from attempt_history where node = :node and state = 'running';

-- name: finish_pull
insert into finish_pull values (:node, :state, :commit_id, :error);

-- name: reconcile_pull
-- The store decides. Here the ids and digests are added, since it cannot hash.
insert into plan_pull
values (:attempt_id, :commit_id, :folder, :content_digest, :scripts_json, :files_json);
insert into put_task
select
    task_id, 0, name, true, '{}', spec_json,
    revision_mutation_id(
        (select mutation_id from open_batch),
        (select coalesce(max(task_key), 0) from tasks) + row_number() over (order by script), 0
    ),
    task_digest(
        project_id, task_id, name, true, '{}', spec_json,
        (select recipe_json from current_environments where project_id = :project_id)
    )
from tasks_to_add order by script;
insert into link_task select task_id, script from tasks_to_add;
insert into put_task
select
    task_id, moved.revision, name, enabled, labels_json, spec_json,
    revision_mutation_id((select mutation_id from open_batch), task_key, 0),
    task_digest(project_id, task_id, name, enabled, labels_json, spec_json, recipe_json)
from tasks_to_move as moved cross join tasks using (project_id, task_id);
insert into task_revisions (
    task_key, revision, project_id, task_id, name, labels_json, enabled, execution_key, recipe_key,
    mutation_id, content_digest, audit_key
)
select
    task_key, revision, project_id, task_id, name, labels_json, enabled, execution_key, recipe_key,
    revision_mutation_id((select mutation_id from open_batch), task_key, 0),
    task_digest(project_id, task_id, name, enabled, labels_json, spec_json, recipe_json),
    (select audit_key from open_batch)
from tasks_to_change
where (task_key, change) in (
    select task_key, change
    from open_pull cross join pull_changes using (audit_key)
    cross join tasks using (project_id, task_id)
    where change in ('archive', 'restore')
);
insert into put_trigger
select
    task_id, 1, enabled, spec_json,
    revision_mutation_id((select mutation_id from open_batch), task_key, 1),
    trigger_digest(project_id, task_id, 1, task_revision, enabled, spec_json)
from triggers_to_schedule;
insert into trigger_revisions (
    task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
    misfire_policy, spec_json, mutation_id, content_digest
)
select
    task_key, trigger_no, revision, task_revision, enabled, kind, expression, timezone,
    misfire_policy, spec_json,
    revision_mutation_id((select mutation_id from open_batch), task_key, trigger_no),
    trigger_digest(project_id, task_id, trigger_no, task_revision, enabled, spec_json)
from triggers_to_repin;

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
