-- Runs: one row for each occurrence or start by hand, and a state machine.
--
--   queued -> running -> succeeded, failed, timed_out, cancelled or lost
--   queued -> cancelled, skipped or lost

create table runs (
    run_id           integer constraint run_id_is_unique primary key autoincrement,  -- never reused
    task_key         integer not null,
    task_revision    integer not null,  -- the head when admitted, and then when started
    cause            text    not null,
    trigger_no       integer,
    trigger_revision integer,
    audit_key        integer,           -- of the request, for a run by hand
    scheduled_at_ms  integer not null,
    admitted_at_ms   integer not null,
    state            text    not null,
    reason           text,
    node             text,              -- the process that has it
    lease_until_ms   integer,
    stop_requested   integer not null default false,
    secret_ref       text,              -- the environment that it got
    started_at_ms    integer,
    finished_at_ms   integer,
    exit_code        integer,
    constraint run_state_is_known check (state in (
        'queued', 'running',
        'succeeded', 'failed', 'timed_out', 'cancelled', 'lost',
        'missed', 'skipped'  -- occurrences that were settled without a start
    )),
    constraint run_fields_match_cause check (
        case cause
            when 'manual' then trigger_no is null and audit_key is not null and node is not null
            else cause in ('schedule', 'boot') and trigger_no is not null
                and trigger_revision is not null and audit_key is null
        end
    ),
    constraint run_fields_match_state check (
        (finished_at_ms is null) = (state in ('queued', 'running'))
        and (lease_until_ms is not null) = (finished_at_ms is null and node is not null)
        and case
            when state in ('running', 'succeeded', 'failed', 'timed_out')
                then started_at_ms is not null and node is not null
            when state in ('queued', 'missed', 'skipped') then started_at_ms is null
            else true
        end
    ),
    constraint exit_code_matches_state check (
        case
            when state = 'succeeded' then coalesce(exit_code = 0, false)
            when state = 'failed' then coalesce(exit_code <> 0, reason is not null)
            else exit_code is null or (started_at_ms is not null and finished_at_ms is not null)
        end
    ),
    -- A code, so that no command or value can be kept here.
    constraint run_reason_is_a_code
        check (reason not glob '*[^a-z_]*' and length(cast(reason as blob)) <= 40),
    constraint key_is_positive check (run_id >= 1)
) strict;

create unique index occurrence_is_admitted_once on runs (task_key, trigger_no, scheduled_at_ms)
where cause = 'schedule';
create index runs_of_task on runs (task_key);
create index live_runs on runs (task_key, state) where finished_at_ms is null;
create index triggers_by_due_time on triggers (due_at_ms) where due_at_ms is not null;

create view runnable_tasks as
select head.task_key, head.project_id, head.revision, task.execution_key
from tasks as head
cross join task_revisions as task using (task_key, revision)
cross join projects as project on project.project_id = head.project_id
where task.enabled and project.status = 'active'
  and (select sealed from batches where audit_key = task.audit_key)
  and not exists (select 1 from held_tasks where task_key = head.task_key);

create view schedules as
-- A trigger is armed if it may fire: it is enabled, and pins the head of a task that may run.
select
    head.*, pinning.task_revision, pinning.kind, pinning.expression, pinning.timezone,
    pinning.misfire_policy,
    pinning.enabled and exists (
        select 1 from runnable_tasks
        where task_key = head.task_key and revision = pinning.task_revision
    ) as armed
from triggers as head
cross join trigger_revisions as pinning using (task_key, trigger_no, revision);

create view run_queue as
-- What is to be done with each queued run that cannot wait: the oldest, a node's own, and those of
-- a task that is running. The rest of a long queue is not judged at every start.
select
    run.run_id, run.task_key, run.node, task.project_id, task.revision,
    case
        when task.task_key is null then 'cancel'
        when not exists (
            select 1 from runs
            where task_key = run.task_key and state = 'running' and finished_at_ms is null
        ) then 'start'
        else (
            select iif(overlap = 'allow', 'start', overlap) from execution_revisions
            where execution_key = task.execution_key
        )
    end as verdict
from runs as run indexed by live_runs
left join tasks as head using (task_key)
left join task_revisions as task
    on task.task_key = head.task_key and task.revision = head.revision
   and exists (select 1 from runnable_tasks where task_key = head.task_key)
where run.state = 'queued' and run.finished_at_ms is null and (
    run.run_id in (
        select run_id from runs indexed by live_runs
        where state = 'queued' and finished_at_ms is null order by run_id limit 256
    ) or run.node is not null or run.task_key in (
        select task_key from runs where state = 'running' and finished_at_ms is null
    )
);

create trigger runs_guard before insert on runs
begin
    select raise(abort, 'run_id_is_unique') from runs where run_id = new.run_id;
    select raise(abort, 'occurrence_is_admitted_once')
    from runs
    where cause = 'schedule' and new.cause = 'schedule' and task_key = new.task_key
      and trigger_no = new.trigger_no and scheduled_at_ms = new.scheduled_at_ms;
    select raise(abort, 'time_is_the_databases')
    from clock
    where new.admitted_at_ms <> now_ms or new.finished_at_ms <> now_ms
       or new.scheduled_at_ms > now_ms;
    select raise(abort, 'run_follows_its_states')
    where new.state <> 'queued' and new.state <> 'missed' and new.state <> 'skipped'
       or new.cause <> 'manual' and new.node is not null;
    select raise(abort, 'run_is_due')
    where new.cause <> 'manual' and not exists (
        select 1 from schedules
        where task_key = new.task_key and trigger_no = new.trigger_no and armed
          and revision = new.trigger_revision and task_revision = new.task_revision
          and iif(new.cause = 'boot', kind = 'boot', due_at_ms = new.scheduled_at_ms)
    );
    select raise(abort, 'run_is_authorized')
    where new.cause = 'manual' and (
        exists (select 1 from runs where task_key = new.task_key and audit_key = new.audit_key)
        or not exists (
            select 1 from current_authority join tasks using (project_id)
            where audit_key = new.audit_key and operation = 'task.run' and task_id = target
              and task_key = new.task_key and revision = new.task_revision
        )
    );
    select raise(abort, 'queued_runs_merge')
    from runs
    where new.state = 'queued' and new.node is null
      and task_key = new.task_key and state = 'queued' and finished_at_ms is null and node is null;
end;

create trigger runs_update_guard before update on runs
begin
    select raise(abort, 'finished_run_is_final') where old.finished_at_ms is not null;
    select raise(abort, 'run_keeps_its_facts')
    where (
        new.run_id, new.task_key, new.cause, new.trigger_no, new.trigger_revision, new.audit_key,
        new.scheduled_at_ms, new.admitted_at_ms
    ) is not (
        old.run_id, old.task_key, old.cause, old.trigger_no, old.trigger_revision, old.audit_key,
        old.scheduled_at_ms, old.admitted_at_ms
    ) or new.node is not coalesce(old.node, new.node) or new.stop_requested < old.stop_requested
      or (old.state <> 'queued' or new.state <> 'running')
        and (new.task_revision, new.secret_ref, new.started_at_ms)
            is not (old.task_revision, old.secret_ref, old.started_at_ms);
    select raise(abort, 'run_follows_its_states')
    where new.state <> old.state and iif(
        old.state = 'queued',
        new.state not in ('running', 'cancelled', 'skipped', 'lost'),
        new.state in ('queued', 'missed', 'skipped')
    );
    select raise(abort, 'time_is_the_databases') from clock
    where new.finished_at_ms <> now_ms or (old.state = 'queued' and new.started_at_ms <> now_ms);
    select raise(abort, 'run_may_start')
    where old.state = 'queued' and new.state = 'running' and not exists (
        select 1
        from runnable_tasks as task
        join execution_revisions as execution using (execution_key)
        join current_environments as newest using (project_id)
        where task_key = new.task_key and revision = new.task_revision
          and newest.secret_ref is new.secret_ref
          and (overlap = 'allow' or not exists (
              select 1 from runs
              where task_key = new.task_key and state = 'running' and finished_at_ms is null
          ))
    );
end;

create trigger runs_delete_guard before delete on runs
begin
    -- Once the row is gone, only the cursor keeps its occurrence from being admitted again.
    select raise(abort, 'only_settled_runs_are_pruned')
    where old.finished_at_ms is null or old.cause = 'schedule' and old.scheduled_at_ms > (
        select cursor_ms from triggers where task_key = old.task_key and trigger_no = old.trigger_no
    );
end;

create view run_history as
select run.*, task.project_id, task.task_id
from runs as run cross join tasks as task using (task_key);
