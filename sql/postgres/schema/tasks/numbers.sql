-- Every task has a number: stable, and never used again in its Project. A batch's seal hands them
-- out, since only then is it known which of the panel's ids the batch itself needs.

create table task_numbers (
    task_key   bigint not null,
    number     bigint not null,
    project_id text   collate "C" not null,
    constraint task_is_numbered_once primary key (task_key),
    constraint task_number_is_unique unique (project_id, number),
    constraint task_number_is_positive check (number >= 1)
);
comment on table task_numbers is
    'Each row gives a task its number, which never changes and is never used again in its '
    'Project.';

create function task_numbers_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    -- A seal numbers all its tasks, so this leaves none for anyone else to number.
    perform refuse('numbered_task_exists') from open_batch;
    perform refuse('numbered_task_exists') from added
    where project_id
        is distinct from (select project_id from tasks where task_key = added.task_key);
    return null;
end $$;
comment on function task_numbers_guard is
    'This guard lets a number be given only to a task of that Project, and only when no batch is '
    'open.';

create trigger guard after insert on task_numbers referencing new table as added
execute function task_numbers_guard();

create trigger append_only before update or delete or truncate on task_numbers
execute function refuse_change();

create function number_tasks_at_seal() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform number_tasks(new.audit_key);
    return null;
end $$;
comment on function number_tasks_at_seal is
    'This trigger gives a batch''s new tasks their numbers when the batch is sealed.';

create trigger number_tasks after insert on legacy_adoptions
for each row execute function number_tasks_at_seal();

create trigger number_tasks after insert on change_sets
for each row execute function number_tasks_at_seal();

create view last_task_numbers as
select project_id, greatest(
    0, (select max(number) from task_numbers where project_id = project.project_id),
    (
        select max(last_legacy_id) from legacy_adoptions
        where project_id = project.project_id and last_legacy_id < 9007199254740992
    )
) as last_number
from projects as project;
comment on view last_task_numbers is
    'This view shows the number after which a Project''s next tasks are numbered. A row that was '
    'left in the panel keeps its id free for a later batch. The panel''s ids end at 2^53, as '
    'JavaScript''s integers do.';

create function number_tasks(batch_key bigint) returns void
language plpgsql set search_path = ql3, pg_temp set jit = off
-- The table may be empty when this is planned, and large a moment later.
set enable_seqscan = off as $$
declare
    project text := (select project_id from audit_events where audit_key = batch_key);
    highest bigint := (select max(number) from task_numbers where project_id = project);
    kept    bigint;
    last    bigint;
begin
    insert into task_numbers
    select task_key, legacy_id, project
    from legacy_adoption_tasks
    where audit_key = batch_key and legacy_id < 9007199254740992 and (
        legacy_id > coalesce(highest, 0) or not exists (
            select from task_numbers where project_id = project and number = legacy_id offset 0
        )
    );
    get diagnostics kept = row_count;
    if kept = (select task_count from legacy_adoptions where audit_key = batch_key) then
        return;
    end if;

    last := (select last_number from last_task_numbers where project_id = project);
    insert into task_numbers
    select task_key, last + row_number() over (order by task_key), project
    from task_revisions as task
    where audit_key = batch_key and revision = 1
      and not exists (select from task_numbers where task_key = task.task_key offset 0);
end $$;
comment on function number_tasks is
    'This routine numbers a sealed batch''s new tasks. An adopted task keeps the panel''s id '
    'wherever that is free.';

create view task_handles as
select
    task_key,
    case
        when task_id = 'legacy-cron:' || number then number::text
        when task_id like 'legacy-cron:%' or exists (
            select from tasks
            where project_id = task.project_id
              and task_id in ('legacy-cron:' || number, number::text)
            offset 0
        ) then task_id
        else number::text
    end as handle
from tasks as task join task_numbers using (task_key, project_id);
comment on view task_handles is
    'This view gives the shortest way to name each task. A bare number first means the panel''s '
    'row of that id, so a task whose own number is another''s id, there or here, goes by its id.';
