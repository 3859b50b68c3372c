-- The audit trail as it is read. What an event touched comes from the rows written under it,
-- since its target is only what the caller claimed.

create view event_rows (audit_key, kind, item, name) as
select audit_key, 'task', task_id collate "C", name collate "C" from task_revisions
union all
select noted.audit_key, 'run', task_id, (
    select name from task_revisions
    where task_key = noted.task_key and audit_key < noted.audit_key order by revision desc limit 1
)
from event_tasks as noted join tasks using (task_key)
union all
select audit_key, 'setting', name, name from setting_revisions
union all
select audit_key, 'subscription', cast(subscription_id as text),
    coalesce(name, alias, cast(subscription_id as text))
from subscription_revisions
union all
select audit_key, 'role', subject_id, subject_id || coalesce(': ' || role, '') from role_bindings
union all
select audit_key, 'app', name, name from app_revisions
union all
select audit_key, 'grant', holder,
    -- A variable's item is only a digest.
    holder || ': ' || kind || case when kind in ('read', 'write') then ' ' || item else '' end
from grant_revisions
union all
select audit_key, kind, name, name from secret_revisions
where kind <> 'setting' or revision > 1  -- the first is a part of the setting's own revision
union all
select audit_key, 'library', name, name from library_revisions
union all
select audit_key, 'script', path, path from script_versions
union all
-- Its event's target is the key's id, which a reader would take for the digest.
select audit_key, 'checkpoint', key_id, 'checkpoint ' || checkpoint_no from checkpoints;
comment on view event_rows is
    'This view lists what was written under each audit event.';

create view audit_touches as
select
    audit_key,
    (select count(*) from event_rows where event_rows.audit_key = event.audit_key) as touched_count,
    (
        select string_agg(name, ', ') from (
            select name from (
                select name from event_rows where event_rows.audit_key = event.audit_key limit 10
            ) as few order by name
        ) as sorted
    ) as touched,
    (select item from event_rows where event_rows.audit_key = event.audit_key limit 1) as first_item
from audit_events as event;
comment on view audit_touches is
    'This view shows how many things each event touched, and the names of ten of them.';

create view audit_trail as
select
    event.audit_key, event.event_id,
    to_timestamp(event.occurred_at_ms / 1000.0) as occurred_at,
    event.operation, event.project_id, event.subject_id,
    case
        -- The targets of the others are an event, a plan, a file or a user, which no row replaces.
        when event.operation not in (
            'task.add', 'task.edit', 'task.enable', 'task.disable', 'task.archive', 'task.restore',
            'task.run', 'task.start', 'task.stop', 'setting.set', 'hook.set', 'hook.remove',
            'channel.set', 'channel.remove'
        ) then event.target
        when touches.touched_count = 0 then case when event.outcome <> 'allowed' then event.target end
        when touches.touched_count = 1 then touches.first_item
        when touches.touched_count <= 10 then touches.touched
        else touches.touched || ' (+' || (touches.touched_count - 10) || ')'
    end as target,
    event.outcome, event.reason,
    case when event.outcome = 'allowed' then touches.touched end as touched,
    case when event.outcome = 'allowed' then touches.touched_count else 0 end as touched_count,
    event.target as claimed_target,
    task.task_id as by_task, task.name as by_task_name, act.run_id as by_run,
    case when act.run_id is not null then coalesce(origin.subject_id, 'cronledger/serve') end
        as started_by,
    parent.run_id as started_by_run, event.judged_as,
    (
        select login_change from password_changes
        where subject_id = event.target and audit_key = event.audit_key
    ) as login_change,
    case when event.outcome <> 'allowed' then (
        select to_timestamp(until_ms / 1000.0)
        from last_refusals where audit_key = event.audit_key
    ) end as refusals_left_out_until,
    case when event.outcome <> 'allowed' then (
        select until_ms from last_refusals where audit_key = event.audit_key
    ) end as refusals_left_out_until_ms,
    event.project_version, event.binding_version, event.occurred_at_ms
from attributed_events as event
join audit_touches as touches on touches.audit_key = event.audit_key
left join run_acts as act on act.audit_key = event.audit_key
left join task_revisions as task on task.task_key = act.task_key and task.revision = act.task_revision
left join audit_events as origin on origin.audit_key = act.origin_key
left join run_acts as parent on parent.audit_key = act.request_key;
comment on view audit_trail is
    'This view shows each audit event, with what it really touched and whose act it was.';

create view readable_audit_events as
select * from audit_trail
where case
    when project_id in (select project_id from projects)
        then project_id in (select project_id from allowed_operations('audit.read'))
    else judged_as = (select acting_subject()) or exists (select from allowed_operations('user.list'))
end;
comment on view readable_audit_events is
    'This view shows the events of the acting user''s Projects, and that user''s own outside any '
    'Project. Whoever may list the users sees all of the latter, and the refusals that name a '
    'Project which is not there. It is no barrier, so it is only for those who may read audit_trail.';

create function run_actor(subject_id text)
returns table (by_task text, by_task_name text, by_run bigint, started_by text, started_by_run bigint)
language plpgsql stable security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
begin
    return query
    select by_task, by_task_name, by_run, started_by, started_by_run from readable_audit_events
    where $1 like 'run/%' and audit_key = (
        select audit_key from audit_events where subject_id = $1 order by occurred_at_ms limit 1
    );
end $$;
comment on function run_actor is
    'This function gives the task, the run and the starter behind the subject of a run, to whoever '
    'may read its events.';
