-- Triggers: when a task starts. A trigger is the n-th of its task, and its public id,
-- "<task id>:cron:<n>", is unique by construction.

create table trigger_revisions (
    task_key       bigint  not null,
    trigger_no     integer not null,
    revision       integer not null,
    task_revision  integer not null,
    enabled        boolean not null,
    kind           text    not null,
    expression     text,
    timezone       text,
    misfire_policy text,
    spec_json      text    not null,
    mutation_id    bytea   not null,
    content_digest bytea   not null,
    constraint trigger_revisions_are_consecutive primary key (task_key, trigger_no, revision),
    -- The main schedule, and 64 extra ones.
    constraint trigger_no_in_range check (trigger_no between 1 and 65),
    constraint trigger_kind_is_known check (kind in ('cron', 'boot')),
    constraint misfire_policy_is_known check (misfire_policy in ('skip', 'fire_once')),
    constraint trigger_fields_match_kind check (
        num_nonnulls(expression, timezone, misfire_policy) = case kind when 'cron' then 3 else 0 end
    ),
    constraint expression_length_in_range check (length(expression) between 1 and 1024),
    constraint timezone_length_in_range check (length(timezone) between 1 and 64),
    -- Neither an expression nor a zone holds a character that JSON escapes with a backslash.
    constraint trigger_spec_is_plain_text check (strpos(spec_json, chr(92)) = 0),
    constraint trigger_spec_json_is_canonical check (
        spec_json = concat(
            '{"expression":', json_text(expression), ',"kind":"', kind,
            '","misfirePolicy":', json_text(misfire_policy),
            ',"timezone":', json_text(timezone), '}'
        )
    ),
    constraint trigger_mutation_id_is_uuid_v4 check (
        length(mutation_id) = 16
        and get_byte(mutation_id, 6) >> 4 = 4 and get_byte(mutation_id, 8) >> 6 = 2
    ),
    constraint trigger_digest_is_sha256 check (length(content_digest) = 32)
);
comment on table trigger_revisions is
    'Each row is one state of a task''s schedule, and never changes. Inserting one makes or moves '
    'the head in triggers.';
comment on column trigger_revisions.task_revision is
    'The trigger pins this revision of its task, which the same batch wrote.';

create function trigger_revisions_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off
set enable_seqscan = off set enable_nestloop = off set enable_mergejoin = off as $$
declare
    batch_key bigint := (select audit_key from open_batch);
    span      record;
    moved     bigint;
begin
    select
        min(task_key) as first_task, max(task_key) as last_task,
        count(*) filter (where revision <> 1) as later_revisions
    into span from added;

    perform refuse(case
        when task.task_key is null then 'trigger_pins_task_head_of_open_batch'
        else 'trigger_digest_matches_content'
    end)
    from added
    left join (
        select
            task_key, max(revision) as revision,
            min(project_id) as project_id, min(task_id) as task_id
        from task_revisions
        where task_key between span.first_task and span.last_task and audit_key = batch_key
        group by task_key
    ) as task on task.task_key = added.task_key and task.revision = added.task_revision
    where task.task_key is null or added.content_digest <> trigger_digest(
        task.project_id, task.task_id, added.trigger_no, added.task_revision,
        added.enabled, added.spec_json
    );

    insert into triggers (task_key, trigger_no, revision, fence)
    select task_key, trigger_no, 1, 1 from added where revision = 1;
    if span.later_revisions > 0 then
        -- An occurrence that is due stays so, unless the schedule itself has changed.
        update triggers as head
        set revision = added.revision, fence = fence + 1,
            due_at_ms = case when due_at_ms is not null then (
                select due_at_ms from trigger_revisions
                where task_key = head.task_key and trigger_no = head.trigger_no
                  and revision = head.revision and spec_json = added.spec_json
            ) end
        from added
        where (head.task_key, head.trigger_no) = (added.task_key, added.trigger_no)
          and head.revision = added.revision - 1
          and head.task_key between span.first_task and span.last_task;
        get diagnostics moved = row_count;
        perform refuse('trigger_revisions_are_consecutive') where moved <> span.later_revisions;
    end if;
    return null;
end $$;
comment on function trigger_revisions_guard is
    'This guard checks that each new trigger revision has the right digest and pins a task '
    'revision of the open batch, and then makes or moves the trigger''s head.';

create trigger guard after insert on trigger_revisions referencing new table as added
execute function trigger_revisions_guard();

create trigger append_only before update or delete or truncate on trigger_revisions
execute function refuse_change();

create table triggers (
    task_key   bigint  not null,
    trigger_no integer not null,
    revision   integer not null,
    fence      bigint  not null,
    cursor_ms  bigint,
    due_at_ms  bigint,
    constraint trigger_id_is_unique primary key (task_key, trigger_no),
    constraint schedule_is_due_after_cursor
        check (due_at_ms is null or (due_at_ms > cursor_ms) is true)
) with (fillfactor = 50);
comment on table triggers is
    'Each row is a trigger''s head. It also holds the trigger''s next due time, so that no trigger '
    'can lack one.';
comment on column triggers.fence is
    'This number advances with each change, which voids a claim that was read before.';
comment on column triggers.cursor_ms is 'Occurrences up to this instant are settled.';
comment on column triggers.due_at_ms is
    'This is the next occurrence. It is null until a scheduler has worked it out.';

create index triggers_by_due_time on triggers (due_at_ms) where due_at_ms is not null;

create trigger guard before insert on triggers
when (pg_trigger_depth() = 0) execute function refuse_change('trigger_head_is_newest_revision');

create function triggers_update_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse(broken)
    from (values (case
        when (new.task_key, new.trigger_no) <> (old.task_key, old.trigger_no)
            then 'trigger_identity_is_fixed'
        when new.revision <> old.revision then 'trigger_head_is_newest_revision'
        when new.fence <> old.fence + 1 then 'schedule_fence_advances'
        when new.cursor_ms is distinct from (table clock) or not exists (table clock_correction)
            then 'schedule_cursor_never_goes_back'
    end)) as judged (broken)
    where broken is not null;
    return null;
end $$;
comment on function triggers_update_guard is
    'This guard refuses an irregular update of a trigger''s head. It lets the cursor go back only '
    'to the present, during a correction of the clock.';

-- The condition does the work, so that an update that is in order calls no function.
create trigger update_guard after update on triggers
for each row when (
    new.task_key <> old.task_key or new.trigger_no <> old.trigger_no
    or (new.revision <> old.revision and pg_trigger_depth() = 0)
    or new.fence <> old.fence + 1
    or (old.cursor_ms is not null and (new.cursor_ms >= old.cursor_ms) is not true)
) execute function triggers_update_guard();

create trigger kept before delete or truncate on triggers
execute function refuse_change('triggers_are_kept');

create function trigger_digest(
    project_id text, task_id text, trigger_no integer, task_revision integer,
    enabled boolean, spec_json text
) returns bytea
stable parallel safe
return digest(
    'trigger',
    concat(
        project_id, E'\n', task_id, ':cron:', trigger_no, E'\n', task_revision, E'\n',
        enabled::text, E'\n', spec_json
    )
);
comment on function trigger_digest is
    'This function computes the content digest of a trigger revision.';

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
comment on view trigger_history is
    'This view shows every sealed revision of each trigger that the caller may read.';

create view current_triggers as
select * from trigger_history where is_current;
comment on view current_triggers is 'This view shows the current revision of each trigger.';

create view unplanned_triggers with (security_barrier) as
select task.project_id, task.task_id, expression, timezone
from triggers as head
join trigger_revisions as pinning using (task_key, trigger_no, revision)
join tasks as task using (task_key)
join task_revisions as newest on newest.task_key = task.task_key and newest.revision = task.revision
where head.due_at_ms is null and pinning.enabled and newest.enabled and kind = 'cron'
  and task.project_id = any (array(table readable_projects));
comment on view unplanned_triggers is
    'This view lists the enabled schedules for which no node has found a next time.';
