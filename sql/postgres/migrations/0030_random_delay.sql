-- The random delay. A run waits it out in the queue, where it holds no process and no slot.

set local search_path = ql3, pg_temp;

create view delayable_executions as
select execution_key, case kind
    when 'direct' then command
    else substring(command from '^task +([^ ]+) *(?:$|[|&;<>#]|[0-9]>|-- )')
end as script
from execution_revisions where mode = 'plain' and args_json = '[]';
comment on view delayable_executions is
    'Those that begin with a script and no word after it, such as `now`. For others it is null.';

create view random_delays as
select
    project_id, (max(value) filter (where name = 'random-delay'))::bigint as longest_ms,
    string_to_array(max(value) filter (where name = 'random-delay-extensions'), ',') as extensions,
    string_to_array(max(value) filter (where name = 'random-delay-ignored-minutes'), ',')
        as ignored_minutes
from current_settings
group by project_id having count(value) filter (where name = 'random-delay') > 0;
comment on view random_delays is 'One row for each Project that has one.';

create function delay_runs(claims_json jsonb) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
begin
    if not exists (select from random_delays) then
        return;
    end if;
    update runs
    set delayed_until_ms = least(
        admitted_at_ms + 1 + floor(random() * drawn.longest_ms), drawn.next_ms - 1000
    )
    from (
        select run_id, longest_ms, (claim ->> 3)::bigint as next_ms
        from jsonb_array_elements(claims_json) as claim, lateral (
            select run_id, project_id, substring(script from '\.(m?js|pyc?|ts|sh)$') as extension
            from runs as run
            join task_revisions as task
                on task.task_key = run.task_key and task.revision = run.task_revision
            join delayable_executions using (execution_key)
            where cause = 'schedule' and run.task_key = (claim ->> 0)::bigint
              and trigger_no = (claim ->> 1)::integer and scheduled_at_ms = (claim ->> 4)::bigint
              and admitted_at_ms = (table clock)
            offset 0
        ) as admitted
        join random_delays using (project_id)
        where coalesce(extension = any (extensions), extension is not null)
          and (claim ->> 5 = any (ignored_minutes)) is not true
    ) as drawn
    where runs.run_id = drawn.run_id and state = 'queued' and delayed_until_ms is null;
end $$;
comment on function delay_runs is
    'Follows admit_runs in its transaction. Each claim goes on with the occurrence, and its minute '
    'of the hour. A delay ends before the trigger''s next occurrence.';

create or replace view run_queue as
select
    run.run_id, run.task_key, run.node, run.node_login, task.project_id, task.revision,
    case
        when task.task_key is null then 'cancel'
        when run.task_key not in (select task_key from runs_alive) then 'start'
        else (
            select case
                when overlap = 'allow' then 'start'
                when run.task_key in (select task_key from runs_alive where is_in_doubt) then 'wait'
                else overlap
            end
            from execution_revisions where execution_key = task.execution_key
        )
    end as verdict
from runs as run
left join lateral (
    select * from startable_runs where run_id = run.run_id offset 0
) as task on true
where run.state = 'queued' and run.finished_at_ms is null
  and coalesce(run.delayed_until_ms, 0) <= (table clock) and (
    run.run_id in (
        select run_id from runs where state = 'queued' and finished_at_ms is null
          and coalesce(delayed_until_ms, 0) <= (table clock)
        order by run_id + 0 limit 256  -- not by the primary key, past every finished run
    ) or run.node is not null or run.task_key in (
        select task_key from runs where state = 'running' and finished_at_ms is null
    )
);

-- With the task's number, which a script finds in $ID.
drop function runs_of_node;
create function runs_of_node(node text)
returns table (
    run_id bigint, state text, stop_requested boolean, admitted_at_ms bigint, secret_ref text,
    project_id text, task_id text, spec_json text, number bigint
)
language sql stable security definer set search_path = ql3, pg_temp as $$
    select
        run_id, state, stop_requested, admitted_at_ms, secret_ref, project_id, task_id, spec_json,
        (select number from task_numbers where task_key = run.task_key)
    from runs as run
    join task_revisions as task
        on task.task_key = run.task_key and task.revision = run.task_revision
    join execution_revisions using (execution_key)
    where finished_at_ms is null and run.node = $1 and node_login = session_user;
$$;
