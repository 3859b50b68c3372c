-- Searching the audit trail. An index answers each of these views for one task or one subject.

create view task_names as
select tasks.project_id, tasks.task_id, number, name, task_key
from tasks join task_revisions using (task_key, revision) left join task_numbers using (task_key);
comment on view task_names is
    'This view shows what each task can be called by.';

create view task_events (project_id, task_id, audit_key) as
select task.project_id, task.task_id, revised.audit_key
from tasks as task join task_revisions as revised using (task_key)
union all
select project_id, task_id, audit_key from tasks join event_tasks using (task_key)
union all
select project_id, task_id, audit_key from tasks join run_acts using (task_key)
union all
-- A refusal names tasks as its caller did: by id, number or name, with commas between them.
select task.project_id, task.task_id, event.audit_key
from task_names as task join audit_events as event using (project_id)
where outcome <> 'allowed' and not exists (select 1 from event_tasks where audit_key = event.audit_key)
  and case
      when operation = 'run.stop'
          then target in (select cast(run_id as text) from runs where task_key = task.task_key)
      when operation like 'task.%' and operation <> 'task.add' or operation = 'code.write' then exists (
          select 1 from (
              select name from task_revisions
              where task_key = task.task_key and audit_key < event.audit_key
              order by revision desc limit 1
          ) as at_that_time
          where strpos(', ' || target || ', ', ', ' || task.task_id || ', ') > 0
             or strpos(', ' || target || ', ', ', ' || task.number || ', ') > 0
             or strpos(', ' || target || ', ', ', ' || at_that_time.name || ', ') > 0
      )
  end;
comment on view task_events is
    'This view lists the events that revised, started or stopped each task, those of its script, and '
    'the refusals that named it. An event may be listed twice.';

create view subject_events as
select *, to_timestamp(occurred_at_ms / 1000.0) as occurred_at
from (
    select subject_id, occurred_at_ms, audit_key from audit_events as event
    where not exists (select 1 from run_acts where audit_key = event.audit_key and call_key is not null)
    union all
    select asked.subject_id, event.occurred_at_ms, event.audit_key
    from audit_events as asked
    join run_acts as act on act.call_key = asked.audit_key
    join audit_events as event on event.audit_key = act.audit_key
    where asked.operation = 'ql.call'
) as filed;
comment on view subject_events is
    'This view lists the events of each subject, as attributed_events names it.';

create view operation_kinds as
select operation, case
    when operation in ('task.run', 'task.start', 'task.stop', 'task.dismiss') then 'runs'
    when word in ('run', 'log') then 'runs'
    when word = 'task' then 'tasks'
    when word = 'env' then 'envs'
    when word in ('script', 'hook', 'config', 'library', 'code') then 'scripts'
    when word in ('subscription', 'source', 'ql') then 'subscriptions'
    when word in ('setting', 'channel', 'notify') then 'settings'
    when word in ('user', 'role', 'app', 'grant') then 'access'
    else 'upkeep'
end as kind
from (select operation, split_part(operation, '.', 1) as word from operations) as named;
comment on view operation_kinds is
    'This view sorts the operations into the kinds by which the trail is filtered.';

create view audit_names with (security_barrier) as
select * from (
    select project_id, 'task' as kind, task_id as item, number, name, false as is_removed
    from task_names
    union all
    select project_id, 'subscription', cast(subscription_id as text), subscription_id,
        coalesce(name, alias), removed
    from subscription_revisions as newest
    where revision = (
        select max(revision) from subscription_revisions
        where project_id = newest.project_id and subscription_id = newest.subscription_id
    )
    union all
    select project_id, 'user', subject_id, null, subject_id, false from current_bindings
    union all
    select distinct project_id, 'app', client_id, null::bigint, name, false from app_revisions
) as named
where project_id = any (array(select project_id from allowed_operations('audit.read')));
comment on view audit_names is
    'This view names what the events of the caller''s Projects can be about, also what has been '
    'removed since.';

create function audit_page(
    project_id text, before_audit_key bigint, most integer, utc_offset_ms bigint default 0,
    since_ms bigint default 0, until_ms bigint default 9223372036854775807, by_subject text default null,
    of_task text default null, of_kind text default null, unfolded text default null
)
returns table (
    event audit_trail, times bigint, first_at_ms bigint, older_key bigint, things_json text,
    thing_count bigint, secret_ref text, by_script text, script_started_by text
)
language plpgsql stable security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_generic_plan set enable_bitmapscan = off set enable_seqscan = off as $$
#variable_conflict use_column
declare
    first_key bigint := 0;
    last_key bigint := 9223372036854775807;
begin
    if not exists (select from allowed_operations('audit.read') where project_id = $1) then
        return;
    end if;
    if since_ms > 0 then
        select min(audit_key + 0), max(audit_key + 0) into first_key, last_key from audit_events
        where occurred_at_ms >= since_ms and occurred_at_ms < until_ms;
    end if;
    return query
    with matching as not materialized (
        select
            audit_key, occurred_at_ms, (occurred_at_ms + utc_offset_ms) / 86400000 as day_no,
            operation, outcome,
            -- Nothing that a person did is folded.
            case
                when unfolded is not null or strpos(subject_id, '/') = 0 then audit_key::text
                else coalesce('task/' || by_task, subject_id)
            end as doer
        from readable_audit_events
        where coalesce(project_id = $1, true)
          and occurred_at_ms + 0 >= since_ms and occurred_at_ms + 0 < until_ms
          and (
              by_subject is null
              or by_subject = case when subject_id like 'run/%' then 'run' else subject_id end
          )
          and (of_task is null or audit_key in (
              select audit_key from task_events where project_id = $1 and task_id = of_task
          ))
          and (
              of_kind is null or of_kind = 'refused' and outcome <> 'allowed'
              or operation in (select operation from operation_kinds where kind = of_kind)
          )
          and (unfolded is null or operation = unfolded)
    ),
    -- The work is bounded by taking only the whole days that the next 1,200 events fall on.
    days as materialized (
        select
            min(day_no) * 86400000 - utc_offset_ms as start_ms,
            (max(day_no) + 1) * 86400000 - utc_offset_ms as end_ms,
            case when count(*) = 1200 then min(audit_key) end as last_seen_key
        from (
            select day_no, audit_key from matching
            where audit_key < before_audit_key and audit_key between first_key and last_key
            order by audit_key desc limit 1200
        ) as next_events
    ),
    lines as materialized (
        select max(audit_key) as audit_key, count(*) as times, min(occurred_at_ms) as first_at_ms
        from matching
        where occurred_at_ms >= (select start_ms from days) and occurred_at_ms < (select end_ms from days)
        group by day_no, doer, operation, outcome having max(audit_key) < before_audit_key
        order by 1 desc limit most
    )
    select
        row(shown.*)::audit_trail, lines.times, lines.first_at_ms,
        (
            select audit_key from matching
            where audit_key < (select last_seen_key from days) and audit_key >= first_key
              and occurred_at_ms not between (select start_ms from days) and (select end_ms - 1 from days)
            order by audit_key desc limit 1
        ),
        things.listed, things.counted,
        (select secret_ref::text from environments where audit_key = lines.audit_key),
        script_run.target::text, script_run.subject_id::text
    from lines
    cross join lateral (select * from audit_trail where audit_key = lines.audit_key offset 0) as shown
    left join audit_events as script_run
        on script_run.audit_key = substring(shown.subject_id from '^run/0/([0-9]{1,18})')::bigint
    cross join lateral (
        select (json_agg(json_build_array(item, name)) filter (where place <= 3))::text as listed,
            count(*) as counted
        from (
            select item, min(name) as name, row_number() over (order by item) as place from event_rows
            where audit_key = lines.audit_key
              and replace(kind, 'run', 'task') = split_part(shown.operation, '.', 1)
              and (kind, item) <> ('grant', 'key')  -- the secret with which names are sealed
            group by item
        ) as written
    ) as things
    order by lines.audit_key desc;
end $$;
comment on function audit_page is
    'This function returns a page of the events that the acting user may read, newest first: those '
    'of one Project, and those outside any. What one app, task or node did alike on one day is one '
    'row. If a page is short and more events remain, older_key is the next one.';
