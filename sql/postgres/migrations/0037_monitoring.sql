-- What a monitor reads. None of it holds a command, a task's name or a secret.

set local search_path = ql3, pg_temp;

-- The plans that came with a SQLite store, under `db copy`. Their digests cover their schema's name.
create table local_legacy_env_migration_plans (
    like cluster_legacy_env_migration_plans,
    constraint local_plans_are_only_copied primary key (plan_id)
);
create trigger closed before insert or update or delete or truncate
on local_legacy_env_migration_plans execute function refuse_change('local_plans_are_only_copied');

alter table env_plan_freezes drop constraint freeze_is_of_new_plan;  -- its guard holds the rule

create or replace view env_plans as
select
    plan.*, frozen.plan_key, frozen.base_position,
    coalesce((
        select case operation
            when 'env.apply' then 'applied'
            when 'env.rollback' then 'rolled_back'
            else 'completed'
        end
        from env_steps where plan_key = frozen.plan_key order by audit_key desc limit 1
    ), 'planned') as state
from (
    table cluster_legacy_env_migration_plans union all table local_legacy_env_migration_plans
) as plan
join env_plan_freezes as frozen using (plan_id);

create view living_secrets as
select project_id, secret_ref from environments where secret_ref is not null
union select project_id, secret_ref from secret_revisions where secret_ref is not null
union select project_id, secret_ref from env_plans
except select project_id, secret_ref from destroyed_secrets;

-- Logical replication does not bring the sequences.

create function version_of_secret_ref(secret_ref text) returns bigint
stable parallel safe
return (convert_from(decode(
    rpad(translate(substr(secret_ref, 13), '-_', '+/'), (length(secret_ref) - 9) / 4 * 4, '='), 'base64'
), 'UTF8')::jsonb ->> 'version')::bigint;

create function lagging_sequences(with_secrets boolean default true)
returns table (sequence_name text, needed bigint)
language plpgsql stable security definer set search_path = ql3, pg_temp as $$
begin
    return query
    select name, used from (values
        ('audit_events_audit_key_seq', (select max(audit_key) from audit_events)),
        ('context_recipes_recipe_key_seq', (select nullif(max(recipe_key), 1) from context_recipes)),
        ('execution_revisions_execution_key_seq', (select max(execution_key) from execution_revisions)),
        ('task_revisions_task_key_seq', (select max(task_key) from task_revisions)),
        ('runs_run_id_seq', (select max(run_id) from runs)),
        ('notifications_notification_id_seq', (select max(notification_id) from notifications)),
        ('pull_attempts_attempt_id_seq', (select max(attempt_id) from pull_attempts)),
        ('secret_versions', case when with_secrets then (
            select max(version_of_secret_ref(secret_ref)) from (
                select secret_ref from living_secrets union all select secret_ref from destroyed_secrets
            ) as every_secret
        ) end)
    ) as found (name, used)
    where used > coalesce(pg_sequence_last_value(name::regclass), 0);
end $$;
comment on function lagging_sequences is
    'Those that would give a key which is in use. The secrets'' takes a scan, and the rest a lookup.';

create or replace view store_faults (fault, item) as
select 'batch_not_sealed', mutation_id::text from batches where not sealed
union all
select 'sequence_is_behind', sequence_name from lagging_sequences()
union all
select found.fault, ledger.mutation_id::text
from legacy_adoptions as ledger,
adoption_contents(ledger.audit_key, ledger.mutation_id::text) as held,
lateral (values
    (
        'ledger_counts_differ',
        (held.task_count, held.provenance_count, held.trigger_count)
            <> (ledger.task_count, ledger.task_count, ledger.trigger_count)
        or ledger.subscription_count
            <> (select count(*) from subscription_revisions where audit_key = ledger.audit_key)
    ),
    ('mutation_id_differs', not (held.task_ids_are_derived and held.trigger_ids_are_derived)),
    (
        'publication_digest_differs',
        ledger.publication_digest <> publication_digest(ledger, held.task_set, held.trigger_set)
    )
) as found (fault, applies)
where found.applies
union all
select 'content_digest_differs', task.task_id
from task_revisions as task
left join execution_revisions as execution using (execution_key)
left join context_recipes as recipe using (recipe_key)
where task.content_digest <> task_digest(
    task.project_id, task.task_id, task.name, task.enabled, task.labels_json,
    execution.spec_json, recipe.recipe_json
)
union all
select 'content_digest_differs', concat(task.task_id, ':cron:', pinning.trigger_no)
from trigger_revisions as pinning
left join task_revisions as task
    on task.task_key = pinning.task_key and task.revision = pinning.task_revision
where pinning.content_digest <> trigger_digest(
    task.project_id, task.task_id, pinning.trigger_no, pinning.task_revision,
    pinning.enabled, pinning.spec_json
)
union all
select 'plan_digest_differs', plan_id
from cluster_legacy_env_migration_plans where plan_digest <> env_plan_digest(plan_json)
union all
select 'plan_digest_differs', plan_id
from local_legacy_env_migration_plans
where plan_digest <> encode(digest('local-env-plan', format(
    '{"mutationId":%s,"planId":%s,"projectId":%s,'
    '"schema":"cronledger/local-legacy-env-migration-plan@v1",'
    '"source":{"activeRowCount":%s,"candidateSetDigest":"%s","decisionDigest":"%s",'
    '"disabledRowCount":%s,"effectiveBindingCount":%s,"reconciliationBundleDigest":"%s",'
    '"sourceRowCount":%s},"target":{"secretRef":%s,"taskCount":%s,"taskRevisionSetDigest":"%s",'
    '"totalEffectiveBytes":%s,"triggerCount":%s,"triggerRevisionSetDigest":"%s"}}',
    json_text(mutation_id), json_text(plan_id), json_text(project_id),
    active_row_count, candidate_set_digest, decision_digest,
    disabled_row_count, effective_binding_count, reconciliation_bundle_digest,
    source_row_count, json_text(secret_ref), task_count, task_revision_set_digest,
    total_effective_bytes, trigger_count, trigger_revision_set_digest
)), 'hex')
union all
select 'receipts_differ', event.event_id::text
from env_steps as step
join audit_events as event using (audit_key)
where step.task_count + step.trigger_count
    <> (select count(*) from true_receipts where audit_key = step.audit_key)
union all
select 'frozen_items_differ', plan.plan_id
from env_plans as plan
where plan.task_count + plan.trigger_count
    <> (select count(*) from env_plan_items where plan_key = plan.plan_key)
union all
select 'environment_has_a_gap', project_id
from environments group by project_id having count(*) <> max(position)
union all
select 'revision_outside_batch', task.task_id
from task_revisions as task
where not exists (
    select from batches where audit_key = task.audit_key and project_id = task.project_id
)
union all
select 'execution_without_task', execution.execution_key::text
from execution_revisions as execution
where not exists (select from task_revisions where execution_key = execution.execution_key)
union all
select 'task_head_differs', line.task_id
from (
    select task_key, project_id, task_id, max(revision) as newest, count(*) as revisions
    from task_revisions group by task_key, project_id, task_id
) as line
left join tasks as head using (task_key, project_id, task_id)
where head.revision is distinct from line.newest or line.revisions <> line.newest
union all
select 'trigger_head_differs', concat(task.task_id, ':cron:', line.trigger_no)
from (
    select task_key, trigger_no, max(revision) as newest, count(*) as revisions
    from trigger_revisions group by task_key, trigger_no
) as line
left join tasks as task using (task_key)
left join triggers as head using (task_key, trigger_no)
where head.revision is distinct from line.newest or line.revisions <> line.newest
union all
select 'change_set_counts_differ', event.event_id::text
from change_sets as seal
join audit_events as event using (audit_key)
join change_set_contents as held using (audit_key)
where (seal.task_count, seal.trigger_count, seal.subscription_count, seal.setting_count)
    <> (held.task_count, held.trigger_count, held.subscription_count, held.setting_count)
union all
select 'task_has_no_number', task.task_id
from task_revisions as task
where revision = 1 and audit_key not in (select audit_key from open_batch)
  and not exists (select from task_numbers where task_key = task.task_key);

create view project_health as
select
    project_id, status,
    (
        select count(*) from tasks as head join task_revisions using (task_key, revision)
        where head.project_id = project.project_id and enabled
    ) as enabled_tasks,
    live.queued_runs, live.running_runs, live.abandoned_runs, live.queue_age_ms,
    late.late_triggers, ended.runs_in_last_hour, ended.failures_in_last_hour,
    outbox.queued_notifications, outbox.outbox_age_ms, outbox.given_up_notifications
from projects as project, clock,
lateral (
    select
        count(*) filter (where state = 'queued') as queued_runs,
        count(*) filter (where state = 'running') as running_runs,
        count(*) filter (where lease_until_ms < now_ms) as abandoned_runs,
        greatest(
            0, now_ms - min(coalesce(delayed_until_ms, admitted_at_ms)) filter (where state = 'queued')
        ) as queue_age_ms
    from runs join tasks using (task_key)
    where finished_at_ms is null and project_id = project.project_id
) as live,
lateral (
    select count(*) as late_triggers from schedules join tasks using (task_key)
    where due_at_ms < now_ms - 10000 and armed and project_id = project.project_id
) as late,
lateral (
    select
        count(*) filter (where started_at_ms is not null) as runs_in_last_hour,
        count(*) filter (where state in ('failed', 'timed_out', 'lost')) as failures_in_last_hour
    from runs join tasks using (task_key)
    where finished_at_ms > now_ms - 3600000 and project_id = project.project_id
) as ended,
lateral (
    select
        count(*) filter (where state = 'queued') as queued_notifications,
        greatest(0, now_ms - min(queued_at_ms) filter (where state = 'queued')) as outbox_age_ms,
        count(*) filter (where state = 'given_up') as given_up_notifications
    from notifications where project_id = project.project_id
) as outbox;
comment on view project_health is 'One row for each Project.';
comment on column project_health.queue_age_ms is 'Of the oldest run that waits, after any random delay.';
comment on column project_health.late_triggers is 'Over ten seconds overdue, and not taken up.';
comment on column project_health.given_up_notifications is 'Of the last 30 days.';

create view recent_failures as
select project_id, number as task_number, run_id, state, reason, exit_code, node, finished_at_ms
from runs join task_numbers using (task_key)
where state in ('failed', 'timed_out', 'lost') and finished_at_ms > (table clock) - 86400000;
comment on view recent_failures is 'Of the last 24 hours.';

create view own_health with (security_barrier) as
select * from project_health
where project_id in (select project_id from allowed_operations('metrics.read'));

create function count_store_faults() returns bigint
language sql stable security definer set search_path = ql3, pg_temp as $$
    select count(*) from store_faults where exists (select from allowed_operations('metrics.read'));
$$;

create view ownerless_projects as
select project_id from projects
where project_id not in (
    select project_id
    from current_bindings join subjects using (subject_id) join pg_roles on rolname = subject_id
    where role = 'owner' and kind = 'user' and rolcanlogin
);
comment on view ownerless_projects is 'No owner is a login of this cluster, as after a restore.';
