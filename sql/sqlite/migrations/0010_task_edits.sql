-- Daily edits. Each is a batch of one task revision and its triggers, sealed by a row here.
--
-- An archived task is a disabled one with the label cronledger/archived, which its digest covers.

create table task_edits (
    audit_key integer not null,
    task_key  integer not null,
    revision  integer not null,
    constraint edit_is_sealed_once primary key (audit_key),
    constraint edit_seals_one_revision foreign key (task_key, revision) references task_revisions
) strict;

create trigger task_edits_guard before insert on task_edits
begin
    select raise(abort, 'edit_is_sealed_once') from task_edits where audit_key = new.audit_key;
    select raise(abort, 'edit_seals_one_revision')
    where (select task_count from batch_contents where audit_key = new.audit_key) is not 1
       or not exists (
           select 1
           from open_batch as batch
           join task_revisions as task using (audit_key)
           where audit_key = new.audit_key and task_key = new.task_key and revision = new.revision
             and task_id = batch.target and operation glob 'task.*' and operation <> 'task.adopt'
             and (operation = 'task.add') = (revision = 1)
       );
    select case
        when task.revision = 1 and task.task_id glob 'legacy-cron:*'
            then raise(abort, 'legacy_ids_are_reserved')
        when before.labels_json ->> '$."cronledger/archived"' = 'true'
            then raise(abort, 'archived_task_is_final')
        when task.labels_json ->> '$."cronledger/archived"' = 'true' and task.enabled
            then raise(abort, 'archived_task_is_final')
        when task.recipe_key <> coalesce(before.recipe_key, newest.recipe_key)
            then raise(abort, 'edit_keeps_the_environment')
    end
    from task_revisions as task
    join current_environments as newest using (project_id)
    left join task_revisions as before
        on before.task_key = task.task_key and before.revision = task.revision - 1
    where task.task_key = new.task_key and task.revision = new.revision;
    select raise(abort, 'edit_repins_every_trigger')
    from triggers join trigger_revisions using (task_key, trigger_no, revision)
    where task_key = new.task_key and task_revision <> new.revision;
end;

create trigger task_edits_no_update before update on task_edits
begin select raise(abort, 'task_edits_append_only'); end;

create trigger task_edits_no_delete before delete on task_edits
begin select raise(abort, 'task_edits_append_only'); end;
