-- A run or a queued pull ends when whoever asked for it could no longer ask for it.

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
where origin.subject_id not like 'run/%';
comment on view open_requests is
    'This view lists the unfinished runs and queued pulls, with the user or app behind each.';

create view revoked_requests as
select run_id, attempt_id from open_requests as request join operations as asked using (operation)
where not exists (
    select 1 from current_bindings join role_permissions using (role)
    where project_id = request.project_id and subject_id = request.subject_id
      and permission = asked.permission and subject_id in (table living_logins)
) and not exists (
    select 1 from current_apps
    where subject_id = request.subject_id and asked.scope = any (string_to_array(scopes, ','))
);
comment on view revoked_requests is
    'This view lists the open requests that their user or app may no longer make.';

create view revoked_runs as
select run_id from revoked_requests where run_id is not null;
comment on view revoked_runs is
    'This view lists the runs among revoked_requests.';

create function end_revoked_requests() returns void
language plpgsql set jit = off set search_path = ql3, pg_temp as $$
begin
    -- A run that is ending may queue another for the same request, which only a later statement sees.
    perform from runs where run_id = any (array(table revoked_runs)) for no key update;
    update runs
    set stop_requested = true, state = case state when 'queued' then 'cancelled' else state end,
        reason = case state when 'queued' then 'request_revoked' end,
        finished_at_ms = case state when 'queued' then (table clock) end,
        lease_until_ms = case when state <> 'queued' then lease_until_ms end
    where finished_at_ms is null and not stop_requested and run_id = any (array(table revoked_runs));
    update script_runs set stop_requested = true
    where finished_at_ms is null and audit_key in (select audit_key from revoked_script_runs);
    update pull_attempts
    set stop_requested = true, state = 'cancelled', finished_at_ms = (select now_ms from clock)
    where state = 'queued' and attempt_id in (select attempt_id from revoked_requests);
end $$;
comment on function end_revoked_requests is
    'This routine does to each of revoked_runs what stop_run does, and cancels revoked pulls.';

create function end_requests_of_lost_logins() returns void
language plpgsql set jit = off set search_path = ql3, pg_temp as $$
begin
    if exists (
        select from open_requests left join runs using (run_id)
        where subject_id not like 'app/%' and subject_id not in (table living_logins)
          and stop_requested is not true
    ) then
        perform end_revoked_requests();
    end if;
end $$;
comment on function end_requests_of_lost_logins is
    'This routine ends the requests of logins that no longer exist. DROP ROLE fires no trigger, so '
    'nodes call this as they start runs and renew leases.';

create function revocations_end_runs() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform end_revoked_requests();
    return null;
end $$;
comment on function revocations_end_runs is
    'This trigger ends the revoked requests when a role or an app changes.';

create trigger end_runs after insert on role_bindings
for each row when (new.version > 1) execute function revocations_end_runs();

create trigger end_runs after insert on app_revisions
for each row when (new.revision > 1) execute function revocations_end_runs();
