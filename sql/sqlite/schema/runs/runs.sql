-- Runs: one row for each occurrence or start by hand, and a state machine.
--
--   queued -> running -> succeeded, failed, timed_out, cancelled or lost
--   queued -> cancelled, skipped or lost

-- Each row is one run of a task, or a scheduled occurrence that was missed or skipped. A finished
-- row never changes.
create table runs (
    run_id           integer constraint run_id_is_unique primary key autoincrement,  -- never reused
    task_key         integer not null,
    task_revision    integer not null,  -- the head when admitted, and then when started
    cause            text    not null,
    trigger_no       integer,
    trigger_revision integer,
    audit_key        integer,           -- of the request behind it, if there is one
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
    delayed_until_ms integer,           -- it stays queued until then
    passed_over      integer,           -- how many occurrences after it got no row
    may_live_until_ms integer,          -- of a lost run: by then its node has stopped it
    commit_id        text,              -- of its subscription, when it started
    sandbox          text,              -- that it started in
    attempt          integer not null default 1,
    after_run_id     integer,           -- the failure that it retries, or the success that it follows
    missing_kind     text,              -- of the library for which it failed
    -- A script chooses it, so it is never a URL, a path, a file, an option or a version. With
    -- six digits it is more likely a token or a telephone's number.
    missing_library  text constraint missing_library_is_a_registry_name check (
        (missing_kind is null) = (missing_library is null)
        and length(cast(missing_library as blob)) = length(missing_library)
        and missing_library not glob '*[0-9]*[0-9]*[0-9]*[0-9]*[0-9]*[0-9]*'
        and length(missing_library) <= 64 and case
            when missing_library is null then true
            when missing_library glob '*.tgz' or missing_library glob '*.tar'
                or missing_library glob '*.tar.gz' then false
            when missing_kind = 'python'
                then missing_library glob '[a-z0-9]*' and missing_library not glob '*[^a-z0-9-]*'
            when missing_kind <> 'node' then false
            when missing_library glob '@[a-z0-9]*/[a-z0-9]*'
                then missing_library not glob '*/*/*' and missing_library not glob '@*[^a-z0-9._/-]*'
            else missing_library glob '[a-z0-9]*' and missing_library not glob '*[^a-z0-9._-]*'
        end
    ),
    constraint run_state_is_known check (state in (
        'queued', 'running',
        'succeeded', 'failed', 'timed_out', 'cancelled', 'lost',
        'missed', 'skipped'  -- occurrences that were settled without a start
    )),
    constraint run_fields_match_cause check (
        case cause
            when 'manual' then trigger_no is null and audit_key is not null
            when 'retry' then trigger_no is null
            when 'follow' then trigger_no is null
            else cause in ('schedule', 'boot') and trigger_no is not null
                and trigger_revision is not null and audit_key is null
        end
        and (after_run_id is not null) = (cause in ('retry', 'follow'))
        and case cause when 'retry' then attempt > 1 else attempt = 1 end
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
            when state = 'failed' then coalesce(exit_code <> 0, false) or reason is not null
            else exit_code is null or (started_at_ms is not null and finished_at_ms is not null)
        end
    ),
    -- A code, so that no command or value can be kept here.
    constraint run_reason_is_a_code
        check (reason not glob '*[^a-z_]*' and length(cast(reason as blob)) <= 40),
    constraint run_waits_out_its_delay check (
        delayed_until_ms is null
        or cause in ('schedule', 'retry') and started_at_ms >= delayed_until_ms
    ),
    constraint key_is_positive check (run_id >= 1)
) strict;

create unique index occurrence_is_admitted_once on runs (task_key, trigger_no, scheduled_at_ms)
where cause = 'schedule';
create unique index failure_is_retried_once on runs (after_run_id) where cause = 'retry';
create unique index success_is_followed_once on runs (after_run_id, task_key) where cause = 'follow';
create index runs_of_task on runs (task_key);
create index live_runs on runs (task_key, state) where finished_at_ms is null;
create index runs_by_end on runs (finished_at_ms) where finished_at_ms is not null;
create index lost_runs on runs (may_live_until_ms) where may_live_until_ms is not null;
create index unsuccessful_runs on runs (run_id, state)
where state not in ('queued', 'running', 'succeeded');

create trigger runs_guard before insert on runs
begin
    select raise(abort, 'run_id_is_unique') from runs where run_id = new.run_id;
    select raise(abort, 'occurrence_is_admitted_once')
    from runs
    where cause = 'schedule' and new.cause = 'schedule' and task_key = new.task_key
      and trigger_no = new.trigger_no and scheduled_at_ms = new.scheduled_at_ms;
    select raise(abort, 'failure_is_retried_once')
    from runs where cause = 'retry' and new.cause = 'retry' and after_run_id = new.after_run_id;
    select raise(abort, 'success_is_followed_once')
    from runs
    where cause = 'follow' and new.cause = 'follow' and after_run_id = new.after_run_id
      and task_key = new.task_key;
    select raise(abort, 'time_is_the_databases')
    from clock
    where new.admitted_at_ms <> now_ms or new.finished_at_ms <> now_ms
       or new.scheduled_at_ms > now_ms;
    select raise(abort, 'run_follows_its_states')
    where new.state <> 'queued' and new.state <> 'missed' and new.state <> 'skipped'
       or new.cause <> 'manual' and new.node is not null;
    select raise(abort, 'run_is_due')
    where new.cause <> 'manual' and new.after_run_id is null and not exists (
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
            where audit_key = new.audit_key and task_key = new.task_key
              and revision = new.task_revision and iif(
                  new.node is null,
                  operation = 'task.start', operation = 'task.run' and task_id = target
              )
        )
    );
    select raise(abort, 'requested_task_may_run') from task_obstacles
    where new.cause = 'manual' and task_key = new.task_key and obstacle is not null;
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
        new.scheduled_at_ms, new.admitted_at_ms, new.attempt, new.after_run_id, new.passed_over
    ) is not (
        old.run_id, old.task_key, old.cause, old.trigger_no, old.trigger_revision, old.audit_key,
        old.scheduled_at_ms, old.admitted_at_ms, old.attempt, old.after_run_id, old.passed_over
    ) or new.node is not coalesce(old.node, new.node) or new.stop_requested < old.stop_requested
      or (old.state <> 'queued' or new.state <> 'running')
        and (new.task_revision, new.secret_ref, new.started_at_ms, new.sandbox)
            is not (old.task_revision, old.secret_ref, old.started_at_ms, old.sandbox);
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
        from startable_runs as task
        join execution_revisions as execution using (execution_key)
        join current_environments as newest using (project_id)
        where run_id = new.run_id and revision = new.task_revision
          and newest.secret_ref is new.secret_ref
          and (overlap = 'allow' or not exists (
              select 1 from runs_alive where task_key = new.task_key
          ))
    );
end;

-- A trigger of its own, which SQLite compiles only for a statement that sets this column.
create trigger runs_start_in_their_sandbox after update of started_at_ms, sandbox on runs
when old.state = 'queued' and new.state = 'running'
begin
    select raise(abort, 'run_starts_in_its_sandbox') from task_sandboxes
    where task_key = new.task_key and revision = new.task_revision and sandbox is not new.sandbox;
end;

create trigger runs_delete_guard before delete on runs
begin
    -- Once the row is gone, only the cursor keeps its occurrence from being admitted again.
    select raise(abort, 'only_settled_runs_are_pruned')
    where old.finished_at_ms is null or old.cause = 'schedule' and old.scheduled_at_ms > (
        select cursor_ms from triggers where task_key = old.task_key and trigger_no = old.trigger_no
    ) or exists (select 1 from failures_being_retried where run_id = old.run_id);
end;

-- This view shows the runs, with each one's Project and task id.
create view run_history as
select run.*, task.project_id, task.task_id
from runs as run cross join tasks as task using (task_key);

create view runs_alive as
-- This view lists the runs whose processes may exist. Once its lease has ended, a run is in doubt.
select task_key, lease_until_ms < now_ms as is_in_doubt from runs, clock
where state = 'running' and finished_at_ms is null
union all
select task_key, true from runs, clock where may_live_until_ms between now_ms and now_ms + 30000
union all
-- After a step that time says nothing, so a lost run gets the whole minute that its node may need.
-- With > 0, and not IS NOT NULL, the planner takes the index lost_runs.
select task_key, true from clock cross join clock_mark cross join runs as lost
-- A step back shows at once, before any node has noted it.
where (now_ms between stepped_at_ms and stepped_at_ms + 60000 or latest_ms > now_ms + 5000)
  and may_live_until_ms > 0
  and not exists (
      select 1 from runs
      where task_key = lost.task_key and run_id > lost.run_id and started_at_ms is not null
  );

create view task_logs as
-- This view shows what the name of a task's logs is made from.
select head.task_key, head.project_id, number, log_name, command as program
from tasks as head
cross join task_numbers using (task_key, project_id)
cross join task_revisions using (task_key, revision)
cross join execution_revisions using (execution_key);

create view run_logs as
-- This view lists the runs that started, each of which has a log on its node.
select
    run_id, task_key, project_id, state, exit_code, node, admitted_at_ms, started_at_ms,
    finished_at_ms
from runs cross join tasks using (task_key) where started_at_ms is not null;

-- This view shows the runs of every Project, each with its task's id, name and shortest handle.
create view run_overview as
select run.*, task.project_id, task.task_id, head.name as task_name, handle as task_handle
from runs as run
cross join tasks as task using (task_key)
cross join task_revisions as head on head.task_key = task.task_key and head.revision = task.revision
cross join task_handles using (task_key);

-- This view counts the queued and the running runs of each task.
create view live_run_counts as
select project_id, task_key, state, count(*) as count
from runs indexed by live_runs cross join tasks using (task_key)
where finished_at_ms is null
group by project_id, task_key, state;

-- This view sorts the states of a run into kinds. It is the one definition of a failure.
create view run_states (state, kind) as
values
    ('queued', 'active'), ('running', 'active'),
    ('succeeded', 'succeeded'),
    ('failed', 'failed'), ('timed_out', 'failed'), ('lost', 'failed'),
    ('cancelled', 'unfinished'), ('skipped', 'unfinished'), ('missed', 'unfinished');

-- This view lists the states that count as a failure.
create view failed_states as
select state from run_states where kind = 'failed';
