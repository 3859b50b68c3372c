-- The daily summary: when it is due, and what it counts.
--
-- A run that ends is noted, and a summary takes all that are noted. So each is counted once, whatever
-- the clock does, in whatever order nodes commit, and even if it is pruned meanwhile.
--
-- A local time is an instant plus its zone's offset from UTC, and a day is a local date, counted from
-- 1970. The node gives that offset, from the same table of zones as the schedules use.

create table uncounted_runs (
    run_id      bigint not null,
    project_id  text   collate "C" not null,
    task_key    bigint not null,
    state       text   not null,
    passed_over bigint,
    constraint run_is_counted_once primary key (run_id)
);
comment on table uncounted_runs is 'Each row is a run that has ended, and is in no summary yet.';

create table summaries (
    project_id   text   collate "C" not null,
    day          bigint not null,
    queued_at_ms bigint not null,
    constraint summary_is_sent_once primary key (project_id, day)
);
comment on table summaries is 'Each row is a day whose summary has been queued.';

create function summaries_delete_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('summary_is_sent_once') from clock where old.queued_at_ms <= now_ms;
    return old;
end $$;
comment on function summaries_delete_guard is
    'This guard lets a day be forgotten only if a clock that ran ahead queued its summary.';

create trigger delete_guard before delete on summaries
for each row execute function summaries_delete_guard();

create trigger kept before update or truncate on summaries
execute function refuse_change('summary_is_sent_once');

create view summary_times as
select
    project_id, (left(value, 2)::bigint * 60 + right(value, 2)::bigint) * 60000 as time_of_day_ms
from current_settings where name = 'daily-summary' and value is not null;
comment on view summary_times is
    'This view gives the time of the summary, for each Project that has one.';

create function runs_note_their_end() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    insert into uncounted_runs
    select new.run_id, project_id, task_key, new.state, new.passed_over
    -- Not by summary_times, which costs several times as much, at the end of every run.
    from tasks where task_key = new.task_key and (
        select value from setting_revisions
        where project_id = tasks.project_id and name = 'daily-summary' order by revision desc limit 1
    ) is not null;
    return null;
end $$;
comment on function runs_note_their_end is
    'This trigger notes a run that has ended, or was settled with no start, for the next summary.';

create trigger note_the_end after insert or update of finished_at_ms on runs
for each row when (new.finished_at_ms is not null) execute function runs_note_their_end();

create function begin_the_count() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
begin
    if not exists (
        select from setting_revisions
        where project_id = new.project_id and name = new.name and revision = new.revision - 1
          and value is not null
    ) then
        delete from uncounted_runs where project_id = new.project_id;
        insert into uncounted_runs
        select run_id, project_id, task_key, state, passed_over
        from runs join tasks using (task_key)
        where project_id = new.project_id and finished_at_ms > (
            select greatest(max(queued_at_ms), (table clock) - 86400000)
            from summaries where project_id = new.project_id
        );
    end if;
    return null;
end $$;
comment on function begin_the_count is
    'This trigger lets the first summary also count the day before it was turned on.';

create trigger begin_the_count after insert on setting_revisions
for each row when (new.name = 'daily-summary' and new.value is not null)
execute function begin_the_count();

create view summary_counts as
select project_id, task_key, outcome, sum(runs) as runs
from (
    select
        project_id, task_key,
        -- A retry that was given up stands for the failure before it, which no summary has had.
        case
            when state in (table failed_states) or state <> 'succeeded' and exists (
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
) as ended
group by project_id, task_key, outcome;
comment on view summary_counts is
    'This view is the one definition of what a summary counts: each task''s runs, by their outcome.';

create view summary_outcomes as
select
    counted.project_id, outcome, sum(runs) as runs, count(*) as tasks,
    coalesce(
        jsonb_agg(jsonb_build_array(left(name, 40), runs))
            filter (where place <= 10 and outcome <> 'succeeded'),
        '[]'
    ) as named_json
from (
    select
        *, row_number() over (partition by project_id, outcome order by runs desc, task_key) as place
    from summary_counts
) as counted
join tasks using (task_key) join task_revisions using (task_key, revision)
group by counted.project_id, outcome;
comment on view summary_outcomes is
    'This view adds up each outcome, and names the ten tasks that had it most often.';

create view summary_schedules as
select
    project_id, timezone, time_of_day_ms, on_since_ms,
    coalesce((day + 1) * 86400000 + time_of_day_ms, 0) as next_local_ms,
    greatest(queued_at_ms, on_since_ms - 86400000) as counts_since_ms
from (
    select *, (
        select max(day) from summaries
        where project_id = summary.project_id and queued_at_ms <= (table clock)
    ) as day, least(
        (select occurred_at_ms from audit_events order by audit_key desc limit 1),
        (
            select min(occurred_at_ms)
            from setting_revisions join audit_events using (audit_key, project_id)
            where project_id = summary.project_id and name = 'daily-summary' and revision > (
                select coalesce(max(revision), 0) from setting_revisions
                where project_id = summary.project_id and name = 'daily-summary' and value is null
            )
        )
    ) as on_since_ms
    from summary_times as summary
) as summary
join projects using (project_id) join project_timezones using (project_id)
left join summaries using (project_id, day)
where status = 'active';
comment on view summary_schedules is
    'This view shows, for each active Project that has a summary, the local time before which the '
    'next is not due, when it was turned on, and since when it counts. What was written by a clock '
    'that ran ahead holds nothing up.';

create function summaries_tell() returns trigger
language plpgsql set search_path = ql3, pg_temp set jit = off as $$
declare
    outcomes jsonb;
begin
    -- In one statement, so that a run which ends meanwhile is neither counted nor deleted.
    with counted as (delete from uncounted_runs where project_id = new.project_id)
    select jsonb_object_agg(
        outcome, jsonb_build_object('runs', runs, 'tasks', tasks, 'named', named_json)
    )
    into outcomes from summary_outcomes where project_id = new.project_id;
    perform queue_facts(project_id, 'daily_summary', null, jsonb_build_object(
        'timezone', timezone, 'since_ms', counts_since_ms, 'until_ms', new.queued_at_ms,
        'outcomes', coalesce(outcomes, '{}')
    ))
    from summary_schedules where project_id = new.project_id;
    -- A later day is here only if the clock ran ahead, and is to get its true summary.
    delete from summaries where project_id = new.project_id and day > new.day;
    return new;
end $$;
comment on function summaries_tell is
    'This trigger queues a day''s summary, of all the runs that were in none yet.';

create trigger tell before insert on summaries
for each row execute function summaries_tell();

create function queue_summary(project_id text, utc_offset_ms bigint) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
begin
    -- One node does it, and none waits for another.
    if not pg_try_advisory_xact_lock(x'716c3373'::integer, hashtext($1)) then
        return;
    end if;
    insert into summaries
    select project_id, day, now_ms
    from (
        select *, (now_ms + utc_offset_ms - time_of_day_ms) / 86400000 as day
        from summary_schedules, clock where project_id = $1
    ) as due
    where now_ms + utc_offset_ms >= next_local_ms
      and day * 86400000 + time_of_day_ms + 60000 > on_since_ms + utc_offset_ms
      and not exists (select from summaries where project_id = $1 and day = due.day);
end $$;
comment on function queue_summary is
    'This routine queues the summary of the latest day whose time has come, unless it has been '
    'queued, or that minute had passed when summaries were turned on. Days before that one get none.';
