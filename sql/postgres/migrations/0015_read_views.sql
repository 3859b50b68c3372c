-- Views to read from. They show public ids beside keys, and bytes as hex. Those that show tasks
-- show a login only the Projects that the policy lets it read.

set local search_path = ql3, pg_temp;

create view readable_projects as
select project_id from projects
where pg_has_role(session_user, 'ql3_owner', 'member')  -- who can read the tables anyway
   or project_id in (
       select project_id from policy_decisions
       where subject_id = session_user and operation = 'task.read' and outcome = 'allowed'
   );

create view held_tasks as
select origin.task_key
from legacy_adoptions as ledger
join current_environments using (project_id)
join legacy_adoption_tasks as origin using (audit_key)
where ledger.awaits_envs and not is_migrated;
comment on view held_tasks is
    'Adopted from a panel with Envs that the Project does not have yet. They do not start.';

create view task_history with (security_barrier) as
select
    head.task_key, head.project_id, head.task_id, task.revision, task.name, task.labels_json,
    task.enabled,
    -- Not a join, whose row counts under EXPLAIN would tell of another Project's commands.
    (select spec_json from execution_revisions where execution_key = task.execution_key),
    recipe.recipe_json,
    encode(task.mutation_id, 'hex')::uuid as mutation_id,
    encode(task.content_digest, 'hex') as content_digest,
    event.event_id as batch_id, event.operation, event.subject_id as created_by,
    event.occurred_at_ms as created_at_ms, task.revision = head.revision as is_current
from tasks as head
join task_revisions as task using (task_key)
join context_recipes as recipe using (recipe_key)
join audit_events as event using (audit_key)
where task.project_id = any (array(table readable_projects))
  and (select sealed from batches where audit_key = task.audit_key);

create view current_tasks as
select
    task.*, task_key in (table held_tasks) as held,
    (select subscription_id from legacy_adoption_tasks where task_key = task.task_key)
        as subscription_id
from task_history as task where is_current;

create view trigger_history with (security_barrier) as
select
    task.task_key, pinning.trigger_no, task.project_id, task.task_id,
    task.task_id || ':cron:' || pinning.trigger_no as trigger_id,
    pinning.revision, pinning.task_revision, pinning.enabled,
    pinning.kind, pinning.expression, pinning.timezone, pinning.misfire_policy, pinning.spec_json,
    encode(pinning.mutation_id, 'hex')::uuid as mutation_id,
    encode(pinning.content_digest, 'hex') as content_digest,
    pinning.revision = head.revision as is_current
from trigger_revisions as pinning
join triggers as head using (task_key, trigger_no)
join task_revisions as task
    on task.task_key = pinning.task_key and task.revision = pinning.task_revision
where task.project_id = any (array(table readable_projects))
  and (select sealed from batches where audit_key = task.audit_key);

create view current_triggers as
select * from trigger_history where is_current;

create view env_custodies as
select project_id, target as decision_id, secret_ref
from environments join audit_events using (audit_key, project_id) where operation = 'env.keep';
comment on view env_custodies is
    'Envs that were taken in with no plan, since none was active or there was no task.';

create view task_key_ranges as
select project_id, min(task_key) as first_task_key, max(task_key) as last_task_key
from tasks group by project_id;
comment on view task_key_ranges is
    'What a caller cuts into ranges, to work on a Project in bounded chunks.';

create view current_subscriptions with (security_barrier) as
select
    subscription.*,
    (
        select count(*) from legacy_adoption_tasks join legacy_adoptions using (audit_key)
        where project_id = subscription.project_id
          and subscription_id = subscription.subscription_id
    ) as task_count
from subscription_revisions as subscription
where project_id = any (array(table readable_projects));

create view adoption_ledger as
select
    ledger.audit_key, ledger.mutation_id, ledger.decision_id, ledger.project_id, ledger.profile,
    event.event_id as audit_event_id, event.subject_id as reviewer_id,
    encode(ledger.plan_digest, 'hex') as plan_digest,
    encode(ledger.inventory_digest, 'hex') as inventory_digest,
    encode(ledger.decision_set_digest, 'hex') as decision_set_digest,
    encode(ledger.receipt_digest, 'hex') as receipt_digest,
    encode(ledger.authorization_file_digest, 'hex') as authorization_file_digest,
    encode(ledger.publication_digest, 'hex') as publication_digest,
    ledger.row_count, ledger.task_count, ledger.trigger_count, ledger.skipped_count,
    ledger.subscription_count, ledger.last_legacy_id, ledger.created_at_ms
from legacy_adoptions as ledger
join audit_events as event using (audit_key);

create view task_provenance as
select
    task.task_key, task.project_id, task.task_id, ledger.mutation_id as batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at,
    encode(origin.source_digest, 'hex') as source_digest, origin.disposition,
    origin.subscription_id
from tasks as task
join legacy_adoption_tasks as origin using (task_key)
join legacy_adoptions as ledger using (audit_key);

create view trigger_provenance as
select
    origin.task_key, first.trigger_no, origin.project_id,
    origin.task_id || ':cron:' || first.trigger_no as trigger_id, origin.batch_id,
    origin.row_ordinal, origin.legacy_id, origin.legacy_created_at, origin.source_digest,
    first.timezone,
    case first.trigger_no
        when 1 then 'schedule' else 'extra_schedules[' || first.trigger_no - 2 || ']'
    end as source_field
from task_provenance as origin
join trigger_revisions as first on first.task_key = origin.task_key and first.task_revision = 1;
comment on view trigger_provenance is 'A trigger''s number says which schedule of its row it was.';
