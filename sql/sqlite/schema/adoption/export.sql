-- Exporting a Project for the panel. An export carries secrets out, so it is audited first.

-- This routine asks the policy for project.export, and audits the answer.
create view begin_export (event_id, subject_id, project_id) as
select null, null, null where false;

create trigger begin_export_body instead of insert on begin_export
begin
    insert into record_decision
    values (new.event_id, 'project.export', new.project_id, new.subject_id, null);
end;

create view tasks_to_export as
-- Every task, archived or not, with its triggers' specs and the panel's row that it came from.
select
    task.project_id, number, name, enabled, archived, labels_json, spec_json,
    (select subscription_id from task_subscriptions where task_key = task.task_key)
        as subscription_id,
    (
        select json_group_array(spec_json || '')  -- as texts, and not as nested JSON
        from (
            select spec_json
            from triggers cross join trigger_revisions using (task_key, trigger_no, revision)
            where task_key = task.task_key and enabled order by trigger_no
        )
    ) as triggers_json,
    origin.legacy_id, origin.legacy_created_at,
    (
        select occurred_at_ms from task_revisions join audit_events using (audit_key)
        where task_key = task.task_key and revision = 1
    ) as added_at_ms,
    (select occurred_at_ms from audit_events where audit_key = task.audit_key) as revised_at_ms
from task_numbers
cross join tasks as head using (task_key, project_id)
cross join task_states as task on task.task_key = head.task_key and task.revision = head.revision
cross join execution_revisions using (execution_key)
left join legacy_adoption_tasks as origin on origin.task_key = task.task_key
where (select sealed from batches where audit_key = task.audit_key);
