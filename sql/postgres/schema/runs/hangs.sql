-- Noticing a run that hangs, and telling of it once.
--
-- A run hangs once three later runs were skipped for it, or once it has taken over ten minutes and
-- over three times as long as any run of its task that exited with 0.

create table task_durations (
    task_key       bigint  not null,
    longest_ms     bigint,
    hangs_in_a_row integer not null default 0,
    last_hang_ms   bigint,
    constraint task_has_one_duration primary key (task_key)
);
comment on table task_durations is
    'Each row says how long a task''s runs have taken. It outlives the runs, which may be pruned.';
comment on column task_durations.longest_ms is
    'This is the duration of the longest run that exited with 0.';
comment on column task_durations.hangs_in_a_row is
    'This counts how many of the task''s last runs hung, one after another.';
comment on column task_durations.last_hang_ms is
    'This is the duration of the last run, if it hung.';

create view run_durations as
select
    run_id, task_key, started_at_ms, finished_at_ms, lease_until_ms, stop_requested, duration_ms,
    case
        -- Retention leaves the newest 20, and no more are read however long the run lasts. As a
        -- comparison of rows, it keeps the planner from walking the primary key instead.
        when (
            select count(*) from (
                select reason from runs
                where (task_key, run_id) > (run.task_key, run.run_id) and task_key <= run.task_key
                order by task_key desc, run_id desc limit 20
            ) as later where reason = 'task_still_running'
        ) >= 3 then 'task_hangs'
        when duration_ms > 600000 and duration_ms > (
            select 3 * longest_ms from task_durations where task_key = run.task_key
        ) then 'task_overdue'
    end as sign
from (
    select
        run_id, task_key, started_at_ms, finished_at_ms, lease_until_ms, stop_requested,
        coalesce(finished_at_ms, (table clock)) - greatest(
            started_at_ms, (select stepped_at_ms from clock_mark where stepped_at_ms <= (table clock))
        ) as duration_ms
    from runs where started_at_ms is not null
) as run;
comment on view run_durations is
    'This view shows how long each run has taken, and the sign that it hangs, if there is one. '
    'Time before a step of the clock does not count.';

create view hanging_runs as
select
    run_id, task_key, started_at_ms, stop_requested, duration_ms, sign,
    to_timestamp(started_at_ms / 1000.0) as started_at
from run_durations
where finished_at_ms is null and lease_until_ms >= (table clock) and sign is not null;
comment on view hanging_runs is
    'This view lists the runs that hang now. One whose lease has ended is abandoned, and not here.';

create function runs_note_their_duration() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    insert into task_durations (task_key) values (new.task_key) on conflict do nothing;
    update task_durations
    set longest_ms = greatest(longest_ms, whole_ms),
        hangs_in_a_row = case when sign is null then 0 else hangs_in_a_row + 1 end,
        last_hang_ms = case when sign is not null then duration_ms end
    from (
        select
            duration_ms, sign, case
                when new.state in ('succeeded', 'failed') and new.exit_code = 0 and duration_ms >= 0
                then duration_ms
            end as whole_ms
        from run_durations where run_id = new.run_id offset 0
    ) as run
    where task_key = new.task_key
      and (whole_ms > coalesce(longest_ms, -1) or sign is not null or hangs_in_a_row > 0);
    return null;
end $$;
comment on function runs_note_their_duration is
    'This trigger notes how long a run took, and whether it hung. Nobody knows when a lost run '
    'ended.';

create trigger note_duration after update of state on runs
for each row when (old.state = 'running' and new.state <> 'running' and new.state <> 'lost')
execute function runs_note_their_duration();

create view untold_hangs as
select run_id, task_key, project_id, duration_ms, sign
from hanging_runs as run join tasks as task using (task_key)
where not stop_requested
  and exists (select from task_channels where task_key = run.task_key offset 0)
  and not exists (
      select from task_durations
      where task_key = run.task_key and hangs_in_a_row >= 3 and run.duration_ms <= 3 * last_hang_ms
  )
  and not exists (
      select from alerts
      where topic = 'hang' and project_id = task.project_id and subject = run.run_id::text
  );
comment on view untold_hangs is
    'This view lists the hanging runs that are worth a message and have had none. A task that is '
    'simply slower than its schedule would send one for each run, so the fourth in a row has to '
    'take three times as long as the last.';

create function note_hangs() returns void
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    -- One node tells at a time, and none waits for another.
    if not pg_try_advisory_xact_lock(x'716c3368'::integer) then
        return;
    end if;
    delete from alerts
    where topic = 'hang'
      and subject not in (select run_id::text from runs where finished_at_ms is null);
    with untold as materialized (table untold_hangs),
    raised as (insert into alerts select 'hang', project_id, run_id from untold)
    insert into notifications (
        project_id, channel, kind, task_key, run_id, detail, queued_at_ms, due_at_ms
    )
    select
        oldest.project_id, channel, sign, task_key, run_id,
        case when sign = 'task_overdue' then duration_ms / 60000 end, now_ms, now_ms
    from (
        select distinct on (task_key) * from untold
        where task_key not in (
            select task_key from runs join alerts on topic = 'hang' and subject = run_id::text
            where finished_at_ms is null
        )
        order by task_key, run_id
    ) as oldest join task_channels using (task_key), clock;
end $$;
comment on function note_hangs is
    'This routine tells of each hang once, for note_conditions. Runs of one task that hang side by '
    'side share one message.';
