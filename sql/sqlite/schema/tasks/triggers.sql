-- Triggers: when a task starts. A trigger is the n-th of its task, and its public id,
-- "<task id>:cron:<n>", is unique by construction.

-- Each row is one state of a task's schedule, and never changes. Inserting one makes or moves the
-- head in triggers.
create table trigger_revisions (
    task_key       integer not null,
    trigger_no     integer not null,
    revision       integer not null,
    task_revision  integer not null,  -- pinned; written in the same batch as this row
    enabled        integer not null,
    kind           text    not null,
    expression     text,
    timezone       text,
    misfire_policy text,
    spec_json      text    not null,  -- the text that the content digest covers
    mutation_id    blob    not null,
    content_digest blob    not null,
    constraint trigger_revisions_are_consecutive primary key (task_key, trigger_no, revision),
    constraint trigger_pins_task_head_of_open_batch
        foreign key (task_key, task_revision) references task_revisions,
    -- The main schedule, and 64 extra ones.
    constraint trigger_no_in_range check (trigger_no between 1 and 65),
    constraint trigger_enabled_is_boolean check (enabled in (0, 1)),
    constraint trigger_kind_is_known check (kind in ('cron', 'boot')),
    constraint misfire_policy_is_known check (misfire_policy in ('skip', 'fire_once')),
    constraint trigger_fields_match_kind check (
        (expression is not null) + (timezone is not null) + (misfire_policy is not null)
        = iif(kind = 'cron', 3, 0)
    ),
    constraint expression_length_in_range check (length(expression) between 1 and 1024),
    constraint timezone_length_in_range check (length(timezone) between 1 and 64),
    -- Neither an expression nor a zone holds a character that JSON escapes with a backslash.
    constraint trigger_spec_is_plain_text check (instr(cast(spec_json as blob), x'5c') = 0),
    constraint trigger_spec_json_is_canonical check (
        spec_json = json_object(
            'expression', expression, 'kind', kind,
            'misfirePolicy', misfire_policy, 'timezone', timezone
        )
    ),
    constraint trigger_mutation_id_is_uuid_v4 check (
        length(mutation_id) = 16 and hex(mutation_id) glob '????????????4???[89AB]*'
    ),
    constraint trigger_digest_is_sha256 check (length(content_digest) = 32)
) strict, without rowid;

create trigger trigger_revisions_guard before insert on trigger_revisions
begin
    select raise(abort, 'trigger_revisions_are_consecutive')
    where new.revision <> 1 + coalesce((
        select revision from triggers where task_key = new.task_key and trigger_no = new.trigger_no
    ), 0);
    select raise(abort, 'trigger_pins_task_head_of_open_batch')
    where (
        select revision = new.task_revision and audit_key = (select audit_key from open_batch)
        from task_revisions where task_key = new.task_key order by revision desc limit 1
    ) is not true;
end;

create trigger trigger_revisions_create_head after insert on trigger_revisions
when new.revision = 1
begin
    insert into triggers (task_key, trigger_no, revision, fence)
    values (new.task_key, new.trigger_no, 1, 1);
end;

create trigger trigger_revisions_move_head after insert on trigger_revisions
when new.revision > 1
begin
    -- An occurrence that is due stays so, unless the schedule itself has changed.
    update triggers
    set revision = new.revision, fence = fence + 1,
        due_at_ms = iif(due_at_ms is null, null, (
            select due_at_ms from trigger_revisions
            where task_key = new.task_key and trigger_no = new.trigger_no
              and revision = new.revision - 1 and spec_json = new.spec_json
        ))
    where task_key = new.task_key and trigger_no = new.trigger_no;
end;

create trigger trigger_revisions_no_update before update on trigger_revisions
begin select raise(abort, 'trigger_revisions_append_only'); end;

create trigger trigger_revisions_no_delete before delete on trigger_revisions
when exists (
    select 1 from task_revisions where task_key = old.task_key and revision = old.task_revision
)
begin select raise(abort, 'trigger_revisions_append_only'); end;

create table triggers (
    -- The head is also the trigger's schedule, so that no trigger can lack one.
    task_key   integer not null,
    trigger_no integer not null,
    revision   integer not null,
    fence      integer not null,  -- advances with each change, which voids what was read before
    cursor_ms  integer,           -- occurrences up to this instant are settled
    due_at_ms  integer,           -- the next occurrence; null until a scheduler has worked it out
    constraint trigger_id_is_unique primary key (task_key, trigger_no),
    constraint trigger_head_is_newest_revision
        foreign key (task_key, trigger_no, revision) references trigger_revisions,
    constraint schedule_is_due_after_cursor
        check (due_at_ms is null or (due_at_ms > cursor_ms) is true)
) strict, without rowid;

create index triggers_by_due_time on triggers (due_at_ms) where due_at_ms is not null;

create trigger triggers_guard before insert on triggers
begin
    select raise(abort, 'trigger_id_is_unique')
    where exists (
        select 1 from triggers where task_key = new.task_key and trigger_no = new.trigger_no
    );
    select raise(abort, 'trigger_head_is_newest_revision')
    where not exists (
        select 1 from trigger_revisions
        where task_key = new.task_key and trigger_no = new.trigger_no and revision = new.revision
    );
end;

create trigger triggers_update_guard before update on triggers
begin
    select raise(abort, 'trigger_identity_is_fixed')
    where (new.task_key, new.trigger_no) <> (old.task_key, old.trigger_no);
    select raise(abort, 'trigger_head_is_newest_revision')
    where new.revision <> (
        select max(revision) from trigger_revisions
        where task_key = new.task_key and trigger_no = new.trigger_no
    );
    select raise(abort, 'schedule_fence_advances') where new.fence <> old.fence + 1;
    select raise(abort, 'schedule_cursor_never_goes_back')
    where old.cursor_ms is not null and (new.cursor_ms >= old.cursor_ms) is not true
      and (new.cursor_ms is not (select now_ms from clock)
           or not exists (select 1 from clock_correction));
end;

create trigger triggers_no_delete before delete on triggers
when exists (
    select 1 from trigger_revisions where task_key = old.task_key and trigger_no = old.trigger_no
)
begin select raise(abort, 'triggers_are_kept'); end;

-- This view shows every sealed revision of each trigger.
create view trigger_history as
select
    task.task_key, pinning.trigger_no, task.project_id, task.task_id,
    task.task_id || ':cron:' || pinning.trigger_no as trigger_id,
    pinning.revision, pinning.task_revision, pinning.enabled,
    pinning.kind, pinning.expression, pinning.timezone, pinning.misfire_policy, pinning.spec_json,
    lower(printf(
        '%s-%s-%s-%s-%s',
        hex(substr(pinning.mutation_id, 1, 4)), hex(substr(pinning.mutation_id, 5, 2)),
        hex(substr(pinning.mutation_id, 7, 2)), hex(substr(pinning.mutation_id, 9, 2)),
        hex(substr(pinning.mutation_id, 11))
    )) as mutation_id,
    lower(hex(pinning.content_digest)) as content_digest
from trigger_revisions as pinning
join task_revisions as task
    on task.task_key = pinning.task_key and task.revision = pinning.task_revision
where (select sealed from batches where audit_key = task.audit_key);

-- This view shows the current revision of each trigger.
create view current_triggers as
select pinning.*
from triggers join trigger_history as pinning using (task_key, trigger_no, revision);

-- This view lists the enabled schedules for which no node has found a next time.
create view unplanned_triggers as
select task.project_id, task.task_id, expression, timezone
from triggers as head
cross join trigger_revisions as pinning using (task_key, trigger_no, revision)
cross join tasks as task using (task_key)
cross join task_revisions as newest on newest.task_key = task.task_key and newest.revision = task.revision
where head.due_at_ms is null and pinning.enabled and newest.enabled and kind = 'cron';
