-- Every task has a number: stable, and never used again in its Project. A batch's seal hands them
-- out, since only then is it known which of the panel's ids the batch itself needs.

set local search_path = ql3, pg_temp;

create table task_numbers (
    task_key   bigint not null,
    number     bigint not null,
    project_id text   collate "C" not null,
    constraint task_is_numbered_once primary key (task_key),
    constraint task_number_is_unique unique (project_id, number),
    constraint task_number_is_positive check (number >= 1)
);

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

create trigger guard after insert on task_numbers referencing new table as added
execute function task_numbers_guard();
create trigger append_only before update or delete or truncate on task_numbers
execute function refuse_change();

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
    'A row that was left in the panel keeps its id free, for a later batch. The panel''s ids end '
    'at 2^53, as JavaScript''s integers do.';

create function number_tasks(batch_key bigint) returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    project text := (select project_id from audit_events where audit_key = batch_key);
    last    bigint;
begin
    insert into task_numbers
    select task_key, legacy_id, project
    from legacy_adoption_tasks where audit_key = batch_key and legacy_id < 9007199254740992
    on conflict do nothing;

    last := (select last_number from last_task_numbers where project_id = project);
    insert into task_numbers
    select task_key, last + row_number() over (order by task_key), project
    from task_revisions as task
    where audit_key = batch_key and revision = 1
      and not exists (select from task_numbers where task_key = task.task_key offset 0);
end $$;
comment on function number_tasks is
    'For the seals. An adopted task keeps the panel''s id wherever that is free.';

-- The tasks that there are: first the adopted ones, then the others.
do $$
begin
    perform number_tasks(audit_key) from (table legacy_adoptions order by audit_key) as sealed;
    perform number_tasks(audit_key) from (table task_edits order by audit_key) as sealed;
end $$;

create function number_tasks_at_seal() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform number_tasks(new.audit_key);
    return null;
end $$;

create trigger number_tasks after insert on legacy_adoptions
for each row execute function number_tasks_at_seal();
create trigger number_tasks after insert on change_sets
for each row execute function number_tasks_at_seal();
