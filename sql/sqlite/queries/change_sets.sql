-- Daily writes. Each goes between begin_change_set and seal_change_set.

-- name: begin_change_set
insert into begin_change_set values (:event_id, :subject_id, :project_id, :operation, :target);
select * from audit_events where event_id = :event_id;

-- name: put_task
insert into put_task
select
    :task_id, :after_revision, :name, :enabled, :labels_json, :spec_json,
    revision_mutation_id(
        batch.mutation_id,
        coalesce(head.task_key, (select coalesce(max(task_key), 0) + 1 from tasks)), 0
    ),
    task_digest(
        batch.project_id, :task_id, :name, :enabled, :labels_json, :spec_json, recipe.recipe_json
    )
from open_batch as batch
join current_environments as newest using (project_id)
left join tasks as head on head.project_id = batch.project_id and head.task_id = :task_id
left join task_revisions as before using (task_key, revision)
join context_recipes as recipe
    on recipe.recipe_key = coalesce(before.recipe_key, newest.recipe_key);
insert into put_trigger
select
    task_id, key + 1, value ->> 0, value ->> 1,
    revision_mutation_id(mutation_id, task_key, key + 1),
    trigger_digest(project_id, task_id, key + 1, revision, value ->> 0, value ->> 1)
from open_batch join tasks using (project_id), json_each(:triggers_json)
where task_id = :task_id;

-- name: change_task_states
-- The keys of the tasks that it made a difference to.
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
where change = :change and task_key in (select value from json_each(:task_keys_json));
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
select task_key from task_revisions where audit_key = (select audit_key from open_batch);

-- name: put_setting
insert into put_setting values (:name, :value);

-- name: seal_change_set
insert into seal_change_set values (:event_id);
select task_count + subscription_count + setting_count as revisions
from change_sets where audit_key = (select audit_key from audit_events where event_id = :event_id);
