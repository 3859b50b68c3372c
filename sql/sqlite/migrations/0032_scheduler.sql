-- A scheduler that outlasts a wrong clock and a silent node, and counts what it passes over.

create table clock_mark (
    -- One row: the latest time at which a schedule was settled or planned.
    latest_ms     integer not null,
    stepped_at_ms integer  -- when a node last saw the clock jump, either way
) strict;

insert into clock_mark (latest_ms)
select max(
    now_ms, coalesce((select max(cursor_ms) from triggers), 0),
    coalesce((select max(admitted_at_ms) from runs), 0)
)
from clock;

create view clock_fault as
-- A row while the clock is behind a time that it has already shown.
select latest_ms, latest_ms - now_ms as behind_ms from clock_mark, clock
where latest_ms > now_ms + 5000;

create view clock_correction as
-- A row while one is being made.
select audit_key from current_authority, clock_fault where operation = 'clock.correct';

create trigger clock_mark_guard before update on clock_mark
begin
    select raise(abort, 'time_is_the_databases') from clock where new.latest_ms <> now_ms;
    select raise(abort, 'clock_mark_is_kept')
    where new.latest_ms < old.latest_ms and not exists (select 1 from clock_correction);
end;

create trigger clock_mark_no_insert before insert on clock_mark
begin select raise(abort, 'clock_mark_is_kept'); end;

create trigger clock_mark_no_delete before delete on clock_mark
begin select raise(abort, 'clock_mark_is_kept'); end;

drop trigger triggers_update_guard;
create trigger triggers_update_guard before update on triggers
begin
    select raise(abort, 'trigger_identity_is_fixed')
    where (new.task_key, new.trigger_no) <> (old.task_key, old.trigger_no);
    select raise(abort, 'trigger_head_is_newest_revision')
    where new.revision <> (
        select max(revision) from trigger_revisions
        where task_key = new.task_key and trigger_no = new.trigger_no
    );
    select raise(abort, 'schedule_fence_advances') where new.fence <> old.fence + 1;
    select raise(abort, 'schedule_cursor_never_goes_back')
    where old.cursor_ms is not null and (new.cursor_ms >= old.cursor_ms) is not true
      and (new.cursor_ms is not (select now_ms from clock)
           or not exists (select 1 from clock_correction));
end;

create view correct_clock (event_id) as
-- Brings the schedules back to the present, if the clock has gone back. An occurrence that ran
-- ahead of its time keeps its row, which is what keeps it from being admitted again.
select null where false;

create trigger correct_clock_body instead of insert on correct_clock
when exists (select 1 from clock_fault)
begin
    insert into record_decision
    select
        new.event_id, 'clock.correct', null, 'cronledger/serve',
        'back by ' || (behind_ms / 1000) || ' s'
    from clock_fault;
    update runs set state = 'cancelled', finished_at_ms = now_ms from clock
    where finished_at_ms is null and state = 'queued' and cause = 'schedule'
      and scheduled_at_ms > now_ms;
    delete from runs
    where cause = 'schedule' and started_at_ms is null
      and scheduled_at_ms > (select now_ms from clock);
    update runs
    set lease_until_ms = min(runs.lease_until_ms, lease.lease_until_ms), delayed_until_ms = null
    from lease where finished_at_ms is null;
    update triggers set fence = fence + 1, cursor_ms = min(cursor_ms, now_ms), due_at_ms = null
    from clock where due_at_ms > now_ms or cursor_ms > now_ms;
    update clock_mark set latest_ms = now_ms from clock;
end;

create view note_clock_step (node) as
-- A node says that it has seen the clock jump.
select null where false;

create trigger note_clock_step_body instead of insert on note_clock_step
begin
    update clock_mark set latest_ms = now_ms, stepped_at_ms = now_ms
    from clock where latest_ms <= now_ms;
end;

drop view runs_alive;
create view runs_alive as
-- The runs whose processes may exist. Once its lease has ended, a run is in doubt.
select task_key, lease_until_ms < now_ms as is_in_doubt from runs, clock
where state = 'running' and finished_at_ms is null
union all
select task_key, true from runs, clock where may_live_until_ms between now_ms and now_ms + 30000
union all
-- After a step that time says nothing, so a lost run gets the whole minute that its node may need.
select task_key, true from clock cross join clock_mark cross join runs as lost
where now_ms between stepped_at_ms and stepped_at_ms + 60000 and may_live_until_ms > 0
  and not exists (
      select 1 from runs
      where task_key = lost.task_key and run_id > lost.run_id and started_at_ms is not null
  );

drop trigger admit_runs_body;
create trigger admit_runs_body instead of insert on admit_runs
begin
    -- A claim may go on with the occurrence, its minute of the hour, and how many are passed over.
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms, passed_over
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        iif(missed or merged, now_ms, null), passed_over
    from (
        select
            *, row_number() over (partition by task_key, missed order by due_at_ms) > 1 or exists (
                select 1 from runs
                where task_key = due.task_key and state = 'queued' and finished_at_ms is null
                  and node is null
            ) as merged
        from (
            select
                task_key, trigger_no, revision, task_revision, due_at_ms, now_ms,
                due_at_ms < new.serving_since_ms and misfire_policy = 'skip' as missed,
                nullif(claim.value ->> 6, 0) as passed_over
            from clock cross join json_each(new.claims_json) as claim cross join schedules
            where task_key = claim.value ->> 0 and trigger_no = claim.value ->> 1
              and fence = claim.value ->> 2 and due_at_ms <= now_ms and armed
              and not exists (
                  select 1 from runs
                  where cause = 'schedule' and task_key = schedules.task_key
                    and trigger_no = schedules.trigger_no and scheduled_at_ms = due_at_ms
              )
        ) as due
    );
    -- A trigger with no due time gets its first here. One that is not armed is left with none.
    update triggers
    set fence = fence + 1, due_at_ms = iif(claim.armed, claim.next_ms, null),
        cursor_ms = coalesce(
            due_at_ms, max(coalesce(cursor_ms, 0), min(now_ms, claim.next_ms - 1)), cursor_ms
        )
    from (
        select task_key, trigger_no, armed, now_ms, value ->> 3 as next_ms
        from clock cross join json_each(new.claims_json) cross join schedules
        where task_key = value ->> 0 and trigger_no = value ->> 1 and fence = value ->> 2
          and coalesce(due_at_ms, 0) <= now_ms
        limit -1 offset 0  -- or the planner may read every claim again for each trigger
    ) as claim
    where triggers.task_key = claim.task_key and triggers.trigger_no = claim.trigger_no;
    update clock_mark set latest_ms = now_ms from clock where latest_ms < now_ms - 1000;
end;

drop trigger admit_boot_runs_body;
create trigger admit_boot_runs_body instead of insert on admit_boot_runs
begin
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state
    )
    select task_key, task_revision, 'boot', min(trigger_no), revision, now_ms, now_ms, 'queued'
    from schedules, clock
    where kind = 'boot' and armed
      and task_key not in (
          select task_key from runs
          where finished_at_ms is null and coalesce(lease_until_ms >= now_ms, true)
      )
    group by task_key;
end;

drop trigger start_runs_body;
create trigger start_runs_body instead of insert on start_runs
begin
    -- A node that was only kept out of the store finds this at once, and has time to stop the run.
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null,
        may_live_until_ms
            = iif(state = 'running', max(lease_until_ms + 30000, now_ms + 15000), null)
    from clock
    where finished_at_ms is null and lease_until_ms < now_ms and node <> new.node;

    update runs
    set state = iif(verdict = 'cancel', 'cancelled', 'skipped'),
        reason = iif(verdict = 'cancel', 'task_not_runnable', 'task_still_running'),
        finished_at_ms = now_ms, lease_until_ms = null
    from run_queue, clock
    where runs.run_id = run_queue.run_id and verdict in ('cancel', 'skip');
    update runs set stop_requested = true
    where state = 'running' and finished_at_ms is null and not stop_requested
      and task_key in (select task_key from run_queue where verdict = 'replace');

    update runs
    set state = 'running', node = new.node, started_at_ms = now_ms, task_revision = chosen.revision,
        lease_until_ms = lease.lease_until_ms,
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        )
    from clock, lease, (
        select min(run_id) as run_id, project_id, revision from run_queue
        where verdict = 'start' and coalesce(node = new.node, new.shared)
        group by task_key order by 1 limit max(new.most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id;
end;
