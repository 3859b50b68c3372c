-- Searching the audit trail. An index answers each of these views for one task or one subject.

-- This view shows what each task can be called by.
create view task_names as
select tasks.project_id, tasks.task_id, number, name, task_key
from tasks join task_revisions using (task_key, revision) left join task_numbers using (task_key);

-- This view lists the events that revised, started or stopped each task, those of its script, and
-- the refusals that named it. An event may be listed twice.
create view task_events (project_id, task_id, audit_key) as
select task.project_id, task.task_id, revised.audit_key
from tasks as task cross join task_revisions as revised using (task_key)
union all
select project_id, task_id, audit_key from tasks cross join event_tasks using (task_key)
union all
select project_id, task_id, audit_key from tasks cross join run_acts using (task_key)
union all
-- A refusal names tasks as its caller did: by id, number or name, with commas between them.
select task.project_id, task.task_id, event.audit_key
from task_names as task cross join audit_events as event using (project_id)
where outcome <> 'allowed' and not exists (select 1 from event_tasks where audit_key = event.audit_key)
  and case
      when operation = 'run.stop'
          then target in (select cast(run_id as text) from runs where task_key = task.task_key)
      when operation like 'task.%' and operation <> 'task.add' or operation = 'code.write' then exists (
          select 1 from (
              select name from task_revisions
              where task_key = task.task_key and audit_key < event.audit_key
              order by revision desc limit 1
          ) as at_that_time
          where instr(', ' || target || ', ', ', ' || task.task_id || ', ') > 0
             or instr(', ' || target || ', ', ', ' || task.number || ', ') > 0
             or instr(', ' || target || ', ', ', ' || at_that_time.name || ', ') > 0
      )
  end;

-- This view lists the events of each subject, as attributed_events names it.
create view subject_events as
select *, strftime('%Y-%m-%dT%H:%M:%fZ', occurred_at_ms / 1000.0, 'unixepoch') as occurred_at
from (
    select subject_id, occurred_at_ms, audit_key from audit_events as event
    where not exists (select 1 from run_acts where audit_key = event.audit_key and call_key is not null)
    union all
    select asked.subject_id, event.occurred_at_ms, event.audit_key
    from audit_events as asked
    cross join run_acts as act on act.call_key = asked.audit_key
    cross join audit_events as event on event.audit_key = act.audit_key
    where asked.operation = 'ql.call'
) as filed;

-- This view sorts the operations into the kinds by which the trail is filtered.
create view operation_kinds as
select operation, case
    when operation in ('task.run', 'task.start', 'task.stop', 'task.dismiss') then 'runs'
    when word in ('run', 'log') then 'runs'
    when word = 'task' then 'tasks'
    when word = 'env' then 'envs'
    when word in ('script', 'hook', 'config', 'library', 'code') then 'scripts'
    when word in ('subscription', 'source', 'ql') then 'subscriptions'
    when word in ('setting', 'channel', 'notify') then 'settings'
    when word in ('user', 'role', 'app', 'grant') then 'access'
    else 'upkeep'
end as kind
from (select operation, substr(operation, 1, instr(operation, '.') - 1) as word from operations) as named;

-- This view names what a Project's events can be about, also what has been removed since.
create view audit_names as
select project_id, 'task' as kind, task_id as item, number, name, false as is_removed
from task_names
union all
select project_id, 'subscription', cast(subscription_id as text), subscription_id,
    coalesce(name, alias), removed
from subscription_revisions as newest
where revision = (
    select max(revision) from subscription_revisions
    where project_id = newest.project_id and subscription_id = newest.subscription_id
)
union all
select project_id, 'user', subject_id, null, subject_id, false from current_bindings
union all
select distinct project_id, 'app', client_id, null, name, false from app_revisions;
