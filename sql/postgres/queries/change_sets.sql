-- Daily writes. Each goes between begin_change_set and seal_change_set.

-- name: begin_change_set
select * from begin_change_set(:event_id, :project_id, :operation, :target);

-- name: put_task
select put_task(
    :task_id, :after_revision, :name, :enabled, :labels_json, :spec_json, :triggers_json
);

-- name: change_task_states
-- The keys of the tasks that it made a difference to.
select task_key from change_task_states(
    :change, array(select value::bigint from jsonb_array_elements(:task_keys_json::jsonb))
) as task_key;

-- name: put_setting
select put_setting(:name, :value);

-- name: seal_change_set
select task_count + subscription_count + setting_count as revisions from seal_change_set(:event_id);
