-- Runs of a script that have no task, as `script run` and the editor start them. They have no
-- queue, retry or notification, and their words are not kept.
--
-- Where a run's id is needed theirs is 0, which no task's run has. The node tells them apart,
-- since each has a process of its own. Its subject is run/0/AUDIT_KEY.

-- Each row is one run of a script with no task. It is kept for 30 days.
create table script_runs (
    audit_key      integer not null,
    project_id     text    not null,
    path           text    not null,  -- among the scripts
    task_key       integer,           -- a task of that script, whose sandbox it takes
    started_at_ms  integer not null,
    lease_until_ms integer not null,
    node           text,
    sandbox        text,
    stop_requested integer not null default false,
    state          text    not null default 'running',
    reason         text,
    exit_code      integer,
    finished_at_ms integer,
    constraint script_run_is_authorized primary key (audit_key),
    constraint script_run_fields_match_state check (
        state in ('running', 'succeeded', 'failed', 'timed_out', 'cancelled')
        and (finished_at_ms is null) = (state = 'running')
        and (state <> 'succeeded' or coalesce(exit_code = 0, false))
    ),
    constraint script_run_reason_is_a_code
        check (reason not glob '*[^a-z_]*' and length(cast(reason as blob)) <= 40)
) strict;

create index live_script_runs on script_runs (project_id) where finished_at_ms is null;

create trigger script_runs_guard before insert on script_runs
begin
    select raise(abort, 'script_run_is_authorized')
    where new.node is not null or exists (select 1 from script_runs where audit_key = new.audit_key)
       or not exists (
           select 1 from current_authority
           where audit_key = new.audit_key and project_id = new.project_id and operation = 'script.run'
       );
    select raise(abort, 'script_run_begins_now') from clock, lease
    where (new.state, new.stop_requested) <> ('running', false) or new.sandbox is not null
       or new.started_at_ms not between now_ms - 60000 and now_ms
       or new.lease_until_ms not between now_ms and lease.lease_until_ms;
    select raise(abort, 'script_runs_are_few')
    where (
        select count(*) from script_runs, clock
        where project_id = new.project_id and finished_at_ms is null and lease_until_ms >= now_ms
    ) >= 8;
end;

create trigger script_runs_update_guard before update on script_runs
begin
    select raise(abort, 'script_run_keeps_its_facts')
    where old.finished_at_ms is not null or new.stop_requested < old.stop_requested
       or (new.audit_key, new.project_id, new.path, new.task_key, new.started_at_ms)
           is not (old.audit_key, old.project_id, old.path, old.task_key, old.started_at_ms)
       or old.node is not null and (new.node, new.sandbox) is not (old.node, old.sandbox);
    select raise(abort, 'time_is_the_databases') from clock
    where new.finished_at_ms <> now_ms;
end;

create trigger script_runs_delete_guard before delete on script_runs
begin
    select raise(abort, 'script_run_is_kept_for_30_days')
    where not exists (select 1 from expired_script_runs where audit_key = old.audit_key);
end;

-- A trigger of its own, which SQLite compiles only for a statement that sets these columns.
create trigger script_runs_start_in_their_sandbox after update of node, sandbox on script_runs
when old.node is null and new.node is not null
begin
    select raise(abort, 'script_run_starts_in_its_sandbox') from script_run_sandboxes
    where audit_key = new.audit_key and sandbox is not new.sandbox;
end;

-- This view lists the runs of scripts that ended, or were lost, over 30 days ago.
create view expired_script_runs as
select project_id, audit_key
from script_runs join audit_events using (audit_key, project_id), clock, script_limits
where occurred_at_ms < now_ms - kept_ms and lease_until_ms < now_ms - kept_ms;

-- This view lists the subscriptions' folders and single files in which the script of each run lies.
create view script_run_places as
select run.audit_key, subscription_id, place
from script_runs as run join subscription_places using (project_id)
where substr(path || '/', 1, length(place) + 1) = place || '/';

-- This view gives each run of a script the sandbox that a task of that script would run in now, or
-- null.
create view script_run_sandboxes as
select audit_key, coalesce(
    (
        select sandbox from sandbox_places
        where project_id = run.project_id
          and place in (select place from script_run_places where audit_key = run.audit_key)
          and (project_id, sandbox) not in (select project_id, holder from trusted_holders)
        order by length(place) desc limit 1
    ),
    (
        select sandbox from current_task_sandboxes
        where task_key = run.task_key and project_id = run.project_id
    ),
    (select 'project' from sandboxed_projects where project_id = run.project_id)
) as sandbox
from script_runs as run;

-- This view shows the runs of scripts. One whose lease has ended is lost.
create view script_run_overview as
select
    audit_key as id, 0 as run_id, project_id, path, sandbox, node, stop_requested,
    run.reason, exit_code,
    case when state = 'running' and lease_until_ms < now_ms then 'lost' else state end as state,
    subject_id as started_by, started_at_ms as admitted_at_ms, started_at_ms, finished_at_ms
from script_runs as run join audit_events using (audit_key, project_id), clock;

-- This view lists the unfinished runs of scripts whose starter may no longer write code.
create view revoked_script_runs as
select audit_key from script_runs join audit_events as event using (audit_key, project_id)
where finished_at_ms is null and not exists (
    select 1 from current_bindings join role_permissions using (role)
    where project_id = event.project_id and subject_id = event.subject_id
      and permission = 'code.write'
);

-- This routine audits a run of a script, which a node then claims.
create view begin_script_run (event_id, subject_id, project_id, target, path, task_key) as
select null, null, null, null, null, null where false;

create trigger begin_script_run_body instead of insert on begin_script_run
begin
    insert into record_decision
    values (new.event_id, 'script.run', new.project_id, new.subject_id, new.target);
    delete from script_runs where audit_key in (
        select expired.audit_key
        from expired_script_runs as expired join current_authority using (project_id)
    );
    insert into script_runs (audit_key, project_id, path, task_key, started_at_ms, lease_until_ms)
    select audit_key, project_id, new.path, new.task_key, now_ms, lease_until_ms
    from current_authority, clock, lease;
end;

-- This routine gives a script's run to the first node that asks.
create view claim_script_run (id, node) as
select null, null where false;

create trigger claim_script_run_body instead of insert on claim_script_run
begin
    update script_runs
    set node = new.node, sandbox = (select sandbox from script_run_sandboxes where audit_key = new.id)
    where audit_key = new.id and node is null and finished_at_ms is null;
end;

-- This routine extends the lease of the node's run of a script.
create view renew_script_run (node) as
select null where false;

create trigger renew_script_run_body instead of insert on renew_script_run
begin
    update script_runs set lease_until_ms = (select lease_until_ms from lease)
    where node = new.node and finished_at_ms is null;
end;

-- This routine records how the node's run of a script ended.
create view finish_script_run (node, state, reason, exit_code) as
select null, null, null, null where false;

create trigger finish_script_run_body instead of insert on finish_script_run
begin
    update script_runs
    set state = new.state, reason = new.reason, exit_code = new.exit_code,
        finished_at_ms = (select now_ms from clock)
    where node = new.node and finished_at_ms is null;
end;

-- This routine flags a script's run, for its node to stop.
create view stop_script_run (event_id, subject_id, project_id, target, id) as
select null, null, null, null, null where false;

create trigger stop_script_run_body instead of insert on stop_script_run
begin
    insert into record_decision
    values (new.event_id, 'script.stop', new.project_id, new.subject_id, new.target);
    update script_runs set stop_requested = true
    where audit_key = new.id and finished_at_ms is null
      and project_id = (select project_id from current_authority);
end;
