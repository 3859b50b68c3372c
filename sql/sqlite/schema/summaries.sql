-- The daily summary: when it is due, and what it counts.
--
-- A run that ends is noted, and a summary takes all that are noted. So each is counted once, whatever
-- the clock does, in whatever order nodes commit, and even if it is pruned meanwhile.
--
-- A local time is an instant plus its zone's offset from UTC, and a day is a local date, counted from
-- 1970. The node gives that offset, from the same table of zones as the schedules use.

-- Each row is a run that has ended, and is in no summary yet.
create table uncounted_runs (
    run_id      integer not null,
    project_id  text    not null,
    task_key    integer not null,
    state       text    not null,
    passed_over integer,
    constraint run_is_counted_once primary key (run_id)
) strict;

-- Each row is a day whose summary has been queued.
create table summaries (
    project_id   text    not null,
    day          integer not null,
    queued_at_ms integer not null,
    constraint summary_is_sent_once primary key (project_id, day)
) strict, without rowid;

-- A day is forgotten only if a clock that ran ahead queued its summary.
create trigger summaries_delete_guard before delete on summaries
when old.queued_at_ms <= (select now_ms from clock)
begin select raise(abort, 'summary_is_sent_once'); end;

create trigger summaries_no_update before update on summaries
begin select raise(abort, 'summary_is_sent_once'); end;

create trigger uncounted_runs_guard before insert on uncounted_runs
begin select raise(abort, 'run_is_counted_once') from uncounted_runs where run_id = new.run_id; end;

-- This view gives the time of the summary, for each Project that has one.
create view summary_times as
select
    project_id,
    (cast(substr(value, 1, 2) as integer) * 60 + cast(substr(value, 4) as integer)) * 60000
        as time_of_day_ms
from current_settings where name = 'daily-summary' and value is not null;

create trigger runs_note_their_end after update of finished_at_ms on runs
when new.finished_at_ms is not null
begin
    insert into uncounted_runs
    select new.run_id, project_id, task_key, new.state, new.passed_over
    from tasks cross join summary_times using (project_id) where task_key = new.task_key;
end;

create trigger runs_note_what_never_started after insert on runs
when new.finished_at_ms is not null
begin
    insert into uncounted_runs
    select new.run_id, project_id, task_key, new.state, new.passed_over
    from tasks cross join summary_times using (project_id) where task_key = new.task_key;
end;

-- The first summary also counts the day before it was turned on.
create trigger setting_revisions_begin_the_count after insert on setting_revisions
when new.name = 'daily-summary' and new.value is not null and not exists (
    select 1 from setting_revisions
    where project_id = new.project_id and name = new.name and revision = new.revision - 1
      and value is not null
)
begin
    delete from uncounted_runs where project_id = new.project_id;
    insert into uncounted_runs
    select run_id, project_id, task_key, state, passed_over
    from runs cross join tasks using (task_key)
    where project_id = new.project_id and finished_at_ms > (
        select max(coalesce(max(queued_at_ms), 0), (select now_ms - 86400000 from clock))
        from summaries where project_id = new.project_id
    );
end;

-- This view is the one definition of what a summary counts: each task's runs, by their outcome.
create view summary_counts as
select project_id, task_key, outcome, sum(runs) as runs
from (
    select
        project_id, task_key,
        -- A retry that was given up stands for the failure before it, which no summary has had.
        case
            when state in failed_states or state <> 'succeeded' and exists (
                select 1 from runs where run_id = run.run_id and cause = 'retry'
            ) then 'failed'
            else state
        end as outcome,
        1 as runs
    from uncounted_runs as run
    -- Of a run and its retries, the last attempt counts.
    where not exists (select 1 from runs where cause = 'retry' and after_run_id = run.run_id)
    union all
    select project_id, task_key, 'missed', passed_over from uncounted_runs where passed_over > 0
)
group by project_id, task_key, outcome;

-- This view adds up each outcome, and names the ten tasks that had it most often.
create view summary_outcomes as
select
    counted.project_id, outcome, sum(runs) as runs, count(*) as tasks,
    json_group_array(json_array(substr(name, 1, 40), runs))
        filter (where place <= 10 and outcome <> 'succeeded') as named_json
from (
    select
        *, row_number() over (partition by project_id, outcome order by runs desc, task_key) as place
    from summary_counts
) as counted
cross join tasks using (task_key) cross join task_revisions using (task_key, revision)
group by counted.project_id, outcome;

-- This view shows, for each active Project that has a summary, the local time before which the next
-- is not due, when it was turned on, and since when it counts. What was written by a clock that ran
-- ahead holds nothing up.
create view summary_schedules as
select
    project_id, timezone, time_of_day_ms, on_since_ms,
    coalesce((day + 1) * 86400000 + time_of_day_ms, 0) as next_local_ms,
    max(coalesce(queued_at_ms, 0), on_since_ms - 86400000) as counts_since_ms
from (
    select *, (
        select max(day) from summaries
        where project_id = summary.project_id and queued_at_ms <= (select now_ms from clock)
    ) as day, min(
        (select occurred_at_ms from audit_events order by audit_key desc limit 1),
        (
            select min(occurred_at_ms)
            from setting_revisions cross join audit_events using (audit_key, project_id)
            where project_id = summary.project_id and name = 'daily-summary' and revision > (
                select coalesce(max(revision), 0) from setting_revisions
                where project_id = summary.project_id and name = 'daily-summary' and value is null
            )
        )
    ) as on_since_ms
    from summary_times as summary
)
join projects using (project_id) join project_timezones using (project_id)
left join summaries using (project_id, day)
where status = 'active';

create trigger summaries_tell before insert on summaries
begin
    select raise(abort, 'summary_is_sent_once')
    from summaries where project_id = new.project_id and day = new.day;
    insert into queue_facts
    select project_id, 'daily_summary', null, json_object(
        'timezone', timezone, 'since_ms', counts_since_ms, 'until_ms', new.queued_at_ms,
        'outcomes', json((
            select json_group_object(
                outcome, json_object('runs', runs, 'tasks', tasks, 'named', json(named_json))
            )
            from summary_outcomes where project_id = new.project_id
        ))
    )
    from summary_schedules where project_id = new.project_id;
    delete from uncounted_runs where project_id = new.project_id;
    -- A later day is here only if the clock ran ahead, and is to get its true summary.
    delete from summaries where project_id = new.project_id and day > new.day;
end;

-- This routine queues the summary of the latest day whose time has come, unless it has been queued,
-- or that minute had passed when summaries were turned on. Days before that one get none.
create view queue_summary (project_id, utc_offset_ms) as
select null, null where false;

create trigger queue_summary_body instead of insert on queue_summary
begin
    insert into summaries
    select project_id, day, now_ms
    from (
        select *, (now_ms + new.utc_offset_ms - time_of_day_ms) / 86400000 as day
        from summary_schedules, clock where project_id = new.project_id
    ) as due
    where now_ms + new.utc_offset_ms >= next_local_ms
      and day * 86400000 + time_of_day_ms + 60000 > on_since_ms + new.utc_offset_ms
      and not exists (select 1 from summaries where project_id = due.project_id and day = due.day);
end;
