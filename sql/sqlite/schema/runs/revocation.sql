-- A run or a queued pull ends when whoever asked for it could no longer ask for it.

-- This view lists the unfinished runs and queued pulls, with the user or app behind each.
create view open_requests as
select asked.run_id, attempt_id, origin.project_id, origin.subject_id, origin.operation
from (
    select run_id, cast(null as bigint) as attempt_id, audit_key from runs where finished_at_ms is null
    union all
    select null, attempt_id, audit_key from pull_attempts
    where finished_at_ms is null and state = 'queued'
) as asked
left join run_acts as act on act.audit_key = asked.audit_key
-- What a run asks for, it asks for on behalf of whoever started it.
join audit_events as origin
    on origin.audit_key = case when act.audit_key is null then asked.audit_key else act.origin_key end
where origin.subject_id not glob 'run/*';

-- This view lists the open requests that their user or app may no longer make.
create view revoked_requests as
select run_id, attempt_id from open_requests as request join operations as asked using (operation)
where not exists (
    select 1 from current_bindings join role_permissions using (role)
    where project_id = request.project_id and subject_id = request.subject_id
      and permission = asked.permission
) and not exists (
    select 1 from current_apps
    where subject_id = request.subject_id and instr(',' || scopes || ',', ',' || asked.scope || ',')
);

-- This view lists the runs among revoked_requests.
create view revoked_runs as
select run_id from revoked_requests where run_id is not null;

-- This routine does to each of revoked_runs what stop_run does, and cancels revoked pulls.
create view end_revoked_runs (unused) as
select null where false;

create trigger end_revoked_runs_body instead of insert on end_revoked_runs
begin
    update runs
    set stop_requested = true, state = iif(state = 'queued', 'cancelled', state),
        reason = iif(state = 'queued', 'request_revoked', null),
        finished_at_ms = iif(state = 'queued', (select now_ms from clock), null),
        lease_until_ms = iif(state = 'queued', null, lease_until_ms)
    where run_id in (select run_id from revoked_runs);
    update script_runs set stop_requested = true
    where finished_at_ms is null and audit_key in (select audit_key from revoked_script_runs);
    update pull_attempts
    set stop_requested = true, state = 'cancelled', finished_at_ms = (select now_ms from clock)
    where state = 'queued' and attempt_id in (select attempt_id from revoked_requests);
end;

create trigger role_changes_end_runs after insert on role_bindings when new.version > 1
begin insert into end_revoked_runs values (null); end;

create trigger app_changes_end_runs after insert on app_revisions when new.revision > 1
begin insert into end_revoked_runs values (null); end;
