-- The random delay. A run waits it out in the queue, where it holds no process and no slot.

create view delayable_executions as
-- Those that begin with a script and no word after it, such as `now`.
select execution_key, script
from (
    select execution_key, mode, args_json, script, ltrim(substr(line, length(script) + 1)) as rest
    from (
        select *, iif(kind = 'direct', line, substr(line, 1, instr(line || ' ', ' ') - 1)) as script
        from (
            select *, iif(kind = 'direct', command, ltrim(substr(command, 6))) as line
            from execution_revisions where kind = 'direct' or command glob 'task *'
        )
    )
)
where mode = 'plain' and args_json = '[]'
  and (rest = '' or rest glob '[|&;<>#]*' or rest glob '[0-9]>*' or rest glob '-- *');

create view random_delays as
-- One row for each Project that has one. A list has a comma at each end, or is null.
select
    project_id, cast(max(iif(name = 'random-delay', value, null)) as integer) as longest_ms,
    ',' || max(iif(name = 'random-delay-extensions', value, null)) || ',' as extensions,
    ',' || max(iif(name = 'random-delay-ignored-minutes', value, null)) || ',' as ignored_minutes
from current_settings group by project_id having longest_ms is not null;

create view delay_runs (claims_json) as
-- Follows admit_runs in its transaction. Each claim goes on with the occurrence, and its minute of
-- the hour. A delay ends before the trigger's next occurrence.
select null where false;

create trigger delay_runs_body instead of insert on delay_runs
when exists (select 1 from random_delays)
begin
    update runs
    set delayed_until_ms = min(
        admitted_at_ms + 1 + abs(random() % drawn.longest_ms),
        coalesce(drawn.next_ms - 1000, 1 << 62)
    )
    from (
        select run.run_id, delay.longest_ms, claim.value ->> 3 as next_ms
        from random_delays as delay
        cross join json_each(new.claims_json) as claim
        cross join runs as run
            on run.cause = 'schedule' and run.task_key = claim.value ->> 0
           and run.trigger_no = claim.value ->> 1 and run.scheduled_at_ms = claim.value ->> 4
        cross join task_revisions as task
            on task.task_key = run.task_key and task.revision = run.task_revision
        cross join delayable_executions using (execution_key)
        where task.project_id = delay.project_id
          and run.state = 'queued' and run.delayed_until_ms is null
          and not instr(coalesce(ignored_minutes, ''), ',' || (claim.value ->> 5) || ',')
          and exists (
              select 1 from json_each('["js", "mjs", "py", "pyc", "ts", "sh"]') as known
              where script glob '*.' || known.value
                and coalesce(instr(extensions, ',' || known.value || ','), true)
          )
        limit -1 offset 0
    ) as drawn
    where runs.run_id = drawn.run_id;
end;

drop view run_queue;
create view run_queue as
-- What is to be done with each queued run that cannot wait: the oldest, a node's own, and those of
-- a task that is running. The rest of a long queue is not judged at every start.
select
    run.run_id, run.task_key, run.node, task.project_id, task.revision,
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
from runs as run indexed by live_runs
left join tasks as head using (task_key)
left join task_revisions as task
    on task.task_key = head.task_key and task.revision = head.revision
   and exists (select 1 from startable_runs where run_id = run.run_id)
where run.state = 'queued' and run.finished_at_ms is null
  and coalesce(run.delayed_until_ms, 0) <= (select now_ms from clock) and (
    run.run_id in (
        select run_id from runs indexed by live_runs
        where state = 'queued' and finished_at_ms is null
          and coalesce(delayed_until_ms, 0) <= (select now_ms from clock)
        order by run_id limit 256
    ) or run.node is not null or run.task_key in (
        select task_key from runs where state = 'running' and finished_at_ms is null
    )
);
