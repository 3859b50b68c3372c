-- A scheduler that outlasts a wrong clock and a silent node, and counts what it passes over.

set local search_path = ql3, pg_temp;

create table clock_mark (
    latest_ms     bigint  not null,
    corrections   integer not null,
    stepped_at_ms bigint
);
comment on table clock_mark is 'One row: the latest time that a schedule was settled or planned.';
comment on column clock_mark.corrections is 'So that every node sees one, and plans again.';
comment on column clock_mark.stepped_at_ms is 'When a node last saw the clock jump, either way.';

insert into clock_mark
select greatest(
    (select now_ms from clock), (select max(cursor_ms) from triggers),
    (select max(admitted_at_ms) from runs)
), 0;
alter table clock_mark replica identity full;

create view clock_fault as
select latest_ms, latest_ms - now_ms as behind_ms from clock_mark, clock
where latest_ms > now_ms + 5000;
comment on view clock_fault is 'A row while the clock is behind a time that it has already shown.';

create view clock_correction as
select audit_key from current_authority, clock_fault where operation = 'clock.correct';
comment on view clock_correction is 'A row while one is being made.';

create function clock_mark_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse('time_is_the_databases') from clock where new.latest_ms <> now_ms;
    perform refuse('clock_mark_is_kept')
    where new.latest_ms < old.latest_ms and not exists (table clock_correction);
    return new;
end $$;

create trigger guard before update on clock_mark
for each row execute function clock_mark_guard();
create trigger kept before insert or delete or truncate on clock_mark
execute function refuse_change('clock_mark_is_kept');

create or replace function triggers_update_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
begin
    perform refuse(broken)
    from (values (case
        when (new.task_key, new.trigger_no) <> (old.task_key, old.trigger_no)
            then 'trigger_identity_is_fixed'
        when new.revision <> old.revision then 'trigger_head_is_newest_revision'
        when new.fence <> old.fence + 1 then 'schedule_fence_advances'
        when new.cursor_ms is distinct from (table clock) or not exists (table clock_correction)
            then 'schedule_cursor_never_goes_back'
    end)) as judged (broken)
    where broken is not null;
    return null;
end $$;

create function correct_clock(event_id uuid) returns void
language plpgsql security definer set search_path = ql3, pg_temp as $$
declare
    now_ms bigint := (table clock);
begin
    -- A transaction that began long ago has an old clock, though the server's is right.
    perform from clock_mark
    where latest_ms > extract(epoch from clock_timestamp()) * 1000 + 5000 for update;
    if not found then
        return;
    end if;
    perform record_decision(event_id, 'clock.correct', null, 'back by ' || behind_ms / 1000 || ' s')
    from clock_fault;
    update runs set state = 'cancelled', finished_at_ms = now_ms
    where finished_at_ms is null and state = 'queued' and cause = 'schedule'
      and scheduled_at_ms > now_ms;
    delete from runs
    where cause = 'schedule' and started_at_ms is null and scheduled_at_ms > now_ms;
    update runs set lease_until_ms = (table lease) where lease_until_ms > (table lease);
    update runs set delayed_until_ms = null
    where finished_at_ms is null and delayed_until_ms is not null;
    update triggers set fence = fence + 1, cursor_ms = least(cursor_ms, now_ms), due_at_ms = null
    where due_at_ms > now_ms or cursor_ms > now_ms;
    update schedulers set seen_at_ms = now_ms, serving_since_ms = least(serving_since_ms, now_ms)
    where seen_at_ms > now_ms;
    update clock_mark set latest_ms = now_ms, corrections = corrections + 1;
end $$;
comment on function correct_clock is
    'Brings the schedules back to the present, if the clock has gone back. An occurrence that ran '
    'ahead of its time keeps its row, which is what keeps it from being admitted again.';

create function note_clock_step() returns void
language sql security definer set search_path = ql3, pg_temp as $$
    update clock_mark set latest_ms = now_ms, stepped_at_ms = now_ms
    from clock where latest_ms <= now_ms;
$$;

create or replace view runs_alive as
select task_key, lease_until_ms < now_ms as is_in_doubt from runs, clock
where state = 'running' and finished_at_ms is null
union all
select task_key, true from runs, clock where may_live_until_ms between now_ms and now_ms + 30000
union all
-- After a step that time says nothing, so a lost run gets the whole minute that its node may need.
select task_key, true from clock, clock_mark, runs as lost
where now_ms between stepped_at_ms and stepped_at_ms + 60000 and may_live_until_ms is not null
  and not exists (
      select from runs
      where task_key = lost.task_key and run_id > lost.run_id and started_at_ms is not null
  );

-- SQLite has one writer at a time, so there no single Project can be locked.

create function locked_projects() returns setof text
language sql security definer set search_path = ql3, pg_temp as $$
    select project_id from projects
    where project_id <> all (array(select project_id from projects for share skip locked));
$$;

create function due_schedules(outside_projects text[], most integer) returns setof schedules
language sql stable security definer set search_path = ql3, pg_temp as $$
    select * from schedules
    where due_at_ms <= (table clock)
      and (select project_id from tasks where task_key = schedules.task_key) <> all ($1)
    order by due_at_ms limit most;
$$;
comment on function due_schedules is 'So that a locked Project''s backlog holds up no other.';

create or replace view scheduler_pulse as
select
    now_ms,
    (select sum(newest_audit_key) from projects) + corrections as edits,
    -- No counter shows a change to the schema, so readiness is also checked every five minutes.
    (select max(position) from schema_migrations) + now_ms / 300000 as schema_changes,
    (select min(due_at_ms) from triggers where due_at_ms is not null) as due_at_ms,
    exists (
        select from runs
        where finished_at_ms is null and (
            state = 'queued' and coalesce(delayed_until_ms, 0) <= now_ms or lease_until_ms < now_ms
        )
    ) as has_queue,
    (
        select min(coalesce(delayed_until_ms, admitted_at_ms)) from runs
        where finished_at_ms is null and state = 'queued'
    ) as waiting_since_ms,
    exists (table clock_fault) as clock_went_back,
    exists (
        select from runs where finished_at_ms is null and lease_until_ms < now_ms + 5000
    ) as has_ending_lease
from clock, clock_mark;

alter type settled_claim add attribute passed_over integer;

create or replace function admit_runs(claims_json jsonb, serving_since_ms bigint) returns bigint
language plpgsql security definer set search_path = ql3, pg_temp set jit = off
set plan_cache_mode = force_custom_plan as $$
declare
    now_ms  bigint := (table clock);
    locked  bigint[] := lock_tasks(array(
        select (claim -> 0)::bigint from jsonb_array_elements(claims_json) as claim
    ));
    claims  settled_claim[];
    settled bigint;
begin
    -- A claim may go on with the occurrence, its minute of the hour, and how many are passed over.
    claims := array(
        select row(
            task_key, trigger_no, revision, task_revision, due_at_ms, armed,
            due_at_ms < serving_since_ms and misfire_policy = 'skip', (claim ->> 3)::bigint,
            nullif((claim ->> 6)::integer, 0)
        )::settled_claim
        from jsonb_array_elements(claims_json) as claim, lateral (
            select * from schedules
            where task_key = (claim -> 0)::bigint and trigger_no = (claim -> 1)::integer offset 0
        ) as schedule
        where task_key = any (locked) and fence = (claim -> 2)::bigint
          and coalesce(due_at_ms, 0) <= now_ms
    );

    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state, reason, finished_at_ms, passed_over
    )
    select
        task_key, task_revision, 'schedule', trigger_no, revision, due_at_ms, now_ms,
        case when missed then 'missed' when merged then 'skipped' else 'queued' end,
        case when missed then 'downtime' when merged then 'merged' end,
        case when missed or merged then now_ms end, passed_over
    from (
        select
            *, row_number() over (partition by task_key, missed order by due_at_ms) > 1 or exists (
                select from runs
                where task_key = due.task_key and state = 'queued' and node is null offset 0
            ) as merged
        from unnest(claims) as due where armed and due_at_ms is not null
    ) as due
    on conflict (task_key, trigger_no, scheduled_at_ms) where cause = 'schedule' do nothing;

    -- A trigger with no due time gets its first here. One that is not armed is left with none.
    update triggers as head
    set fence = fence + 1, due_at_ms = case when claim.armed then claim.next_ms end,
        cursor_ms = coalesce(head.due_at_ms, greatest(cursor_ms, least(now_ms, claim.next_ms - 1)))
    from unnest(claims) as claim
    where head.task_key = claim.task_key and head.trigger_no = claim.trigger_no;
    get diagnostics settled = row_count;
    update clock_mark set latest_ms = now_ms
    where exists (select from clock_mark where latest_ms < now_ms - 1000 for update skip locked);
    return settled;
end $$;

create or replace function admit_boot_runs() returns void
language sql security definer set search_path = ql3, pg_temp set jit = off as $$
    select from tasks where task_key in (select task_key from schedules where kind = 'boot')
    order by task_key for no key update;
    insert into runs (
        task_key, task_revision, cause, trigger_no, trigger_revision,
        scheduled_at_ms, admitted_at_ms, state
    )
    select distinct on (task_key)
        task_key, task_revision, 'boot', trigger_no, revision, now_ms, now_ms, 'queued'
    from schedules, clock
    where kind = 'boot' and armed
      and task_key not in (
          select task_key from runs
          where finished_at_ms is null and coalesce(lease_until_ms >= now_ms, true)
      );
$$;

create or replace function start_runs(node text, most integer, shared boolean) returns void
language plpgsql security definer set search_path = ql3, pg_temp set jit = off as $$
#variable_conflict use_column
declare
    now_ms bigint := (table clock);
    locked bigint[];
begin
    perform refuse('run_is_authorized')
    where shared and not pg_has_role(session_user, 'ql3_runtime', 'member')
      and not pg_has_role(session_user, 'ql3_owner', 'member');
    -- After an outage every lease has ended, and the schedulers get 15 seconds to come back.
    update runs
    set state = 'lost', reason = 'lease_ended', finished_at_ms = now_ms, lease_until_ms = null,
        may_live_until_ms = case when state = 'running' then lease_until_ms + 30000 end
    where run_id in (
        select run_id from runs
        where finished_at_ms is null and lease_until_ms < now_ms and node <> $1 and (
            node not in (select node from schedulers)
            or exists (select from living_schedulers where serving_since_ms <= now_ms - 15000)
        )
        for update skip locked
    );

    locked := lock_tasks(array(
        (select task_key from run_queue where verdict <> 'start')
        union
        (
            select task_key from run_queue
            where verdict = 'start' and coalesce(node = $1, shared)
            order by run_id limit greatest(most, 0) * 4  -- some will be locked by other nodes
        )
    ));
    update runs
    set state = case verdict when 'cancel' then 'cancelled' else 'skipped' end,
        reason = case verdict when 'cancel' then 'task_not_runnable' else 'task_still_running' end,
        finished_at_ms = now_ms, lease_until_ms = null
    from run_queue as queued
    where runs.run_id = queued.run_id and runs.state = 'queued'
      and queued.task_key = any (locked) and verdict in ('cancel', 'skip');
    update runs set stop_requested = true
    where state = 'running' and finished_at_ms is null and not stop_requested and task_key in (
        select task_key from run_queue where task_key = any (locked) and verdict = 'replace'
    );

    update runs
    set state = 'running', node = $1, node_login = session_user, started_at_ms = now_ms,
        task_revision = chosen.revision, lease_until_ms = (table lease),
        secret_ref = (
            select secret_ref from current_environments where project_id = chosen.project_id
        )
    from (
        select min(run_id) as run_id, project_id, revision from run_queue
        where task_key = any (locked) and verdict = 'start'
          and coalesce(node = $1 and node_login = session_user, shared)
        group by task_key, project_id, revision order by 1 limit greatest(most, 0)
    ) as chosen
    where runs.run_id = chosen.run_id and runs.state = 'queued';
end $$;

create or replace function runs_update_guard() returns trigger
language plpgsql set search_path = ql3, pg_temp as $$
declare
    starts boolean := old.state = 'queued' and new.state = 'running';
begin
    perform refuse('finished_run_is_final') where old.finished_at_ms is not null;
    perform refuse('run_keeps_its_facts')
    where (
        new.run_id, new.task_key, new.cause, new.trigger_no, new.trigger_revision, new.audit_key,
        new.scheduled_at_ms, new.admitted_at_ms, new.node, new.node_login
    ) is distinct from (
        old.run_id, old.task_key, old.cause, old.trigger_no, old.trigger_revision, old.audit_key,
        old.scheduled_at_ms, old.admitted_at_ms,
        coalesce(old.node, new.node), coalesce(old.node_login, new.node_login)
    ) or new.stop_requested < old.stop_requested
      or not starts and (new.task_revision, new.secret_ref, new.started_at_ms)
          is distinct from (old.task_revision, old.secret_ref, old.started_at_ms);
    perform refuse('run_follows_its_states')
    where new.state <> old.state and case old.state
        when 'queued' then new.state not in ('running', 'cancelled', 'skipped', 'lost')
        else new.state in ('queued', 'missed', 'skipped')
    end;
    perform refuse('time_is_the_databases') from clock
    where new.finished_at_ms <> now_ms or (starts and new.started_at_ms <> now_ms);
    if starts then
        perform from tasks where task_key = new.task_key for no key update;
        perform refuse('run_may_start')
        where not exists (
            select
            from startable_runs as task
            join execution_revisions as execution using (execution_key)
            join current_environments as newest using (project_id)
            where run_id = new.run_id and revision = new.task_revision
              and newest.secret_ref is not distinct from new.secret_ref
              and (overlap = 'allow' or not exists (
                  select from runs_alive where task_key = new.task_key
              ))
        );
    end if;
    return new;
end $$;
