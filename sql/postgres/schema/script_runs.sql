-- Runs of a script that have no task, as `script run` and the editor start them. They have no
-- queue, retry or notification, and their words are not kept.
--
-- Where a run's id is needed theirs is 0, which no task's run has. The node tells them apart,
-- since each has a process of its own. Its subject is run/0/AUDIT_KEY.

create table script_runs (
    audit_key      bigint  not null,
    project_id     text    collate "C" not null,
    path           text    collate "C" not null,  -- among the scripts
    task_key       bigint,  -- a task of that script, whose sandbox it takes
    started_at_ms  bigint  not null,
    lease_until_ms bigint  not null,
    node           text,
    node_login     text,
    sandbox        text,
    stop_requested boolean not null default false,
    state          text    not null default 'running',
    reason         text,
    exit_code      integer,
    finished_at_ms bigint,
    constraint script_run_is_authorized primary key (audit_key),
    constraint script_run_fields_match_state check (
        state in ('running', 'succeeded', 'failed', 'timed_out', 'cancelled')
        and (finished_at_ms is null) = (state = 'running')
        and (state <> 'succeeded' or coalesce(exit_code = 0, false))
    ),
    constraint script_run_reason_is_a_code check (reason ~ '^[a-z_]{0,40}$')
);
comment on table script_runs is
    'Each row is one run of a script with no task. It is kept for 30 days.';

create index live_script_runs on script_runs (project_id) where finished_at_ms is null;

create function script_runs_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('script_run_is_authorized')
    where new.node is not null or not exists (
        select from current_authority
        where audit_key = new.audit_key and project_id = new.project_id and operation = 'script.run'
    );
    perform refuse('script_run_begins_now') from clock, lease
    where (new.state, new.stop_requested) <> ('running', false) or new.sandbox is not null
       or new.started_at_ms not between now_ms - 60000 and now_ms
       or new.lease_until_ms not between now_ms and lease.lease_until_ms;
    perform refuse('script_runs_are_few')
    where (
        select count(*) from script_runs, clock
        where project_id = new.project_id and finished_at_ms is null and lease_until_ms >= now_ms
    ) >= 8;
    return new;
end $$;
comment on function script_runs_guard is
    'This guard checks that a run of a script was allowed and begins now, and that its Project '
    'has room for it.';

create trigger guard before insert on script_runs
for each row execute function script_runs_guard();

create function script_runs_update_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    perform refuse('script_run_keeps_its_facts')
    where old.finished_at_ms is not null or new.stop_requested < old.stop_requested
       or (new.audit_key, new.project_id, new.path, new.task_key, new.started_at_ms)
           is distinct from (old.audit_key, old.project_id, old.path, old.task_key, old.started_at_ms)
       or old.node is not null and (new.node, new.node_login, new.sandbox)
           is distinct from (old.node, old.node_login, old.sandbox);
    perform refuse('time_is_the_databases') from clock where new.finished_at_ms <> now_ms;
    if old.node is null and new.node is not null then
        perform refuse('script_run_starts_in_its_sandbox') from script_run_sandboxes
        where audit_key = new.audit_key and sandbox is distinct from new.sandbox;
    end if;
    return new;
end $$;
comment on function script_runs_update_guard is
    'This guard lets a run of a script start once, in its sandbox, and end once, at the '
    'database''s time.';

create trigger update_guard before update on script_runs
for each row execute function script_runs_update_guard();

create function script_runs_delete_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('script_run_is_kept_for_30_days')
    where not exists (select from expired_script_runs where audit_key = old.audit_key);
    return old;
end $$;
comment on function script_runs_delete_guard is
    'This guard lets a run of a script be deleted only once it has expired.';

create trigger delete_guard before delete on script_runs
for each row execute function script_runs_delete_guard();

create trigger kept before truncate on script_runs
execute function refuse_change('script_run_is_kept_for_30_days');

create view expired_script_runs as
select project_id, audit_key
from script_runs join audit_events using (audit_key, project_id), clock, script_limits
where occurred_at_ms < now_ms - kept_ms and lease_until_ms < now_ms - kept_ms;
comment on view expired_script_runs is
    'This view lists the runs of scripts that ended, or were lost, over 30 days ago.';

create view script_run_places as
select run.audit_key, subscription_id, place
from script_runs as run join subscription_places using (project_id)
where substr(path || '/', 1, length(place) + 1) = place || '/';
comment on view script_run_places is
    'This view lists the subscriptions'' folders and single files in which the script of each run '
    'lies.';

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
        select sandbox_of(task_key, revision) from tasks
        where task_key = run.task_key and project_id = run.project_id
    ),
    (select 'project' from sandboxed_projects where project_id = run.project_id)
) as sandbox
from script_runs as run;
comment on view script_run_sandboxes is
    'This view gives each run of a script the sandbox that a task of that script would run in now, '
    'or null.';

create view script_run_overview with (security_barrier) as
select
    audit_key as id, 0 as run_id, project_id, path, sandbox, node, stop_requested,
    run.reason, exit_code,
    case when state = 'running' and lease_until_ms < now_ms then 'lost' else state end as state,
    subject_id as started_by, started_at_ms as admitted_at_ms, started_at_ms, finished_at_ms
from script_runs as run join audit_events using (audit_key, project_id), clock
where project_id = any ((select projects_with_readable_scripts())::text[]);
comment on view script_run_overview is
    'This view shows the runs of scripts. One whose lease has ended is lost.';

create view revoked_script_runs as
select audit_key from script_runs join audit_events as event using (audit_key, project_id)
where finished_at_ms is null and not exists (
    select 1 from current_bindings join role_permissions using (role)
    where project_id = event.project_id and subject_id = event.subject_id
      and permission = 'code.write' and subject_id in (table living_logins)
);
comment on view revoked_script_runs is
    'This view lists the unfinished runs of scripts whose starter may no longer write code.';

create function begin_script_run(
    event_id uuid, project_id text, target text, path text, task_key bigint
) returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'script.run', project_id, target);
    delete from script_runs where audit_key in (
        select expired.audit_key
        from expired_script_runs as expired join current_authority using (project_id)
    );
    insert into script_runs (audit_key, project_id, path, task_key, started_at_ms, lease_until_ms)
    select audit_key, project_id, $4, $5, now_ms, lease_until_ms
    from current_authority, clock, lease;
    select * from audit_events where event_id = $1;
$$;
comment on function begin_script_run is
    'This routine audits a run of a script, which a node then claims.';

create function claim_script_run(id bigint, node text) returns void
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    update script_runs
    set node = $2, node_login = session_user,
        sandbox = (select sandbox from script_run_sandboxes where audit_key = $1)
    where audit_key = $1 and node is null and finished_at_ms is null and (
        works_for_every_project()
        or session_user = (select subject_id from audit_events where audit_key = $1)
    );
$$;
comment on function claim_script_run is
    'This routine gives a run of a script to the first node that asks. A person is a node only '
    'for what she has started.';

create function renew_script_run(node text) returns void
language sql security definer set search_path = ql3, pg_temp as $$
    -- DROP ROLE fires no trigger, so the end of the starter's login is noticed here.
    update script_runs
    set lease_until_ms = (table lease),
        stop_requested = stop_requested or audit_key in (table revoked_script_runs)
    where node = $1 and node_login = session_user and finished_at_ms is null;
$$;
comment on function renew_script_run is
    'This routine extends the lease of the run of a script that this login''s node holds. It flags '
    'the run to stop if its starter is no longer a login.';

create function finish_script_run(node text, state text, reason text, exit_code integer)
returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update script_runs set state = $2, reason = $3, exit_code = $4, finished_at_ms = (table clock)
    where node = $1 and node_login = session_user and finished_at_ms is null;
$$;
comment on function finish_script_run is
    'This routine records the ending of the run of a script that this login''s node holds.';

create function stop_script_run(event_id uuid, project_id text, target text, id bigint)
returns audit_events
language sql security definer set search_path = ql3, pg_temp as $$
    select record_decision(event_id, 'script.stop', project_id, target);
    update script_runs set stop_requested = true
    where audit_key = $4 and finished_at_ms is null
      and project_id = (select project_id from current_authority);
    select * from audit_events where event_id = $1;
$$;
comment on function stop_script_run is 'This routine flags a run of a script, for its node to stop.';
