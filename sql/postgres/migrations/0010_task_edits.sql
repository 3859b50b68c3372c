-- Daily edits. Each is a batch of one task revision and its triggers, sealed by a row here.
--
-- An archived task is a disabled one with the label cronledger/archived, which its digest covers.

set local search_path = ql3, pg_temp;

create table task_edits (
    audit_key bigint  not null,
    task_key  bigint  not null,
    revision  integer not null,
    constraint edit_is_sealed_once primary key (audit_key)
);

create function task_edits_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    task   task_revisions;
    before task_revisions;
begin
    perform refuse('edit_is_sealed_once') from task_edits where audit_key = new.audit_key;
    select * into task from task_revisions
    where task_key = new.task_key and revision = new.revision;
    select * into before from task_revisions
    where task_key = new.task_key and revision = new.revision - 1;
    perform refuse('edit_seals_one_revision')
    where (select count(*) from task_revisions where audit_key = new.audit_key) <> 1
       or not exists (
           select from open_batch
           where audit_key = new.audit_key and audit_key = task.audit_key and target = task.task_id
             and operation like 'task.%' and operation <> 'task.adopt'
             and (operation = 'task.add') = (task.revision = 1)
       );
    perform refuse('legacy_ids_are_reserved')
    where task.revision = 1 and task.task_id like 'legacy-cron:%';
    perform refuse('archived_task_is_final')
    where before.labels_json::jsonb ->> 'cronledger/archived' = 'true'
       or task.labels_json::jsonb ->> 'cronledger/archived' = 'true' and task.enabled;
    perform refuse('edit_keeps_the_environment') from current_environments
    where project_id = task.project_id
      and task.recipe_key <> coalesce(before.recipe_key, recipe_key);
    perform refuse('edit_repins_every_trigger')
    from triggers join trigger_revisions using (task_key, trigger_no, revision)
    where task_key = new.task_key and task_revision <> new.revision;
    return new;
end $$;

create trigger guard before insert on task_edits
for each row execute function task_edits_guard();
create trigger append_only before update or delete or truncate on task_edits
execute function refuse_change();
