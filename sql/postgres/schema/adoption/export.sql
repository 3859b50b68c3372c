-- Exporting a Project for the panel. An export carries secrets out, so it is audited first.

create function begin_export(event_id uuid, project_id text) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'project.export', project_id, null);
$$;
comment on function begin_export is
    'This routine asks the policy for project.export, and audits the answer.';

create view tasks_to_export with (security_barrier) as
select
    task.project_id, task.number, task.name, task.enabled, task.archived, task.labels_json,
    task.spec_json, task.subscription_id,
    (
        select coalesce(json_agg(spec_json order by trigger_no), '[]')
        from trigger_revisions
        where task_key = task.task_key and task_revision = task.revision and enabled
    )::text as triggers_json,
    origin.legacy_id, origin.legacy_created_at,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = task.task_key and revision = 1
    ) as added_at_ms,
    task.created_at_ms as revised_at_ms
from current_tasks as task
left join legacy_adoption_tasks as origin using (task_key);
comment on view tasks_to_export is
    'This view shows every task, archived or not, with its triggers'' specs and the panel''s row '
    'that it came from.';
