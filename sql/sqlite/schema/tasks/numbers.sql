-- Every task has a number: stable, and never used again in its Project. A batch's seal hands them
-- out, since only then is it known which of the panel's ids the batch itself needs.

-- Each row gives a task its number, which never changes and is never used again in its Project.
create table task_numbers (
    task_key   integer not null,
    project_id text    not null,
    number     integer not null,
    constraint task_is_numbered_once primary key (task_key),
    constraint task_number_is_unique unique (project_id, number),
    constraint task_number_is_positive check (number >= 1)
) strict;

create trigger task_numbers_guard before insert on task_numbers
begin
    select raise(abort, 'task_is_numbered_once') from task_numbers where task_key = new.task_key;
    select raise(abort, 'task_number_is_unique')
    from task_numbers where project_id = new.project_id and number = new.number;
    -- A seal numbers all its tasks, so this leaves none for anyone else to number.
    select raise(abort, 'numbered_task_exists')
    where not exists (
        select 1 from task_revisions as task
        where task_key = new.task_key and revision = 1 and project_id = new.project_id and (
            exists (select 1 from legacy_adoptions where audit_key = task.audit_key)
            or exists (select 1 from change_sets where audit_key = task.audit_key)
        )
    );
end;

create trigger task_numbers_no_update before update on task_numbers
begin select raise(abort, 'task_numbers_append_only'); end;

create trigger task_numbers_no_delete before delete on task_numbers
begin select raise(abort, 'task_numbers_append_only'); end;

create trigger legacy_adoptions_number_tasks after insert on legacy_adoptions
begin
    insert into number_tasks values (new.audit_key, new.project_id);
end;

create trigger change_sets_number_tasks after insert on change_sets
begin
    insert into number_tasks
    select audit_key, project_id from audit_events where audit_key = new.audit_key;
end;

create view last_task_numbers as
-- A row that was left in the panel keeps its id free, for a later batch. The panel's ids end at
-- 2^53, as JavaScript's integers do.
select project_id, max(
    coalesce((select max(number) from task_numbers where project_id = project.project_id), 0),
    coalesce((
        select max(last_legacy_id) from legacy_adoptions
        where project_id = project.project_id and last_legacy_id < 9007199254740992
    ), 0)
) as last_number
from projects as project;

create view number_tasks (audit_key, project_id) as
-- For the seals. An adopted task keeps the panel's id wherever that is free.
select null, null where false;

create trigger number_tasks_body instead of insert on number_tasks
begin
    insert into task_numbers
    select task_key, new.project_id, legacy_id
    from legacy_adoption_tasks
    where audit_key = new.audit_key and legacy_id < 9007199254740992 and not exists (
        select 1 from task_numbers where project_id = new.project_id and number = legacy_id
    );
    insert into task_numbers
    select
        task_key, new.project_id,
        (select last_number from last_task_numbers where project_id = new.project_id)
            + row_number() over (order by task_key)
    from task_revisions as task
    where audit_key = new.audit_key and revision = 1
      and not exists (select 1 from task_numbers where task_key = task.task_key);
end;

create view task_handles as
-- The shortest way to name each task. A bare number first means the panel's row of that id, so a
-- task whose own number is another's id, there or here, goes by its id.
select
    task_key,
    case
        when task_id = 'legacy-cron:' || number then cast(number as text)
        when task_id glob 'legacy-cron:*' or exists (
            select 1 from tasks
            where project_id = task.project_id
              and task_id in ('legacy-cron:' || number, cast(number as text))
        ) then task_id
        else cast(number as text)
    end as handle
from tasks as task join task_numbers using (task_key, project_id);
