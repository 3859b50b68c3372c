-- What a checkpoint covers: each row of history, with the audit key of the event that wrote it.
-- A row that no event wrote has the key 0. Both engines must give the same text for a row, so that
-- a chain outlives `db copy`, and a test compares the two files.
--
-- To cover a new table or column, add a branch, and an index that finds its rows by audit key.
-- Give that key the type that the others have, or the planner reads every branch whole.
-- Never change a released branch. A later one has a `since` above every released one, and
-- COVERAGE in ledger/digests.py rises with it, so that older checkpoints pass it over.

create function hex(bytes bytea) returns text
immutable parallel safe
return coalesce(upper(encode(bytes, 'hex')), '');
comment on function hex is 'This function writes bytes as SQLite''s function of that name does.';

-- Of PostgreSQL's functions for JSON, only this one prints an array with no spaces. It strips
-- nothing from one.
create function compact_json(fields json) returns text
immutable parallel safe
return json_strip_nulls(fields)::text;
comment on function compact_json is 'This function writes an array as SQLite''s json_array does.';

create view covered_rows (audit_key, source, since, who, whom, fields) as
select * from covered_rows_of_users
union all
select audit_key, source, since, null, null, fields from other_covered_rows;
comment on view covered_rows is
    'This view lists each row that checkpoints cover, by the event that wrote it.';

create view covered_rows_of_users (audit_key, source, since, who, whom, fields) as
select
    audit_key, 'audit_events', 1, subject_id,
    case when is_about_a_user then target end,
    json_build_array(
        event_id, operation, project_id, case when not is_about_a_user then target end,
        outcome, reason, project_version, binding_version, occurred_at_ms
    )
from (
    select *, substr(operation, 1, 5) = 'user.' or operation in ('role.grant', 'role.revoke')
        as is_about_a_user
    from audit_events
) as event
union all
select coalesce(audit_key, 0), 'subjects', 1, subject_id, null, json_build_array(kind)
from subjects
union all
select audit_key, 'role_bindings', 1, subject_id, null, json_build_array(project_id, version, state, role)
from role_bindings
union all
select audit_key, 'password_revisions', 1, subject_id, null, json_build_array(
    revision, stretching, hex(secret_digest), hex(second_factor), length(second_factor),
    from_session::int
)
from password_revisions;
comment on view covered_rows_of_users is
    'This view lists the covered rows that name users. The names stand apart from the other '
    'fields, since `db copy` changes them.';

create view other_covered_rows (audit_key, source, since, fields) as
-- Tasks. What has no audit key of its own goes with the task's revision.
select audit_key, 'task_revisions', 1, json_build_array(
    task_key, revision, project_id, task_id, name, labels_json, enabled::int, execution_key,
    recipe_key, hex(mutation_id), hex(content_digest)
)
from task_revisions
union all
select task.audit_key, 'trigger_revisions', 1, json_build_array(
    task.task_key, trigger_no, pinning.revision, task_revision, pinning.enabled::int, kind,
    expression, timezone, misfire_policy, spec_json, hex(pinning.mutation_id),
    hex(pinning.content_digest)
)
from task_revisions as task
join trigger_revisions as pinning
    on pinning.task_key = task.task_key and pinning.task_revision = task.revision
union all
select audit_key, 'execution_revisions', 1, json_build_array(
    execution_key, kind, command, args_json, mode, account_variable, account_list, timeout_ms,
    before_hook, after_hook, work_dir, log_name, overlap, spec_json
)
from task_revisions join execution_revisions using (execution_key)
union all
select audit_key, 'task_numbers', 1, json_build_array(task_key, task_numbers.project_id, number)
from task_revisions join task_numbers using (task_key) where revision = 1
union all
select audit_key, 'followed_rows', 1, json_build_array(
    task_key, revision, hex(source_digest), field_digests_json, is_gone::int
)
from task_revisions join followed_rows using (task_key, revision)
union all
select audit_key, 'change_sets', 1, json_build_array(
    task_count, trigger_count, subscription_count, setting_count
)
from change_sets
union all
select audit_key, 'task_edits', 1, json_build_array(task_key, revision)
from task_edits
union all
select audit_key, 'run_acts', 1, json_build_array(
    run_id, task_key, task_revision, request_key, origin_key, call_key
)
from run_acts
union all
select audit_key, 'event_tasks', 1, json_build_array(task_key)
from event_tasks

-- Adoption.
union all
select audit_key, 'legacy_adoptions', 1, json_build_array(
    mutation_id, decision_id, project_id, profile, hex(plan_digest), hex(inventory_digest),
    hex(decision_set_digest), hex(receipt_digest), hex(authorization_file_digest),
    hex(publication_digest), row_count, task_count, trigger_count, skipped_count,
    subscription_count, last_legacy_id, awaits_envs::int, created_at_ms
)
from legacy_adoptions
union all
select audit_key, 'legacy_adoption_tasks', 1, json_build_array(
    task_key, row_ordinal, legacy_id, legacy_created_at, hex(source_digest), disposition,
    subscription_id
)
from legacy_adoption_tasks
union all
-- A CHECK ties plan_json to these columns, and the engines print it differently.
select audit_key, 'env_plans', 1, json_build_array(
    plan_id, mutation_id, project_id, plan_digest, reconciliation_bundle_digest, decision_digest,
    candidate_set_digest, source_row_count, active_row_count, disabled_row_count,
    effective_binding_count, secret_ref, task_revision_set_digest, trigger_revision_set_digest,
    task_count, trigger_count, total_effective_bytes, planned_at_ms
)
from (table cluster_legacy_env_migration_plans union all table local_legacy_env_migration_plans) as plan
join audit_events using (project_id)
where target = plan_id and operation = 'env.plan' and outcome = 'allowed'
union all
select plan_key, 'env_plan_items', 1, json_build_array(task_key, trigger_no, revision)
from env_plan_items
union all
select plan_key, 'env_plan_freezes', 1, json_build_array(plan_id, base_position)
from env_plan_freezes
union all
select audit_key, 'env_steps', 1, json_build_array(
    plan_key, operation, task_count, trigger_count, created_at_ms
)
from env_steps
union all
select audit_key, 'env_receipts', 1, json_build_array(task_key, trigger_no, revision)
from env_receipts

-- Envs and other secrets, by reference.
union all
select audit_key, 'environments', 1, json_build_array(project_id, position, secret_ref, recipe_key)
from environments
union all
select audit_key, 'environment_bases', 1, json_build_array(project_id, position, base_position, depth)
from environments join environment_bases using (project_id, position)
union all
-- Each recipe comes with a version of the Envs, and the first with the store.
select audit_key, 'context_recipes', 1, json_build_array(recipe_key, recipe.secret_ref, recipe_json)
from environments join context_recipes as recipe using (recipe_key)
union all
select cast(0 as bigint), 'context_recipes', 1, json_build_array(recipe_key, secret_ref, recipe_json)
from context_recipes where recipe_key = 1
union all
select audit_key, 'secret_revisions', 1, json_build_array(project_id, kind, name, revision, secret_ref)
from secret_revisions
union all
select audit_key, 'destroyed_secrets', 1, json_build_array(secret_ref, project_id)
from destroyed_secrets
union all
select audit_key, 'whole_copies', 1, json_build_array(secret_ref, copy_ref, project_id)
from whole_copies

-- Subscriptions and scripts.
union all
select audit_key, 'subscription_revisions', 1, json_build_array(
    project_id, subscription_id, revision, legacy_created_at, name, alias, kind, url, branch,
    whitelist, blacklist, dependences, extensions, schedule, enabled::int, spec_json,
    removed::int, adds_tasks::int, archives_tasks::int, is_pulled::int, needs_review::int,
    is_held::int, pinned_commit, gives_default_schedule::int
)
from subscription_revisions
union all
select audit_key, 'subscription_tasks', 1, json_build_array(task_key, subscription_id, script)
from subscription_tasks
union all
select audit_key, 'pulls', 1, json_build_array(
    project_id, subscription_id, pull_no, commit_id, folder, hex(content_digest), script_count
)
from pulls
union all
select audit_key, 'pull_changes', 1, json_build_array(task_id, change, script, schedule_from)
from pull_changes
union all
select audit_key, 'pull_moves', 1, json_build_array(old_path, new_path, is_folder::int, is_shared::int)
from pull_moves
union all
select audit_key, 'pulled_files', 1, json_build_array(project_id, subscription_id, path, digest)
from pulled_files
union all
select audit_key, 'script_versions', 1, json_build_array(
    project_id, path, version, origin, digest, size, written_at_ms
)
from script_versions
union all
-- A version that retention has dropped still reads as it did. Its dropping is a row of its own.
select audit_key, 'script_versions', 1, json_build_array(
    project_id, path, version, origin, digest, size, written_at_ms
)
from dropped_script_versions
union all
select dropping_key, 'dropped_script_versions', 1, json_build_array(project_id, path, version)
from dropped_script_versions
union all
select audit_key, 'script_edit_revisions', 1, json_build_array(
    project_id, path, revision, subscription_id, state, digest, upstream
)
from script_edit_revisions

-- Settings, libraries and rights.
union all
select audit_key, 'setting_revisions', 1, json_build_array(project_id, name, revision, value, secret_name)
from setting_revisions
union all
select audit_key, 'library_revisions', 1, json_build_array(project_id, kind, name, revision, is_listed::int)
from library_revisions
union all
select audit_key, 'backup_schedules', 1, json_build_array(
    revision, schedule, timezone, folder, keep, passphrase_id
)
from backup_schedules
union all
select audit_key, 'app_revisions', 1, json_build_array(
    project_id, name, revision, client_id, hex(secret_digest), scopes, token_days
)
from app_revisions
union all
select audit_key, 'grant_revisions', 1, json_build_array(
    project_id, holder, kind, item, revision, is_granted::int, sealed_name
)
from grant_revisions;
comment on view other_covered_rows is 'This view lists the covered rows that name no user.';
